/* Sequences and optionals. Both cross a model's edge as a list: one tensor of dtype ASSAY_LIST, with others packed in
 * it. An optional is a list of no item or one, and the item of an optional sequence is itself a list. */
#ifndef ASSAY_LIST_H
#define ASSAY_LIST_H

#include <assay/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Copies the items. Release the list with assay_tensor_free. */
ASSAY_API assay_status assay_list_create(const assay_tensor *items, size_t count, assay_tensor **list,
                                         assay_error *error);
/* 0 for a tensor that is no list. */
ASSAY_API size_t assay_list_length(const assay_tensor *list);
/* The item's data lies in the list's. */
ASSAY_API assay_status assay_list_item(const assay_tensor *list, size_t index, assay_tensor *item, assay_error *error);

#ifdef __cplusplus
}
#endif

#endif
