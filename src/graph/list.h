/* How tensors are packed in a list. Its first word is the number of items, and a word for each then tells at which
 * word the item starts. An item is its dtype, its rank, its dimensions and its data, filled up with zeros to a whole
 * word, so that equal lists have equal bytes. */
#ifndef GRAPH_LIST_H
#define GRAPH_LIST_H

#include "graph/type.h"

/* The words that a list takes are EMPTY_LIST_WORDS and those of its items. */
enum { EMPTY_LIST_WORDS = 1 };
size_t list_item_words(const struct type *item);

static inline struct type list_type(size_t words) {
    return (struct type){.dtype = ASSAY_LIST, .shape = {1, {(int64_t)words}}};
}

/* These two survive any words. What is no list has no items. */
size_t list_length(const struct tensor *list);
/* The item's data lies in the list's. False if there is no such item, or it is malformed. */
MUST_USE bool list_item(const struct tensor *list, size_t index, struct tensor *item);
/* Whether the tensor is a list, all of whose items list_item accepts. */
bool list_is_well_formed(const struct tensor *list);

struct list_writer {
    int64_t *words;
    size_t written, next_word;
};

/* `words` must have room for all `count` items. */
struct list_writer list_writer_start(void *words, size_t count);
/* Returns the place for the item's data. */
void *list_writer_reserve(struct list_writer *writer, const struct type *item);
void list_writer_add(struct list_writer *writer, const struct tensor *item);

#endif
