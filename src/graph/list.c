#include "graph/list.h"

#include "base/arithmetic.h"

#include <assay/list.h>
#include <string.h>

enum { WORD = sizeof(int64_t) };
enum { ITEM_DTYPE, ITEM_RANK, ITEM_DIMS };

static size_t data_words(const struct type *item) {
    return round_up(type_bytes(item), WORD) / WORD;
}

size_t list_item_words(const struct type *item) {
    return 1 + ITEM_DIMS + (size_t)item->shape.rank + data_words(item);
}

static size_t word_count(const struct tensor *list) {
    const assay_shape *shape = &list->type.shape;
    return list->type.dtype == ASSAY_LIST && list->data && shape->rank == 1 ? (size_t)max_int(shape->dims[0], 0) : 0;
}

size_t list_length(const struct tensor *list) {
    const uint64_t *words = list->data;
    return word_count(list) > 0 && words[0] < word_count(list) ? (size_t)words[0] : 0;
}

bool list_item(const struct tensor *list, size_t index, struct tensor *item) {
    size_t count = list_length(list);
    if (index >= count)
        return false;
    uint64_t *words = list->data;
    uint64_t start = words[1 + index], end = index + 1 < count ? words[2 + index] : word_count(list);
    if (start <= count || start > end || end > word_count(list) || end - start < ITEM_DIMS)
        return false;
    uint64_t dtype = words[start + ITEM_DTYPE], rank = words[start + ITEM_RANK];
    if (dtype > ASSAY_LIST || assay_dtype_size((assay_dtype)dtype) == 0 || rank > ASSAY_MAX_RANK ||
        rank > end - start - ITEM_DIMS)
        return false;
    *item =
        (struct tensor){{.dtype = (assay_dtype)dtype, .shape.rank = (int32_t)rank}, words + start + ITEM_DIMS + rank};
    memcpy(item->type.shape.dims, words + start + ITEM_DIMS, (size_t)rank * WORD);
    return shape_check(&item->type.shape, ASSAY_BAD_INPUT, NULL) == ASSAY_OK &&
           data_words(&item->type) == end - start - ITEM_DIMS - rank;
}

bool list_is_well_formed(const struct tensor *list) {
    size_t words = EMPTY_LIST_WORDS, count = 0;
    for (struct tensor item; list_item(list, count, &item); count++)
        words += list_item_words(&item.type);
    return words == word_count(list) && count == *(const uint64_t *)list->data;
}

struct list_writer list_writer_start(void *words, size_t count) {
    struct list_writer writer = {.words = words, .next_word = 1 + count};
    writer.words[0] = (int64_t)count;
    return writer;
}

void *list_writer_reserve(struct list_writer *writer, const struct type *item) {
    int64_t *start = writer->words + writer->next_word;
    writer->words[1 + writer->written++] = (int64_t)writer->next_word;
    writer->next_word += list_item_words(item) - 1;
    writer->words[writer->next_word - 1] = 0;
    start[ITEM_DTYPE] = item->dtype;
    start[ITEM_RANK] = item->shape.rank;
    memcpy(start + ITEM_DIMS, item->shape.dims, (size_t)item->shape.rank * WORD);
    return start + ITEM_DIMS + item->shape.rank;
}

void list_writer_add(struct list_writer *writer, const struct tensor *item) {
    void *data = list_writer_reserve(writer, &item->type);
    if (item->data) /* an empty item may have none */
        memcpy(data, item->data, type_bytes(&item->type));
}

static struct tensor tensor_of(const assay_tensor *tensor) {
    return (struct tensor){{.dtype = tensor->dtype, .shape = tensor->shape}, tensor->data};
}

assay_status assay_list_create(const assay_tensor *items, size_t count, assay_tensor **list, assay_error *error) {
    if (list)
        *list = NULL;
    if (!list || (count > 0 && !items))
        return FAIL(error, ASSAY_BAD_ARGUMENT, "assay_list_create needs items and a place for the list");
    size_t words = EMPTY_LIST_WORDS;
    for (size_t i = 0; i < count && words <= MAX_ELEMENTS; i++) {
        struct tensor item = tensor_of(&items[i]);
        TRY(shape_check(&item.type.shape, ASSAY_BAD_ARGUMENT, error));
        if (assay_dtype_size(item.type.dtype) == 0 || (!item.data && type_bytes(&item.type) > 0))
            return FAIL(error, ASSAY_BAD_ARGUMENT, "item %zu needs an element type and data", i);
        words += list_item_words(&item.type);
    }
    struct type type = list_type(words);
    TRY(assay_tensor_create(ASSAY_LIST, &type.shape, list, error));
    struct list_writer writer = list_writer_start((*list)->data, count);
    for (size_t i = 0; i < count; i++) {
        struct tensor item = tensor_of(&items[i]);
        list_writer_add(&writer, &item);
    }
    return ASSAY_OK;
}

size_t assay_list_length(const assay_tensor *list) {
    struct tensor packed = list ? tensor_of(list) : (struct tensor){0};
    return list_length(&packed);
}

assay_status assay_list_item(const assay_tensor *list, size_t index, assay_tensor *item, assay_error *error) {
    if (!list || !item)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "assay_list_item needs a list and a place for the item");
    struct tensor packed = tensor_of(list), found;
    if (index >= list_length(&packed))
        return FAIL(error, ASSAY_BAD_ARGUMENT, "a list of %zu items has no item %zu", list_length(&packed), index);
    if (!list_item(&packed, index, &found))
        return FAIL(error, ASSAY_BAD_ARGUMENT, "item %zu of the list is malformed", index);
    *item = (assay_tensor){found.type.dtype, found.type.shape, found.data};
    return ASSAY_OK;
}
