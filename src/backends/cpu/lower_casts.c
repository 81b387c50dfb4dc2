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

static struct place widen(struct lowering *lowering, const struct type *type, struct place from) {
    struct cast_params params;
    describe_cast(type, true, &params);
    return lowering_derive(lowering, cast_launch(lowering, &params, NO_OPERAND, from), params.count * sizeof(float));
}

static void narrow(struct lowering *lowering, const struct type *type, struct place to, struct place from) {
    struct cast_params params;
    describe_cast(type, false, &params);
    lowering_launch(lowering, cast_launch(lowering, &params, to, from));
}

const struct widening CPU_WIDENING = {widen, narrow};
