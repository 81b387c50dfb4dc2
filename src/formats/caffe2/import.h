/* Caffe2 models: a predict net, and an init net that holds its weights. */
#ifndef FORMATS_CAFFE2_IMPORT_H
#define FORMATS_CAFFE2_IMPORT_H

#include "formats/import.h"

/* `file` is the predict net. Unless model->init_net names the other, it is looked for beside `path`, which may be NULL.
 * The model borrows from neither. */
MUST_USE assay_status caffe2_import(struct bytes file, const char *path, struct imported_model *model,
                                    assay_error *error);

#endif
