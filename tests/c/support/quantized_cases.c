#include "support/quantized_cases.h"

assay_dtype random_byte_type(struct network *network) {
    return random_one_in(&network->random, 3) ? ASSAY_UINT8 : ASSAY_INT8;
}

static enum rounding random_rounding(struct network *network) {
    return random_one_in(&network->random, 2) ? ROUNDING_DOUBLE
                                              : random_int(&network->random, ROUNDING_DOUBLE, ROUNDING_REAL);
}

/* Powers of two make ties common, and it is there that the rules differ. */
static float random_scale(struct network *network, double typical) {
    double scale = typical * random_real(&network->random, 0.5, 2);
    return (float)(random_one_in(&network->random, 2) ? exp2(round(log2(scale))) : scale);
}

struct type quantized_type(struct network *network, assay_dtype dtype, size_t count, double scale, bool is_symmetric) {
    struct quantization *quantization = builder_allocate(&network->builder, 1, sizeof *quantization);
    float *scales = builder_allocate(&network->builder, count, sizeof *scales);
    int64_t *zero_points = builder_allocate(&network->builder, count, sizeof *zero_points);
    int64_t middle = dtype == ASSAY_UINT8 ? 128 : 0;
    for (size_t i = 0; i < count; i++) {
        scales[i] = random_scale(network, scale);
        zero_points[i] = middle + (is_symmetric ? 0 : ONE_OF(&network->random, -128, -40, -3, 0, 17, 127));
    }
    *quantization = (struct quantization){count, 0, scales, zero_points};
    return (struct type){.dtype = dtype, .quantization = quantization};
}

struct value *quantized_input(struct network *network, assay_dtype dtype, assay_shape shape) {
    struct value *input = network_input(network, dtype, shape);
    input->type.quantization = quantized_type(network, dtype, 1, 0.1, false).quantization;
    return input;
}

struct value *random_integers(struct network *network, struct type type, assay_shape shape, int32_t limit) {
    void *data;
    type.shape = shape;
    struct value *constant = builder_new_constant(&network->builder, &type, &data);
    for (size_t i = 0; i < shape_count(&shape); i++)
        cells_store(type.dtype, &(union cell){.integer = random_int(&network->random, -limit, limit)}, 1,
                    (char *)data + i * assay_dtype_size(type.dtype));
    return constant;
}

struct value *apply_recipe(struct network *network, struct node_spec spec, struct type result) {
    spec.rounding = random_rounding(network);
    spec.result = &result;
    return network_node(network, NULL, &spec)->outputs[0];
}

struct unary_attrs random_clip(struct network *network) {
    return random_one_in(&network->random, 2) ? RELU : (struct unary_attrs){0};
}
