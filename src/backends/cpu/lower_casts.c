/* Casts, and by means of them the 16-bit floats on the float32 kernels. */
#include "backends/cpu/lower.h"

/* A task's share must not depend on the number of threads, or sessions could not share widened weights. */
enum { ELEMENTS_PER_TASK = 1 << 14 };

static bool find_storage(assay_dtype dtype, enum storage *storage) {
    static const assay_dtype DTYPES[STORAGE_COUNT] = {
        [STORAGE_FLOAT16] = ASSAY_FLOAT16, [STORAGE_BFLOAT16] = ASSAY_BFLOAT16, [STORAGE_BOOL] = ASSAY_BOOL,
        [STORAGE_UINT8] = ASSAY_UINT8,     [STORAGE_INT8] = ASSAY_INT8,         [STORAGE_INT32] = ASSAY_INT32};
    for (*storage = 0; *storage < STORAGE_COUNT; ++*storage)
        if (DTYPES[*storage] == dtype)
            return true;
    return false;
}

/* `stored` is the type of the side that is not float32. */
static bool describe_cast(const struct type *stored, bool widens, struct cast_params *params) {
    *params =
        (struct cast_params){.count = shape_count(&stored->shape), .per_task = ELEMENTS_PER_TASK, .widens = widens};
    return find_storage(stored->dtype, &params->storage) && (widens || params->storage != STORAGE_INT32);
}

static struct launch cast_launch(const struct lowering *lowering, const struct cast_params *params, struct place to,
                                 struct place from) {
    return LAUNCH(kernels_of(lowering)->cast, *params, divide_up(params->count, params->per_task), to, from);
}

bool lower_cast(struct lowering *lowering) {
    const struct type *x = &lowering->node->inputs[0]->type, *y = &lowering->node->outputs[0]->type;
    bool widens = y->dtype == ASSAY_FLOAT32;
    struct cast_params params;
    if ((!widens && x->dtype != ASSAY_FLOAT32) || !describe_cast(widens ? x : y, widens, &params))
        return false;
    lowering->step->kernel = "cast";
    lowering_launch(lowering,
                    cast_launch(lowering, &params, lowering_output(lowering, 0), lowering_input(lowering, 0)));
    return true;
}

bool is_short_float(assay_dtype dtype) {
    return dtype == ASSAY_FLOAT16 || dtype == ASSAY_BFLOAT16;
}

/* Makes `twin` the float32 form of an operand, and returns its place. A result is written to scratch memory. */
static struct place widen_operand(struct lowering *lowering, struct value *twin, struct place place, bool is_input) {
    struct cast_params params;
    if (!is_short_float(twin->type.dtype) || !describe_cast(&twin->type, true, &params))
        return place;
    twin->type.dtype = ASSAY_FLOAT32;
    if (!is_input)
        return lowering_scratch(lowering, type_bytes(&twin->type));
    place = lowering_derive(lowering, cast_launch(lowering, &params, NO_OPERAND, place), type_bytes(&twin->type));
    twin->data = place.space == SPACE_CONSTANT ? place.address : NULL;
    return place;
}

bool lower_widened(struct lowering *lowering, bool (*lower_float32)(struct lowering *lowering)) {
    const struct node *node = lowering->node;
    size_t count = node->input_count + node->output_count;
    struct value *twins = ARENA_ARRAY(lowering->arena, struct value, count);
    struct value **operands = ARENA_ARRAY(lowering->arena, struct value *, count);
    struct place *places = ARENA_ARRAY(lowering->arena, struct place, count);
    lowering->out_of_memory |= !twins || !operands || !places;
    for (size_t i = 0; i < count && !lowering->out_of_memory; i++) {
        bool is_input = i < node->input_count;
        if (is_input && !node->inputs[i])
            continue;
        twins[i] = is_input ? *node->inputs[i] : *node->outputs[i - node->input_count];
        operands[i] = &twins[i];
        struct place place = is_input ? lowering_input(lowering, i) : lowering_output(lowering, i - node->input_count);
        places[i] = widen_operand(lowering, &twins[i], place, is_input);
    }
    if (lowering->out_of_memory)
        return false;

    struct node twin = *node;
    twin.inputs = operands;
    twin.outputs = operands + node->input_count;
    lowering->node = &twin;
    lowering->stand_ins = places;
    bool is_lowered = lower_float32(lowering);
    lowering->node = node;
    lowering->stand_ins = NULL;
    lowering->step->overwritable = 0;
    if (lowering->step->kind == STEP_VIEW) { /* of the short floats themselves, so there is nothing to cast */
        lowering->step->launches.count = 0;
        return is_lowered;
    }
    for (size_t i = 0; is_lowered && i < node->output_count; i++) {
        struct cast_params params;
        if (is_short_float(node->outputs[i]->type.dtype) && describe_cast(&node->outputs[i]->type, false, &params))
            lowering_launch(
                lowering, cast_launch(lowering, &params, lowering_output(lowering, i), places[node->input_count + i]));
    }
    return is_lowered;
}
