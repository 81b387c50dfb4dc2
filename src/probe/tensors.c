/* Inputs and constants, with their data and their quantisation. */
#include "probe/generator.h"

#include "ops/quantized/rescale.h"

#include <float.h>

enum { DATA_SEEDS = 1024 };

static const double ACTIVATION_SCALE = 0.02;

/* Sums of the first are exact, the next two make ties, and the last four are not ordinary. */
enum fill {
    FILL_ONES,
    FILL_WHOLE,
    FILL_HALVES,
    FILL_POSITIVE,
    FILL_SIGNED,
    FILL_SPIKE,
    FILL_OFFSET,
    FILL_WIDE,
    FILL_EXTREME
};

struct filling {
    enum fill fill;
    double scale;
    bool is_positive;
    int64_t low, high; /* of integers, unless the fill is wide or extreme */
};

static double draw_extreme(struct random *random) {
    static const double SPECIAL[] = {0,       -0.0,  NAN,   INFINITY, -INFINITY, FLT_MAX, -FLT_MAX,
                                     FLT_MIN, 1e-42, 88.72, -104,     65504,     0x1p31,  0x1p23 - 0.5};
    int kind = random_int(random, 0, 5);
    if (kind < 2)
        return SPECIAL[random_bits(random) % COUNT_OF(SPECIAL)];
    return kind == 2 ? random_magnitude(random, 1e-38, 1e38) : random_magnitude(random, 1e-2, 128);
}

static double draw_real(struct random *random, const struct filling *filling) {
    if (filling->fill == FILL_EXTREME)
        return draw_extreme(random);
    if (filling->fill == FILL_WIDE)
        return random_magnitude(random, 1e-4, 1e3);
    if (filling->fill == FILL_WHOLE || filling->fill == FILL_HALVES)
        return random_int(random, -3, 3) * (filling->fill == FILL_HALVES ? 0.5 : 1);
    if (filling->fill == FILL_ONES)
        return 1;
    double offset = filling->fill == FILL_OFFSET ? 100 : 0;
    return filling->scale * (offset + random_real(random, filling->fill == FILL_SIGNED ? -2 : 0, 2));
}

static int64_t draw_integer(struct random *random, const struct filling *filling, const struct dtype_traits *traits) {
    if (filling->fill == FILL_ONES)
        return 1;
    if (filling->fill != FILL_EXTREME && filling->fill != FILL_WIDE)
        return random_int(random, filling->low, filling->high);
    uint64_t top_bit = (uint64_t)1 << (traits->bits - 1);
    const uint64_t edges[] = {0, UINT64_MAX, top_bit, top_bit - 1, random_bits(random)};
    return wrap_integer(traits, edges[filling->fill == FILL_WIDE ? 4 : random_bits(random) % COUNT_OF(edges)]);
}

static bool is_blank(const struct script *script, size_t element) {
    for (size_t i = 0; i < script->blank_count; i++)
        if (script->blanks[i].first <= element && element < script->blanks[i].end)
            return true;
    return false;
}

static void fill_data(struct generator *generator, const struct type *type, const struct filling *filling, char *data) {
    struct generated *generated = generator->generated;
    const struct dtype_traits *traits = dtype_traits(type->dtype);
    struct random random = {(uint64_t)choose_int(generator->choices, 0, DATA_SEEDS - 1)};
    for (size_t i = 0, count = shape_count(&type->shape); i < count; i++) {
        union cell cell;
        if (traits->kind == KIND_FLOAT)
            cell.real = filling->is_positive ? fabs(draw_real(&random, filling)) : draw_real(&random, filling);
        else
            cell.integer = draw_integer(&random, filling, traits);
        if (filling->fill == FILL_SPIKE && traits->kind == KIND_FLOAT)
            cell.real *= i == 0 ? 100 : 0.001;
        if (!is_blank(&generated->script, generated->element_count++))
            cells_store(type->dtype, &cell, 1, data + i * traits->size);
    }
}

static struct value *filled(struct generator *generator, struct type type, struct filling filling, bool is_constant) {
    struct builder *builder = &generator->builder;
    if (!assay_dtype_size(type.dtype))
        builder_fail(builder, ASSAY_BAD_MODEL, "there is no such type");
    if (shape_check(&type.shape, ASSAY_BAD_MODEL, NULL) != ASSAY_OK || shape_count(&type.shape) > MAX_PROBED_ELEMENTS)
        builder_fail(builder, ASSAY_BAD_MODEL, "a tensor is too large");
    void *data = builder->status == ASSAY_OK ? builder_allocate(builder, type_bytes(&type) + 1, 1) : NULL;
    assay_tensor *tensor = builder_allocate(builder, 1, sizeof *tensor);
    if (!data || !tensor)
        return NULL;
    fill_data(generator, &type, &filling, data);
    if (is_constant)
        return builder_constant(builder, &type, data);
    *tensor = (assay_tensor){type.dtype, type.shape, data};
    const char *name = arena_format(builder->arena, "input%zu", builder->graph->inputs.count);
    if (!name || !LIST_PUSH(builder->arena, &generator->generated->inputs, tensor))
        builder_fail(builder, ASSAY_NO_RESOURCES, "out of memory");
    return builder_input(builder, name, &type);
}

static enum fill choose_fill(struct generator *generator) {
    struct random *random = generator->choices->random;
    enum fill last = generator->allows_extremes ? FILL_EXTREME : FILL_WIDE;
    if (generator->generated->script.is_ordinary)
        last = FILL_SIGNED;
    enum fill drawn = random_one_in(random, 2) ? FILL_SIGNED : random_int(random, FILL_ONES, last);
    return choose(generator->choices, FILL_ONES, last, last == FILL_EXTREME && random_one_in(random, 4) ? last : drawn);
}

struct value *new_tensor(struct generator *generator, struct type type, double scale, bool is_constant) {
    const struct dtype_traits *traits = dtype_traits(type.dtype);
    struct filling filling = {.fill = choose_fill(generator), .scale = scale};
    double reach = filling.fill <= FILL_HALVES ? 3 : traits->size == 1 ? 255 : 1000;
    filling.low = filling.fill == FILL_POSITIVE ? 0 : (int64_t)fmax(traits->lowest, -reach);
    filling.high = (int64_t)fmin(traits->highest, reach);
    return filled(generator, type, filling, is_constant);
}

struct value *new_positive_tensor(struct generator *generator, struct type type, bool is_constant) {
    struct filling filling = {.fill = choose_fill(generator), .scale = 1, .is_positive = true};
    return filled(generator, type, filling, is_constant);
}

struct value *new_indices(struct generator *generator, assay_shape shape, int64_t low, int64_t high) {
    struct type type = {.dtype = CHOOSE(generator->choices, ASSAY_INT64, ASSAY_INT32), .shape = shape};
    if (low > high) {
        builder_fail(&generator->builder, ASSAY_BAD_MODEL, "there is nothing to index");
        return NULL;
    }
    struct filling filling = {.fill = FILL_SIGNED, .low = low, .high = high};
    return filled(generator, type, filling, choose_one_in(generator->choices, 2));
}

/* With scales of 1 and zero points in the middle of the type, for the caller to change. */
static struct type quantized_type(struct generator *generator, assay_dtype dtype, size_t count, int axis,
                                  float **scales, int64_t **zero_points) {
    struct builder *builder = &generator->builder;
    struct quantization *quantization = builder_allocate(builder, 1, sizeof *quantization);
    *scales = builder_allocate(builder, count, sizeof **scales);
    *zero_points = builder_allocate(builder, count, sizeof **zero_points);
    if (!quantization || !*scales || !*zero_points)
        return (struct type){.dtype = dtype};
    for (size_t i = 0; i < count; i++) {
        (*scales)[i] = 1;
        (*zero_points)[i] = dtype == ASSAY_UINT8 ? 128 : 0;
    }
    *quantization = (struct quantization){count, axis, *scales, *zero_points};
    return (struct type){.dtype = dtype, .quantization = quantization};
}

static struct type single_scale_type(struct generator *generator, assay_dtype dtype, double scale, int64_t offset) {
    float *scales;
    int64_t *zero_points;
    struct type type = quantized_type(generator, dtype, 1, 0, &scales, &zero_points);
    if (type.quantization) {
        scales[0] = (float)scale;
        zero_points[0] += offset;
    }
    return type;
}

/* Powers of two make ties common, and it is there that roundings differ. */
static double choose_scale(struct choices *choices, double typical) {
    return exp2(round(log2(typical))) * CHOOSE_REAL(choices, 1, 2, 0.5, 4, 0.731, 1.377, 1.093, 2.61, 0.213);
}

struct type choose_quantized_type(struct generator *generator, assay_dtype dtype, double scale) {
    scale = choose_scale(generator->choices, dtype == ASSAY_INT16 ? scale / 256 : scale);
    int64_t offset = dtype == ASSAY_INT16 ? 0 : CHOOSE(generator->choices, 0, -3, 17, -40, -128, 127);
    return single_scale_type(generator, dtype, scale, offset);
}

/* Some recipes keep their input's quantization, and some have a fixed one. */
struct type choose_result_type(struct generator *generator, const struct value *x) {
    enum { SAME, ANY, UNIT_INTERVAL, SIGNED_UNIT_INTERVAL };
    assay_dtype dtype = x->type.dtype;
    int kind = CHOOSE(generator->choices, SAME, ANY, ANY, ANY, UNIT_INTERVAL, SIGNED_UNIT_INTERVAL);
    if (kind == SAME || kind == ANY)
        return kind == SAME ? x->type : choose_quantized_type(generator, dtype, ACTIVATION_SCALE);
    if (dtype == ASSAY_INT16)
        return single_scale_type(generator, dtype, 0x1p-15, 0);
    return single_scale_type(generator, dtype, kind == UNIT_INTERVAL ? 0x1p-8 : 0x1p-7,
                             kind == UNIT_INTERVAL ? -128 : 0);
}

static struct value *as_real(struct generator *generator, struct value *stored) {
    if (generator->arithmetic != QDQ_GROUPS)
        return stored;
    return ADD_NODE(generator, &op_dequantize, &(struct cast_attrs){ASSAY_FLOAT32}, stored);
}

/* The quantised type that the value has, or that it was dequantised from; NULL if neither. */
static const struct type *stored_type(const struct value *value) {
    const struct node *dequantize = value_made_by(value, &op_dequantize);
    const struct value *stored = dequantize ? dequantize->inputs[0] : value;
    return stored && stored->type.quantization ? &stored->type : NULL;
}

struct value *requantized(struct generator *generator, struct value *x, const struct value *like) {
    const struct type *before = stored_type(like);
    assay_dtype dtype = before && !choose_one_in(generator->choices, 12) ? before->dtype : ASSAY_INT8;
    struct type type = choose_quantized_type(generator, dtype, ACTIVATION_SCALE);
    if (before && before->quantization->count == 1 && choose_one_in(generator->choices, 3))
        type = *before;
    struct node_spec spec = {.op = &op_quantize, .inputs = &x, .input_count = 1, .result = &type};
    return as_real(generator, add_node(generator, &spec));
}

struct value *new_activation(struct generator *generator, assay_dtype dtype, assay_shape shape, bool is_constant) {
    struct type type = {.dtype = dtype};
    bool is_byte = dtype == ASSAY_INT8 || dtype == ASSAY_UINT8;
    /* Chosen even if unused, so that later choices keep their meaning when a case shrinks from QDQ to floats. */
    struct type stored = choose_quantized_type(
        generator, CHOOSE(generator->choices, ASSAY_INT8, ASSAY_INT8, ASSAY_INT8, ASSAY_UINT8), ACTIVATION_SCALE);
    if (generator->arithmetic == QDQ_GROUPS && dtype == ASSAY_FLOAT32)
        type = stored;
    else if (generator->arithmetic == WHOLE_RECIPES && (is_byte || dtype == ASSAY_INT16))
        type = choose_quantized_type(generator, dtype, ACTIVATION_SCALE);
    type.shape = shape;
    struct value *value = new_tensor(generator, type, 1, is_constant);
    return type.quantization ? as_real(generator, value) : value;
}

struct value *new_weights(struct generator *generator, const struct value *x, assay_shape shape, int axis,
                          size_t depth) {
    struct choices *choices = generator->choices;
    const struct type *stored = stored_type(x);
    double scale = 1 / sqrt((double)depth + 1);
    if (!stored)
        return new_tensor(generator, (struct type){x->type.dtype, shape, NULL}, scale, !choose_one_in(choices, 4));
    bool is_signed = stored->dtype != ASSAY_UINT8 || (generator->arithmetic == QDQ_GROUPS && choose_one_in(choices, 2));
    struct type type = choose_quantized_type(generator, ASSAY_UINT8, scale / 64);
    if (is_signed) {
        size_t count = shape.dims[axis] > 1 && choose_one_in(choices, 2) ? (size_t)shape.dims[axis] : 1;
        double first_scale = choose_scale(choices, scale / 64);
        float *scales;
        int64_t *zero_points;
        type = quantized_type(generator, ASSAY_INT8, count, axis, &scales, &zero_points);
        for (size_t i = 0; type.quantization && i < count; i++)
            scales[i] = (float)(first_scale * (1 + 0.25 * (double)(i % 5)));
    }
    type.shape = shape;
    return as_real(generator, new_tensor(generator, type, 1, !choose_one_in(choices, 10)));
}

struct value *new_bias(struct generator *generator, const struct value *x, const struct value *weights,
                       int64_t channels) {
    const struct type *of_x = stored_type(x), *of_weights = stored_type(weights);
    assay_shape shape = {1, {channels}};
    if (!of_x || !of_weights || (generator->arithmetic == QDQ_GROUPS && choose_one_in(generator->choices, 6)))
        return new_tensor(generator, (struct type){x->type.dtype, shape, NULL}, 1,
                          !choose_one_in(generator->choices, 4));
    float *scales;
    int64_t *zero_points;
    size_t count = of_weights->quantization->count;
    assay_dtype dtype = of_x->dtype == ASSAY_INT16 ? ASSAY_INT64 : ASSAY_INT32;
    struct type type = quantized_type(generator, dtype, count, 0, &scales, &zero_points);
    for (size_t i = 0; type.quantization && i < count; i++)
        scales[i] = scale_of(of_x, 0) * scale_of(of_weights, i);
    type.shape = shape;
    struct filling filling = {.fill = FILL_SIGNED, .low = -3000, .high = 3000};
    return as_real(generator, filled(generator, type, filling, true));
}
