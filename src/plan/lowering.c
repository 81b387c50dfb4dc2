#include "base/arithmetic.h"
#include "plan/backend.h"
#include "plan/launch.h"

#include <string.h>

enum { MAX_RECIPE_PARAMS = 256, WORTH_GIVING_BACK = 512 << 10 };

void weights_give_back(const struct packed_weights *weights, struct bytes source) {
    if (source.length >= WORTH_GIVING_BACK)
        mappings_give_back(weights->files, source);
}

static struct place place_of(const struct embedding *embeddings, const struct value *value) {
    if (!value)
        return (struct place){.space = SPACE_NONE};
    if (value->data)
        return (struct place){.space = SPACE_CONSTANT,
                              .address = value->data,
                              .length = type_bytes(&value->type),
                              .is_shared = value->data_is_shared,
                              .is_misaligned = value_is_misaligned(value)};
    return (struct place){.space = SPACE_VALUE,
                          .index = holder_of(embeddings, value)->id,
                          .offset =
                              embeddings ? embeddings[value->id].column * assay_dtype_size(value->type.dtype) : 0};
}

struct place lowering_input(const struct lowering *lowering, size_t index) {
    if (lowering->stand_ins && index < lowering->node->input_count)
        return lowering->stand_ins[index];
    return place_of(lowering->embeddings, node_input(lowering->node, index));
}

struct place lowering_output(const struct lowering *lowering, size_t index) {
    if (lowering->stand_ins)
        return lowering->stand_ins[lowering->node->input_count + index];
    return place_of(lowering->embeddings, lowering->node->outputs[index]);
}

/* False for an operand of a stand-in node that is not the step's own, in the same position. */
static bool is_own(const struct value *operand, const struct value *own, struct place place) {
    return operand == own && place.space == SPACE_VALUE;
}

size_t lowering_input_stride(struct lowering *lowering, size_t index) {
    const struct value *input = lowering->node->inputs[index];
    if (!is_own(input, node_input(lowering->step->node, index), lowering_input(lowering, index)))
        return row_length(input);
    lowering->step->strided_inputs |= INPUT(min_size(index, 31));
    return row_length(holder_of(lowering->embeddings, input));
}

size_t lowering_output_stride(struct lowering *lowering, size_t index) {
    const struct value *output = lowering->node->outputs[index];
    if (!is_own(output, lowering->step->node->outputs[index], lowering_output(lowering, index)))
        return row_length(output);
    lowering->step->has_strided_outputs = true;
    return row_length(holder_of(lowering->embeddings, output));
}

struct place lowering_scratch(struct lowering *lowering, size_t bytes) {
    struct place place = {.space = SPACE_SCRATCH, .offset = lowering->step->scratch_bytes};
    lowering->step->scratch_bytes += round_up(bytes, CACHE_LINE);
    return place;
}

struct place lowering_share(struct lowering *lowering, const void *data, size_t bytes) {
    struct packed_weights *weights = lowering->weights;
    void *copy = map_get(&weights->tables_by_content, data, bytes);
    if (!copy) {
        copy = arena_copy(&weights->arena, data, bytes);
        lowering->out_of_memory |= !copy || !map_put(&weights->tables_by_content, &weights->arena, data, bytes, copy);
    }
    return (struct place){.space = SPACE_CONSTANT, .address = copy, .length = bytes, .is_shared = true};
}

static void move_constant(struct lowering *lowering, struct place *place, void *room) {
    lowering->out_of_memory |= !room;
    if (!room)
        return;
    memcpy(room, place->address, place->length);
    weights_give_back(lowering->weights, (struct bytes){place->address, place->length});
    place->address = room;
    place->is_misaligned = false;
}

static void align_for_good(struct lowering *lowering, struct place *place) {
    struct packed_weights *weights = lowering->weights;
    struct bytes original = {place->address, place->length};
    void *copy = map_get(&weights->by_recipe, &original, sizeof original);
    if (copy) {
        place->address = copy;
        place->is_misaligned = false;
        return;
    }
    copy = arena_data(&weights->arena, place->length);
    move_constant(lowering, place, copy);
    lowering->out_of_memory |= copy && !map_put(&weights->by_recipe, &weights->arena, &original, sizeof original, copy);
}

static void align_for_now(struct lowering *lowering, struct place *place, struct buffer *staging) {
    const assay_allocator *allocator = lowering->arena->allocator;
    bool has_room = buffer_reserve(staging, allocator, memory_in_huge_pages(allocator, place->length), 0);
    move_constant(lowering, place, has_room ? staging->data : NULL);
}

void lowering_launch(struct lowering *lowering, struct launch launch) {
    for (size_t i = 0; i < MAX_OPERANDS; i++)
        if (launch.operands[i].is_misaligned)
            align_for_good(lowering, &launch.operands[i]);
    launch.params = arena_copy(lowering->arena, launch.params, launch.params_size);
    lowering->out_of_memory |= !launch.params || !LIST_PUSH(lowering->arena, &lowering->step->launches, launch);
}

/* All that decides what a launch on shared constants writes. */
struct recipe {
    kernel_fn *kernel;
    const void *operands[MAX_OPERANDS];
    char params[MAX_RECIPE_PARAMS];
};

static struct place run_now(struct lowering *lowering, struct launch *launch, struct arena *arena, size_t bytes) {
    launch->operands[0] = place_of_table(arena_data(arena, bytes), bytes);
    lowering->out_of_memory |= !launch->operands[0].address;
    for (size_t i = 1; i < MAX_OPERANDS; i++)
        if (launch->operands[i].is_misaligned)
            align_for_now(lowering, &launch->operands[i], &lowering->weights->staging[i]);
    if (!lowering->out_of_memory)
        launch_run(launch, &(struct run_memory){0}, lowering->pool);
    for (size_t i = 1; i < MAX_OPERANDS; i++)
        if (launch->operands[i].space == SPACE_CONSTANT)
            weights_give_back(lowering->weights,
                              (struct bytes){launch->operands[i].address, launch->operands[i].length});
    return launch->operands[0];
}

static struct place run_once(struct lowering *lowering, struct launch *launch, size_t bytes) {
    struct packed_weights *weights = lowering->weights;
    struct recipe recipe = {.kernel = launch->kernel};
    for (size_t i = 1; i < MAX_OPERANDS; i++)
        recipe.operands[i] = place_resolve(&launch->operands[i], &(struct run_memory){0});
    memcpy(recipe.params, launch->params, launch->params_size);
    size_t length = offsetof(struct recipe, params) + launch->params_size;

    void *packed = map_get(&weights->by_recipe, &recipe, length);
    if (!packed) {
        packed = (void *)run_now(lowering, launch, &weights->arena, bytes).address;
        if (lowering->out_of_memory || !map_put(&weights->by_recipe, &weights->arena, &recipe, length, packed))
            lowering->out_of_memory = true;
        else
            weights->bytes += bytes;
    }
    return (struct place){.space = SPACE_CONSTANT, .address = packed, .length = bytes, .is_shared = true};
}

struct place lowering_derive(struct lowering *lowering, struct launch launch, size_t bytes) {
    bool is_constant = true, is_shared = launch.params_size <= MAX_RECIPE_PARAMS;
    for (size_t i = 1; i < MAX_OPERANDS; i++) {
        const struct place *operand = &launch.operands[i];
        is_constant &= operand->space == SPACE_NONE || operand->space == SPACE_CONSTANT;
        is_shared &= operand->space == SPACE_NONE || operand->is_shared;
    }
    if (lowering->out_of_memory)
        return (struct place){.space = SPACE_NONE};
    if (is_constant)
        return is_shared ? run_once(lowering, &launch, bytes) : run_now(lowering, &launch, lowering->arena, bytes);
    launch.operands[0] = lowering_scratch(lowering, bytes);
    lowering_launch(lowering, launch);
    return launch.operands[0];
}
