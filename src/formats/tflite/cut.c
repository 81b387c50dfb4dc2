/* A piece of a TFLite or Circle file: some operators, with the tensors, buffers and subgraphs that they use. */
#include "formats/cut.h"

#include "base/map.h"
#include "formats/tflite/codes.h"
#include "formats/tflite/model.h"
#include "formats/tflite/weights.h"

#include <string.h>

/* Each array holds new indices by old ones, plus 1, and 0 for what has not been taken. */
struct cutting {
    struct arena *arena;
    const struct tflite_model *whole;
    const struct tflite_subgraph *from;
    const char **names; /* of its tensors */
    struct tflite_model piece;
    struct tflite_subgraph main;
    size_t *tensors, *buffers, *subgraphs;
    struct map by_name; /* the entries of `names` that have been taken */
};

/* The functions below return false if memory has run out. */

static bool take_buffer(struct cutting *cutting, uint32_t *index) {
    struct bytes buffer = cutting->whole->buffers.items[*index];
    size_t *taken = &cutting->buffers[*index];
    if (buffer.length && !*taken) {
        if (!LIST_PUSH(cutting->arena, &cutting->piece.buffers, buffer))
            return false;
        *taken = cutting->piece.buffers.count;
    }
    *index = buffer.length ? (uint32_t)*taken - 1 : 0;
    return true;
}

static bool take_tensor(struct cutting *cutting, int32_t *index) {
    size_t *taken = &cutting->tensors[*index];
    if (!*taken) {
        struct tflite_tensor tensor = cutting->from->tensors.items[*index];
        tensor.name = cutting->names[*index];
        if (!take_buffer(cutting, &tensor.buffer) || !LIST_PUSH(cutting->arena, &cutting->main.tensors, tensor) ||
            !map_put(&cutting->by_name, cutting->arena, tensor.name, strlen(tensor.name), taken))
            return false;
        *taken = cutting->main.tensors.count;
    }
    *index = (int32_t)*taken - 1;
    return true;
}

static bool take_tensors(struct cutting *cutting, struct int32_vector *tensors) {
    if (tensors->count == 0)
        return true;
    int32_t *items = arena_copy(cutting->arena, tensors->items, tensors->count * sizeof *items);
    for (size_t i = 0; items && i < tensors->count; i++)
        if (items[i] >= 0 && !take_tensor(cutting, &items[i]))
            return false;
    tensors->items = items;
    return items != NULL;
}

static bool take_callees(struct cutting *cutting, struct tflite_operator *op);

/* The importer has followed these calls, so they exist, and end. */
static bool take_subgraph(struct cutting *cutting, size_t index) {
    const struct tflite_subgraph *from = &cutting->whole->subgraphs.items[index];
    struct tflite_subgraph copy = {.name = from->name, .inputs = from->inputs, .outputs = from->outputs};
    for (size_t i = 0; i < from->tensors.count; i++) {
        struct tflite_tensor tensor = from->tensors.items[i];
        if (!take_buffer(cutting, &tensor.buffer) || !LIST_PUSH(cutting->arena, &copy.tensors, tensor))
            return false;
    }
    for (size_t i = 0; i < from->operators.count; i++) {
        struct tflite_operator op = from->operators.items[i];
        if (!take_callees(cutting, &op) || !LIST_PUSH(cutting->arena, &copy.operators, op))
            return false;
    }
    cutting->subgraphs[index] = cutting->piece.subgraphs.count + 1;
    return LIST_PUSH(cutting->arena, &cutting->piece.subgraphs, copy);
}

static bool take_callees(struct cutting *cutting, struct tflite_operator *op) {
    for (size_t slot = 0; slot < 2 && (op->code == TFLITE_IF || op->code == TFLITE_WHILE); slot++) {
        size_t index = (size_t)op->options[slot].integer;
        if (!cutting->subgraphs[index] && !take_subgraph(cutting, index))
            return false;
        op->has_options = true;
        op->options[slot] = (struct tflite_option){.present = true, .integer = (int64_t)cutting->subgraphs[index] - 1};
    }
    return true;
}

static int32_t find_tensor(const struct cutting *cutting, const char *name) {
    return (int32_t) * (const size_t *)map_get(&cutting->by_name, name, strlen(name)) - 1;
}

static bool set_shape(struct arena *arena, const assay_shape *shape, struct int32_vector *vector) {
    int32_t *dims = ARENA_ARRAY(arena, int32_t, (size_t)shape->rank);
    for (int axis = 0; dims && axis < shape->rank; axis++)
        dims[axis] = (int32_t)shape->dims[axis];
    *vector = (struct int32_vector){dims, (size_t)shape->rank};
    return dims != NULL;
}

/* Gives the tensors their shapes in the run. */
static bool settle(struct cutting *cutting, const struct cut *cut, const struct cut_tensors *edges) {
    for (size_t i = 0; i < edges->count; i++) {
        const struct cut_tensor *edge = &edges->items[i];
        struct tflite_tensor *tensor = &cutting->main.tensors.items[find_tensor(cutting, edge->name)];
        const assay_shape declared = cut_shape(cut, edge);
        bool is_frozen = edges == &cut->frozen;
        struct bytes data = {edge->tensor->data,
                             type_bytes(&(struct type){edge->tensor->dtype, edge->tensor->shape, NULL})};
        tensor->shape_signature = (struct int32_vector){0};
        tensor->buffer = is_frozen ? (uint32_t)cutting->piece.buffers.count : 0;
        if (!set_shape(cutting->arena, &edge->tensor->shape, &tensor->shape))
            return false;
        if (is_frozen ? !LIST_PUSH(cutting->arena, &cutting->piece.buffers, data)
                      : cut->leaves_sizes_open && !set_shape(cutting->arena, &declared, &tensor->shape_signature))
            return false;
    }
    return true;
}

static bool list_edges(struct cutting *cutting, const struct cut_tensors *edges, struct int32_vector *tensors) {
    int32_t *items = ARENA_ARRAY(cutting->arena, int32_t, edges->count);
    for (size_t i = 0; items && i < edges->count; i++)
        items[i] = find_tensor(cutting, edges->items[i].name);
    *tensors = (struct int32_vector){items, edges->count};
    return items != NULL;
}

static bool take_piece(struct cutting *cutting, const struct imported_model *model, const struct cut *cut) {
    if (!LIST_PUSH(cutting->arena, &cutting->piece.buffers, (struct bytes){0}) ||
        !LIST_PUSH(cutting->arena, &cutting->piece.subgraphs, cutting->main))
        return false;
    for (size_t i = 0; i < cut->nodes.count; i++) {
        struct tflite_operator op = cutting->from->operators.items[cut->nodes.items[i] - model->wiring.items];
        if (!take_tensors(cutting, &op.inputs) || !take_tensors(cutting, &op.outputs) ||
            !take_tensors(cutting, &op.intermediates) || !take_callees(cutting, &op) ||
            !LIST_PUSH(cutting->arena, &cutting->main.operators, op))
            return false;
    }
    return settle(cutting, cut, &cut->inputs) && settle(cutting, cut, &cut->inner) &&
           settle(cutting, cut, &cut->frozen) && list_edges(cutting, &cut->inputs, &cutting->main.inputs) &&
           list_edges(cutting, &cut->outputs, &cutting->main.outputs);
}

assay_status tflite_cut(const struct imported_model *model, const struct cut *cut, struct arena *arena,
                        struct bytes *file, assay_error *error) {
    const struct tflite_model *whole = model->tflite;
    const struct tflite_subgraph *from = &whole->subgraphs.items[model->tflite_subgraph];
    struct cutting cutting = {
        .arena = arena,
        .whole = whole,
        .from = from,
        .names = tflite_distinct_names(whole, model->tflite_subgraph, arena),
        .piece = {.dialect = whole->dialect, .description = whole->description},
        .main = {.name = from->name},
        .tensors = ARENA_ARRAY(arena, size_t, from->tensors.count),
        .buffers = ARENA_ARRAY(arena, size_t, whole->buffers.count),
        .subgraphs = ARENA_ARRAY(arena, size_t, whole->subgraphs.count),
    };
    if (!cutting.names || !cutting.tensors || !cutting.buffers || !cutting.subgraphs ||
        !take_piece(&cutting, model, cut))
        return fail_no_memory(error);
    cutting.piece.subgraphs.items[0] = cutting.main;
    return tflite_serialize(&cutting.piece, whole->dialect, arena, file, error);
}
