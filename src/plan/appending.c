/* In the slot, each piece follows a word with its length in words. */
#include "plan/appending.h"

#include "graph/list.h"
#include "ops/lists.h"
#include "ops/ops.h"
#include "plan/control_flow.h"

#include <string.h>

static bool passes_on_or_appends(const struct node *node) {
    if (node->op != &op_list)
        return node->op == &op_identity;
    return ((const struct list_attrs *)node->attrs)->kind == LIST_INSERT && !node_input(node, 2);
}

bool only_appends(const struct routine *body, size_t index) {
    const struct value *value = body->graph->outputs.items[1 + index];
    if (value->type.dtype != ASSAY_LIST)
        return false;
    while (value->use_count == 1 && value->producer && passes_on_or_appends(value->producer))
        value = value->producer->inputs[0];
    return value->use_count == 1 && value == body->graph->inputs.items[LOOP_CARRIED + index];
}

struct tensor empty_sequence(void) {
    static const int64_t WORDS[EMPTY_LIST_WORDS];
    return (struct tensor){list_type(EMPTY_LIST_WORDS), (void *)WORDS};
}

assay_status pieces_add(struct executor *executor, struct slot *slot, const struct tensor *piece, bool is_first,
                        assay_error *error) {
    size_t held = is_first ? 0 : shape_count(&slot->tensor.type.shape), added = shape_count(&piece->type.shape);
    size_t bytes = (held + 1 + added) * sizeof(int64_t);
    if (!buffer_reserve(&slot->owned, executor->arena.allocator, bytes, held * sizeof(int64_t)))
        return FAIL(error, ASSAY_NO_RESOURCES, "out of memory for a sequence of %zu bytes", bytes);
    int64_t *words = slot->owned.data;
    words[held] = (int64_t)added;
    memcpy(words + held + 1, piece->data, added * sizeof *words);
    slot->tensor = (struct tensor){list_type(held + 1 + added), words};
    return ASSAY_OK;
}

static struct tensor piece_at(int64_t *words) {
    return (struct tensor){list_type((size_t)words[0]), words + 1};
}

assay_status pieces_join(struct executor *executor, struct slot *slot, assay_error *error) {
    /* No plan is running, so their arena is free. */
    size_t bytes = type_bytes(&slot->tensor.type), count = 0, words = EMPTY_LIST_WORDS;
    if (!buffer_reserve(&executor->plan_arena, executor->arena.allocator, bytes, 0))
        return FAIL(error, ASSAY_NO_RESOURCES, "out of memory for a sequence of %zu bytes", bytes);
    int64_t *first = memcpy(executor->plan_arena.data, slot->tensor.data, bytes), *end = first + bytes / sizeof *first;
    for (int64_t *at = first; at < end; at += 1 + *at) {
        struct tensor piece = piece_at(at);
        if (!list_is_well_formed(&piece))
            return FAIL(error, ASSAY_BAD_INPUT, "a sequence is malformed");
        count += list_length(&piece);
        words += (size_t)*at - EMPTY_LIST_WORDS;
    }
    struct type joined = list_type(words);
    TRY(slot_reserve(executor, slot, &joined, 0, error));
    struct list_writer writer = list_writer_start(slot->tensor.data, count);
    for (int64_t *at = first; at < end; at += 1 + *at) {
        struct tensor piece = piece_at(at), item;
        for (size_t i = 0; list_item(&piece, i, &item); i++)
            list_writer_add(&writer, &item);
    }
    return ASSAY_OK;
}
