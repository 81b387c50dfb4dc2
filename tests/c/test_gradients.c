/* Every gradient rule, against finite differences. */
#include "base/arithmetic.h"
#include "ops/indexing.h"
#include "support/gradient_cases.h"
#include "train/gradients/table.h"

#define APPLY(test, op, attrs, ...) NODE(&(test)->network, NULL, op, attrs, __VA_ARGS__)

static assay_shape small_shape(struct gradient_case *test, int lowest_rank, int highest_rank) {
    assay_shape shape = {.rank = random_int(test->random, lowest_rank, highest_rank)};
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = random_int(test->random, 1, 5);
    return shape;
}

static struct value *any_variable(struct gradient_case *test, int lowest_rank, int highest_rank) {
    return add_variable(test, small_shape(test, lowest_rank, highest_rank), -2, 2);
}

static struct value *narrow_operand(struct gradient_case *test, assay_shape shape, double low, double high) {
    return add_operand(test, random_narrowing(&test->network, shape), low, high);
}

static struct value *vector_of(struct gradient_case *test, const int64_t *items, int count) {
    return builder_integers(&test->network.builder, items, (size_t)count);
}

static enum layout any_layout(struct gradient_case *test) {
    return random_one_in(test->random, 2) ? CHANNELS_LAST : CHANNELS_FIRST;
}

/* Some of the node's outputs, end to end. */
static struct value *some_outputs(struct gradient_case *test, struct node_spec spec) {
    const struct node *node = network_node(&test->network, NULL, &spec);
    struct value *parts[ASSAY_MAX_RANK];
    size_t count = 0;
    for (size_t i = 0; i < node->output_count; i++)
        if (!random_one_in(test->random, 3) || (count == 0 && i + 1 == node->output_count))
            parts[count++] = APPLY(test, &op_reshape, NULL, node->outputs[i], INTEGERS(&test->network, -1));
    return network_apply(&test->network, NULL, &op_concat, NULL, parts, count);
}

/* ---- Element-wise ---- */

static struct value *unary_functions(struct gradient_case *test) {
    static const double DOMAINS[UNARY_KIND_COUNT][2] = {
        [UNARY_LOG] = {0.1, 3},          [UNARY_SQRT] = {0.1, 3},    [UNARY_RSQRT] = {0.1, 3},
        [UNARY_RECIPROCAL] = {-3, -0.1}, [UNARY_LOG1P] = {-0.9, 3},  [UNARY_TAN] = {-1.4, 1.4},
        [UNARY_ASIN] = {-0.9, 0.9},      [UNARY_ACOS] = {-0.9, 0.9}, [UNARY_ACOSH] = {1.1, 4},
        [UNARY_ATANH] = {-0.9, 0.9},
    };
    struct unary_attrs attrs = {.kind = (enum unary_kind)(test->number % UNARY_KIND_COUNT)};
    attrs.kind = attrs.kind == UNARY_NOT ? UNARY_CLIP : attrs.kind;
    attrs.alpha = (float)random_magnitude(test->random, 0.15, 1);
    attrs.beta = attrs.kind == UNARY_CLIP ? attrs.alpha + 2 : (float)random_real(test->random, 0.2, 1.2);
    const double *domain = DOMAINS[attrs.kind][0] != 0 ? DOMAINS[attrs.kind] : (const double[]){-4, 4};
    return APPLY(test, &op_unary, &attrs, add_variable(test, SHAPE(3, 19), domain[0], domain[1]));
}

static struct value *binary_functions(struct gradient_case *test) {
    struct binary_attrs attrs = {.kind = (enum binary_kind)(test->number % (BINARY_SQUARED_DIFFERENCE + 1))};
    bool divides = attrs.kind == BINARY_DIV || attrs.kind == BINARY_FLOOR_MOD || attrs.kind == BINARY_TRUNC_MOD;
    assay_shape shape = small_shape(test, 0, 4);
    struct value *a = narrow_operand(test, shape, attrs.kind == BINARY_POW ? 0.2 : -2, 2);
    double side = random_one_in(test->random, 2) ? 1 : -1;
    struct value *b = divides ? narrow_operand(test, shape, 0.3 * side, side) : narrow_operand(test, shape, -2, 2);
    return APPLY(test, &op_binary, &attrs, a, b);
}

static struct value *whole_powers(struct gradient_case *test) {
    assay_dtype dtype = random_one_in(test->random, 2) ? ASSAY_INT64 : test->dtype;
    struct value *exponent = builder_scalar(&test->network.builder, dtype, (double)(test->number % 5));
    return add_binary(&test->network, NULL, BINARY_POW, any_variable(test, 0, 3), exponent);
}

static struct value *selections(struct gradient_case *test) {
    assay_shape shape = small_shape(test, 0, 4);
    struct value *a = narrow_operand(test, shape, -1, 1), *b = narrow_operand(test, shape, -1, 1);
    struct value *threshold = narrow_operand(test, shape, -1, 1);
    return APPLY(test, &op_select, NULL, add_binary(&test->network, NULL, BINARY_LESS, a, threshold), a, b);
}

/* A narrower type would round the differences away. Through an integer, the gradient stops. */
static struct value *casts(struct gradient_case *test) {
    struct cast_attrs via = {test->number % 3 ? ASSAY_FLOAT64 : ASSAY_INT32}, back = {test->dtype};
    return APPLY(test, &op_cast, &back, APPLY(test, &op_cast, &via, any_variable(test, 0, 3)));
}

/* ---- Windows and products ---- */

static struct value *convolution(struct gradient_case *test, const struct op *op) {
    struct random *random = test->random;
    int rank = ONE_OF(random, 1, 2, 2, 3);
    int64_t extents[MAX_SPATIAL] = {0}, sizes[MAX_SPATIAL];
    struct conv_attrs attrs = {random_window(&test->network, rank, extents), .groups = ONE_OF(random, 1, 1, 2, 3)};
    attrs.layout = any_layout(test);
    attrs.filter_layout = any_layout(test);
    bool has_size = random_one_in(random, 5);
    for (int i = 0; i < MAX_SPATIAL; i++) {
        sizes[i] = attrs.window.size[i];
        attrs.window.size[i] *= (int32_t)(test->number % 2);
        if (op == &op_conv || i >= rank)
            continue;
        extents[i] = min_int(extents[i], 4);
        attrs.output_padding[i] = random_int(random, 0, attrs.window.stride[i]);
        attrs.output_size[i] = has_size ? random_int(random, 1, extents[i] * attrs.window.stride[i] + 8) : 0;
        attrs.window.pad_begin[i] /= 2;
        attrs.window.pad_end[i] = (int32_t)min_int(attrs.window.pad_end[i], (sizes[i] - 1) / 2);
    }
    int64_t inputs = random_int(random, 1, 3), outputs = random_int(random, 1, 3), batch = random_int(random, 1, 2);
    struct value *x =
        add_operand(test, spatial_shape(batch, attrs.groups * inputs, rank, extents, attrs.layout), -1, 1);
    assay_shape filter_shape = op == &op_conv
                                   ? spatial_shape(attrs.groups * outputs, inputs, rank, sizes, attrs.filter_layout)
                                   : spatial_shape(attrs.groups * inputs, outputs, rank, sizes, attrs.filter_layout);
    struct value *filter = add_operand(test, filter_shape, -1, 1);
    struct value *bias = random_one_in(random, 3) ? NULL : add_operand(test, SHAPE(attrs.groups * outputs), -1, 1);
    return APPLY(test, op, &attrs, x, filter, bias);
}

static struct value *convolutions(struct gradient_case *test) {
    return convolution(test, &op_conv);
}

static struct value *transposed_convolutions(struct gradient_case *test) {
    return convolution(test, &op_conv_transpose);
}

static struct value *pools(struct gradient_case *test) {
    int rank = ONE_OF(test->random, 1, 2, 2, 3);
    int64_t extents[MAX_SPATIAL] = {0};
    struct pool_attrs attrs = {test->number % 2 ? POOL_MAX : POOL_AVERAGE,
                               .window = random_window(&test->network, rank, extents)};
    attrs.layout = any_layout(test);
    attrs.count_padding = random_one_in(test->random, 2);
    attrs.window.ceil_mode = random_one_in(test->random, 2);
    int64_t batch = random_int(test->random, 1, 2), channels = random_int(test->random, 1, 3);
    struct value *x = add_variable(test, spatial_shape(batch, channels, rank, extents, attrs.layout), -1, 1);
    /* A window that lies in the padding has no finite maximum. */
    return APPLY(test, &op_unary, (&(struct unary_attrs){UNARY_CLIP, -2, 2}), APPLY(test, &op_pool, &attrs, x));
}

static struct value *matrix_operand(struct gradient_case *test, assay_shape batch, int64_t height, int64_t width) {
    assay_shape shape = random_narrowing(&test->network, batch);
    shape.dims[shape.rank++] = height;
    shape.dims[shape.rank++] = width;
    return add_operand(test, shape, -1, 1);
}

static struct value *matrix_products(struct gradient_case *test) {
    struct matmul_attrs attrs = {.transpose_weights = random_one_in(test->random, 2)};
    assay_shape batch = small_shape(test, 0, 2), sizes = small_shape(test, 3, 3);
    int64_t rows = sizes.dims[0], depth = sizes.dims[1], columns = random_one_in(test->random, 5) ? 0 : sizes.dims[2];
    struct value *x = random_one_in(test->random, 5) ? add_operand(test, SHAPE(depth), -1, 1)
                                                     : matrix_operand(test, batch, rows, depth);
    struct value *weights = columns == 0              ? add_operand(test, SHAPE(depth), -1, 1)
                            : attrs.transpose_weights ? matrix_operand(test, batch, columns, depth)
                                                      : matrix_operand(test, batch, depth, columns);
    struct value *bias = random_one_in(test->random, 3) ? NULL : add_operand(test, SHAPE(max_int(columns, 1)), -1, 1);
    return APPLY(test, &op_matmul, &attrs, x, weights, bias);
}

/* ---- Reductions and normalisation ---- */

static struct value *reductions(struct gradient_case *test) {
    struct reduce_attrs attrs = {(enum reduce_kind)(test->number % REDUCE_KIND_COUNT),
                                 .keep_dims = random_one_in(test->random, 2)};
    assay_shape shape = small_shape(test, 0, 4);
    attrs.default_axes = ONE_OF(test->random, AXES_ALL, AXES_NONE, shape.rank > 2 ? AXES_FROM_2 : AXES_ALL);
    int64_t axes[ASSAY_MAX_RANK];
    int count = 0;
    for (int i = 0; i < shape.rank; i++)
        if (random_one_in(test->random, 2))
            axes[count++] = i - ONE_OF(test->random, 0, shape.rank);
    struct value *x = add_variable(test, shape, attrs.kind == REDUCE_LOG_SUM ? 0.1 : -2, 2);
    return APPLY(test, &op_reduce, &attrs, x, vector_of(test, axes, count));
}

static struct value *softmaxes(struct gradient_case *test) {
    struct value *x = any_variable(test, 1, 4);
    struct softmax_attrs attrs = {random_axis(&test->network, x->type.shape.rank), .log = test->number % 2 == 1};
    return APPLY(test, &op_softmax, &attrs, x);
}

static struct value *running_sums(struct gradient_case *test) {
    struct value *x = any_variable(test, 1, 3);
    struct cumulate_attrs attrs = {CUMULATE_SUM, test->number % 2 == 1, test->number % 4 > 1};
    return APPLY(test, &op_cumulate, &attrs, x,
                 INTEGERS(&test->network, random_axis(&test->network, x->type.shape.rank)));
}

static struct value *batch_norms(struct gradient_case *test) {
    assay_shape shape = small_shape(test, 1, 4);
    struct batch_norm_attrs attrs = {.epsilon = 0.01F, .axis = random_axis(&test->network, shape.rank)};
    struct value *inputs[5] = {add_operand(test, shape, -2, 2)};
    for (size_t i = 1; i < COUNT_OF(inputs); i++)
        inputs[i] = add_operand(test, SHAPE(shape.dims[(attrs.axis + shape.rank) % shape.rank]), i == 4 ? 0.1 : -2, 2);
    return network_apply(&test->network, NULL, &op_batch_norm, &attrs, inputs, COUNT_OF(inputs));
}

static struct value *layer_norms(struct gradient_case *test) {
    assay_shape shape = small_shape(test, 1, 4);
    struct layer_norm_attrs attrs = {random_axis(&test->network, shape.rank), 0.01F, test->number % 3 == 0};
    struct value *inputs[3] = {add_operand(test, shape, -2, 2)};
    for (size_t i = 1; i < COUNT_OF(inputs); i++)
        inputs[i] = random_one_in(test->random, 4) ? NULL : narrow_operand(test, shape, -2, 2);
    return some_outputs(test, (struct node_spec){&op_layer_norm, &attrs, inputs, 3,
                                                 .output_count = (size_t)ONE_OF(test->random, 1, 1, 2, 3)});
}

static struct value *group_norms(struct gradient_case *test) {
    struct group_norm_attrs attrs = {random_int(test->random, 0, 3), 0.01F,
                                     test->number % 2 ? CHANNELS_LAST : CHANNELS_FIRST};
    assay_shape extents = small_shape(test, 0, 2);
    int32_t channels = (attrs.groups ? attrs.groups : 1) * random_int(test->random, 1, 3);
    struct value *inputs[3] = {
        add_operand(test, spatial_shape(2, channels, extents.rank, extents.dims, attrs.layout), -2, 2)};
    for (size_t i = 1; i < COUNT_OF(inputs); i++)
        inputs[i] =
            add_operand(test, SHAPE(attrs.groups && random_one_in(test->random, 3) ? attrs.groups : channels), -2, 2);
    return network_apply(&test->network, NULL, &op_group_norm, &attrs, inputs, COUNT_OF(inputs));
}

static struct value *local_responses(struct gradient_case *test) {
    struct value *x = any_variable(test, 1, 4);
    struct lrn_attrs attrs = {random_int(test->random, 1, 6), 0.7F, 0.5F + 0.25F * (float)(test->number % 3),
                              .bias = 1.5F};
    attrs.axis = random_axis(&test->network, x->type.shape.rank);
    return APPLY(test, &op_lrn, &attrs, x);
}

/* ---- Resampling ---- */

static struct value *resizes(struct gradient_case *test) {
    struct random *random = test->random;
    struct resize_attrs attrs = {(enum resize_mode)(test->number % 3), .cubic_coefficient = -0.75F,
                                 .extrapolation_value = 3};
    attrs.coordinates = random_int(random, 0, COORDINATES_CROP_AND_RESIZE);
    attrs.rounding = random_int(random, 0, NEAREST_CEIL_IF_SHRINKING);
    attrs.antialias = attrs.mode != RESIZE_NEAREST && random_one_in(random, 3);
    attrs.exclude_outside = random_one_in(random, 3);
    struct value *x = any_variable(test, 1, 4);
    assay_shape sizes = x->type.shape;
    double region[2 * ASSAY_MAX_RANK];
    for (int i = 0; i < sizes.rank; i++) {
        sizes.dims[i] = random_one_in(random, i == 1 ? 4 : 2) ? random_int(random, 1, 11) : sizes.dims[i];
        region[i] = random_real(random, -0.1, 0.4);
        region[sizes.rank + i] = random_real(random, 0.6, 1.1);
    }
    return APPLY(test, &op_resize, &attrs, x,
                 network_vector(&test->network, ASSAY_FLOAT32, region, 2 * (size_t)sizes.rank), NULL,
                 vector_of(test, sizes.dims, sizes.rank));
}

static struct value *pads(struct gradient_case *test) {
    struct pad_attrs attrs = {(enum pad_mode)(test->number % (PAD_WRAP + 1))};
    assay_shape shape = small_shape(test, 1, 4);
    int64_t amounts[2 * ASSAY_MAX_RANK];
    for (int i = 0; i < 2 * shape.rank; i++)
        amounts[i] =
            random_one_in(test->random, 2) ? 0 : random_int(test->random, -(shape.dims[i % shape.rank] - 1) / 2, 3);
    struct value *x = add_operand(test, shape, -1, 1);
    return APPLY(test, &op_pad, &attrs, x, vector_of(test, amounts, 2 * shape.rank),
                 random_one_in(test->random, 3) ? NULL : add_operand(test, SCALAR, -1, 1));
}

static struct value *slices(struct gradient_case *test) {
    struct value *x = any_variable(test, 1, 4);
    int rank = x->type.shape.rank;
    int64_t starts[ASSAY_MAX_RANK], ends[ASSAY_MAX_RANK], steps[ASSAY_MAX_RANK];
    for (int i = 0; i < rank; i++) {
        int64_t length = x->type.shape.dims[i], margin = random_int(test->random, 0, length / 2);
        steps[i] = ONE_OF(test->random, 1, 1, 1, 2, 3, -1, -2);
        starts[i] = steps[i] > 0 ? margin : -1 - margin;
        ends[i] = steps[i] < 0 ? -9 : random_int(test->random, margin + 1, 7);
    }
    return APPLY(test, &op_slice, NULL, x, vector_of(test, starts, rank), vector_of(test, ends, rank), NULL,
                 vector_of(test, steps, rank));
}

/* ---- Data movement ---- */

static struct value *views(struct gradient_case *test) {
    struct value *x = add_variable(test, SHAPE(2, 1, random_int(test->random, 1, 4), 3), -1, 1);
    const struct {
        const struct op *op;
        struct value *operand;
    } forms[] = {{&op_identity, NULL},
                 {&op_flatten, NULL},
                 {&op_squeeze, NULL},
                 {&op_unsqueeze, INTEGERS(&test->network, -1, 0)},
                 {&op_reshape, INTEGERS(&test->network, 3, -1)}};
    size_t form = test->number % COUNT_OF(forms);
    return network_apply(&test->network, NULL, forms[form].op, NULL, (struct value *[]){x, forms[form].operand},
                         forms[form].operand ? 2 : 1);
}

static struct value *transposes(struct gradient_case *test) {
    struct value *x = any_variable(test, 0, 4);
    struct permutation order = {.rank = random_one_in(test->random, 5) ? 0 : x->type.shape.rank};
    for (int i = 0; i < order.rank; i++) {
        int other = random_int(test->random, 0, i);
        order.axes[i] = order.axes[other];
        order.axes[other] = i;
    }
    return APPLY(test, &op_transpose, &(struct transpose_attrs){order}, x);
}

static struct value *repetitions(struct gradient_case *test) {
    assay_shape shape = small_shape(test, 1, 3);
    if (test->number % 2)
        return APPLY(test, &op_tile, NULL, any_variable(test, shape.rank, shape.rank),
                     vector_of(test, shape.dims, shape.rank));
    return APPLY(test, &op_expand, NULL, narrow_operand(test, shape, -1, 1), vector_of(test, shape.dims, shape.rank));
}

static struct value *joins(struct gradient_case *test) {
    assay_shape shape = small_shape(test, 1, 3);
    struct axis_attrs attrs = {random_axis(&test->network, shape.rank)};
    int64_t sizes[3], *length = &shape.dims[(attrs.axis + shape.rank) % shape.rank];
    struct value *parts[3];
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        sizes[i] = random_int(test->random, i == 1 ? 0 : 1, 3);
    for (size_t i = 0; i < COUNT_OF(parts) && test->number % 2; i++) {
        *length = sizes[i];
        parts[i] = add_operand(test, shape, -1, 1);
    }
    if (test->number % 2)
        return network_apply(&test->network, NULL, &op_concat, &attrs, parts, COUNT_OF(parts));
    *length = sizes[0] + sizes[1] + sizes[2];
    struct value *inputs[] = {add_variable(test, shape, -1, 1), vector_of(test, sizes, 3)};
    return some_outputs(test, (struct node_spec){&op_split, &attrs, inputs, 2, .output_count = 3});
}

static struct value *blocks(struct gradient_case *test) {
    struct block_attrs attrs = {random_int(test->random, 2, 3), test->number % 4 > 1,
                                test->number % 8 > 3 ? CHANNELS_LAST : CHANNELS_FIRST};
    int64_t size = attrs.block_size, extents[MAX_SPATIAL] = {size, 2 * size};
    struct value *x = add_variable(test, spatial_shape(2, 2 * size * size, 2, extents, attrs.layout), -1, 1);
    return APPLY(test, test->number % 2 ? &op_depth_to_space : &op_space_to_depth, &attrs, x);
}

/* ---- Indexing ---- */

static struct value *gathers(struct gradient_case *test) {
    struct value *x = any_variable(test, 1, 4);
    const assay_shape *shape = &x->type.shape;
    struct axis_attrs attrs = {random_axis(&test->network, shape->rank)};
    const int64_t *length = &shape->dims[(attrs.axis + shape->rank) % shape->rank];
    if (test->number % 2)
        return APPLY(test, &op_gather, &attrs, x,
                     random_index_constant(&test->network, small_shape(test, 0, 2), length, 1));
    assay_shape picked = *shape;
    for (int i = 0; i < picked.rank; i++)
        picked.dims[i] = random_int(test->random, 1, &shape->dims[i] == length ? 5 : shape->dims[i]);
    return APPLY(test, &op_gather_elements, &attrs, x, random_index_constant(&test->network, picked, length, 1));
}

static struct value *gathers_by_tuples(struct gradient_case *test) {
    struct value *x = any_variable(test, 1, 4);
    assay_shape tuples = x->type.shape;
    struct gather_nd_attrs attrs = {random_int(test->random, 0, min_int(tuples.rank - 1, 2))};
    int32_t width = random_int(test->random, 1, tuples.rank - attrs.batch_axes);
    tuples.rank = attrs.batch_axes;
    if (random_one_in(test->random, 2))
        tuples.dims[tuples.rank++] = 4;
    tuples.dims[tuples.rank++] = width;
    return APPLY(test, &op_gather_nd, &attrs, x,
                 random_index_constant(&test->network, tuples, x->type.shape.dims + attrs.batch_axes, (size_t)width));
}

/* No two updates replace the same element. */
static struct value *scatters(struct gradient_case *test) {
    struct scatter_attrs attrs = {test->number % 2 ? SCATTER_ADD : SCATTER_REPLACE, test->number % 4 > 1, 1};
    int64_t count = attrs.reduction == SCATTER_ADD ? 4 : 1;
    struct value *x = add_operand(test, SHAPE(3, 4), -1, 1);
    struct value *updates = add_operand(test, attrs.by_tuples ? SHAPE(count, 4) : SHAPE(2, count), -1, 1);
    struct value *indices = random_index_constant(&test->network, attrs.by_tuples ? SHAPE(count, 1) : SHAPE(2, count),
                                                  x->type.shape.dims, 1);
    return APPLY(test, &op_scatter, &attrs, x, indices, updates);
}

static struct value *rankings(struct gradient_case *test) {
    struct value *x = any_variable(test, 1, 3);
    int axis = random_int(test->random, 0, x->type.shape.rank - 1);
    struct value *inputs[] = {x, INTEGERS(&test->network, random_int(test->random, 1, x->type.shape.dims[axis]))};
    struct top_k_attrs attrs = {axis, random_one_in(test->random, 2)};
    struct node_spec spec = {&op_top_k, &attrs, inputs, 2, .output_count = 2};
    return network_node(&test->network, NULL, &spec)->outputs[0];
}

/* Must run last. */
static void every_rule_has_a_case(void **state) {
    (void)state;
    static const struct {
        const struct op *op;
        input_set inputs;
    } DIFFERENTIABLE[] = {
        {&op_binary, INPUT(2) - 1},
        {&op_select, INPUT(1) | INPUT(2)},
        {&op_conv, INPUT(3) - 1},
        {&op_conv_transpose, INPUT(3) - 1},
        {&op_matmul, INPUT(3) - 1},
        {&op_batch_norm, INPUT(5) - 1},
        {&op_layer_norm, INPUT(3) - 1},
        {&op_group_norm, INPUT(3) - 1},
        {&op_concat, INPUT(3) - 1},
        {&op_pad, INPUT(PAD_X) | INPUT(PAD_VALUE)},
        {&op_scatter, INPUT(SCATTER_X) | INPUT(SCATTER_UPDATES)},
    };
    for (size_t family = 0; GRADIENT_FAMILIES[family]; family++)
        for (const struct gradient_rule *rule = GRADIENT_FAMILIES[family]; rule->op; rule++) {
            input_set expected = INPUT(0);
            for (size_t i = 0; i < COUNT_OF(DIFFERENTIABLE); i++)
                expected = DIFFERENTIABLE[i].op == rule->op ? DIFFERENTIABLE[i].inputs : expected;
            if (checked_inputs(rule->op) != expected)
                FAIL_TEST("%s was checked through inputs %#x, not %#x", rule->op->name, checked_inputs(rule->op),
                          expected);
        }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        GRADIENT_FAMILY(unary_functions, 4 * (size_t)UNARY_KIND_COUNT),
        GRADIENT_FAMILY(binary_functions, 110),
        GRADIENT_FAMILY(whole_powers, 15),
        GRADIENT_FAMILY(selections, 20),
        GRADIENT_FAMILY(casts, 6),
        GRADIENT_FAMILY(convolutions, 80),
        GRADIENT_FAMILY(transposed_convolutions, 80),
        GRADIENT_FAMILY(pools, 80),
        GRADIENT_FAMILY(matrix_products, 100),
        GRADIENT_FAMILY(reductions, 10 * (size_t)REDUCE_KIND_COUNT),
        GRADIENT_FAMILY(softmaxes, 20),
        GRADIENT_FAMILY(running_sums, 12),
        GRADIENT_FAMILY(batch_norms, 30),
        GRADIENT_FAMILY(layer_norms, 50),
        GRADIENT_FAMILY(group_norms, 40),
        GRADIENT_FAMILY(local_responses, 30),
        GRADIENT_FAMILY(resizes, 90),
        GRADIENT_FAMILY(pads, 60),
        GRADIENT_FAMILY(slices, 50),
        GRADIENT_FAMILY(views, 10),
        GRADIENT_FAMILY(transposes, 20),
        GRADIENT_FAMILY(repetitions, 30),
        GRADIENT_FAMILY(joins, 40),
        GRADIENT_FAMILY(blocks, 8),
        GRADIENT_FAMILY(gathers, 60),
        GRADIENT_FAMILY(gathers_by_tuples, 30),
        GRADIENT_FAMILY(scatters, 20),
        GRADIENT_FAMILY(rankings, 12),
        cmocka_unit_test(every_rule_has_a_case),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
