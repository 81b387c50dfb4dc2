/* Element-wise operators on a device: every function on every type, and chains of them. */
#include "ops/chain.h"
#include "passes/passes.h"
#include "support/devices.h"
#include "support/faults.h"
#include "support/random_cases.h"
#include "support/sessions.h"

#include <float.h>

static const assay_dtype DTYPES[] = {ASSAY_FLOAT32, ASSAY_FLOAT16, ASSAY_BFLOAT16, ASSAY_BOOL,  ASSAY_INT4,
                                     ASSAY_UINT2,   ASSAY_INT8,    ASSAY_UINT8,    ASSAY_INT16, ASSAY_UINT16,
                                     ASSAY_INT32,   ASSAY_UINT32,  ASSAY_INT64,    ASSAY_UINT64};

/* The ends of every type's range, ties, every order of magnitude, and where functions bend. */
static double awkward_real(struct random *random) {
    static const double SPECIAL[] = {0, NAN, INFINITY, FLT_MAX, FLT_MIN, 1e-42, 0.5,
                                     1, 2,   88.72,    104,     65504,   65520, 0x1p-25};
    double sign = ONE_OF(random, -1, 1);
    switch (random_int(random, 0, 7)) {
    case 0:
        return sign * SPECIAL[random_bits(random) % COUNT_OF(SPECIAL)];
    case 1:
        return sign * ldexp(1 - 0x1p-24 * random_int(random, 0, 1), random_int(random, 0, 65));
    case 2:
        return 0.5 * random_int(random, -8, 8);
    case 3:
        return random_magnitude(random, 1e-38, 1e38);
    default:
        return random_magnitude(random, 1e-2, 128);
    }
}

/* A few bits set far apart make the ends of ranges, and the ties of a cast to floats. */
static int64_t awkward_integer(struct random *random) {
    if (random_one_in(random, 3))
        return random_one_in(random, 2) ? random_int(random, -2, 3) : random_int(random, -70, 70);
    if (random_one_in(random, 3))
        return (int64_t)random_bits(random);
    uint64_t top = (uint64_t)1 << random_int(random, 0, 63);
    uint64_t bits = top + (top >> ONE_OF(random, 8, 11, 24, 63)) + (uint64_t)random_int(random, -1, 1);
    return (int64_t)(random_one_in(random, 2) ? bits : 0 - bits);
}

static struct value *awkward_input(struct network *network, assay_dtype dtype, assay_shape shape) {
    struct value *input = network_input(network, dtype, shape);
    for (size_t i = 0; i < shape_count(&shape) && dtype != ASSAY_BOOL; i++) {
        union cell cell = dtype_is_float(dtype) ? (union cell){.real = awkward_real(&network->random)}
                                                : (union cell){.integer = awkward_integer(&network->random)};
        cells_store(dtype, &cell, 1, (char *)input_data(network, input) + i * assay_dtype_size(dtype));
    }
    return input;
}

/* A network's random numbers start as its seed. */
static assay_dtype dtype_in_turn(const struct network *network) {
    return DTYPES[network->random.state % COUNT_OF(DTYPES)];
}

static bool has_unary(assay_dtype dtype, enum unary_kind kind) {
    if (kind == UNARY_NOT || dtype == ASSAY_BOOL)
        return kind == UNARY_NOT && !dtype_is_float(dtype);
    return dtype_is_float(dtype) || kind == UNARY_CLIP || (kind >= UNARY_NEG && kind <= UNARY_SIGN);
}

static bool has_binary(assay_dtype dtype, enum binary_kind kind) {
    if (dtype_is_float(dtype))
        return kind < BINARY_SHIFT_LEFT || kind > BINARY_XOR;
    return dtype != ASSAY_BOOL || kind >= BINARY_AND;
}

static struct value *random_unary(struct network *network, enum unary_kind kind, struct value *x) {
    struct unary_attrs attrs = {kind, (float)ONE_OF(&network->random, -22, 3, 16) / 16, 3.5f};
    return NODE(network, NULL, &op_unary, &attrs, x);
}

static struct value *every_function(struct network *network) {
    assay_dtype dtype = dtype_in_turn(network);
    struct value *x = awkward_input(network, dtype, SHAPE(2000));
    for (enum unary_kind kind = UNARY_CLIP; kind < UNARY_KIND_COUNT; kind++)
        if (has_unary(dtype, kind))
            network_output(network, random_unary(network, kind, x));
    for (size_t i = 0; i < COUNT_OF(DTYPES); i++)
        network_output(network, add_cast(network, NULL, DTYPES[i], x));
    struct value *a = awkward_input(network, dtype, SHAPE(61, 1)), *b = awkward_input(network, dtype, SHAPE(59));
    for (enum binary_kind kind = 0; kind < BINARY_KIND_COUNT; kind++)
        if (has_binary(dtype, kind))
            network_output(network, add_binary(network, NULL, kind, a, b));
    if (dtype != ASSAY_BOOL)
        network_output(network,
                       add_binary(network, NULL, BINARY_POW, a, awkward_input(network, ASSAY_INT64, SHAPE(59))));
    return NODE(network, NULL, &op_select, NULL, network_input(network, ASSAY_BOOL, SHAPE(61, 59)), a, b);
}

/* Every code, and then the tie between it and the next and both neighbours of that tie. */
static struct value *every_short_float(struct network *network) {
    enum { CODES = 1 << 16 };
    assay_dtype dtype = network->random.state % 2 ? ASSAY_FLOAT16 : ASSAY_BFLOAT16;
    struct value *stored = network_input(network, dtype, SHAPE(CODES));
    uint16_t *codes = input_data(network, stored);
    for (size_t i = 0; i < CODES; i++)
        codes[i] = (uint16_t)i;
    struct value *wide = network_input(network, ASSAY_FLOAT32, SHAPE(CODES - 1, 3));
    float *near_ties = input_data(network, wide);
    for (size_t i = 0; i + 1 < CODES; i++) {
        union cell pair[2];
        cells_load(dtype, codes + i, 2, pair);
        float tie = (float)((pair[0].real + pair[1].real) / 2);
        memcpy(near_ties + 3 * i, (float[]){nextafterf(tie, -INFINITY), tie, nextafterf(tie, INFINITY)},
               3 * sizeof tie);
    }
    network_output(network, add_cast(network, NULL, ASSAY_FLOAT32, stored));
    return add_cast(network, NULL, dtype, wide);
}

static struct value *ranges(struct network *network) {
    assay_dtype dtype = ONE_OF(&network->random, ASSAY_FLOAT32, ASSAY_INT32, ASSAY_INT64);
    double delta = ONE_OF(&network->random, -3, 1, 2) * (dtype_is_float(dtype) ? 0.1 : 1),
           ends[] = {-77, 70000 * delta};
    struct value *start = network_constant(network, dtype, SCALAR, &ends[0]);
    /* A limit that is an input keeps the range from being folded with the model. */
    struct value *limit = network_input(network, dtype, SCALAR);
    union cell cell = cell_from_real(dtype, ends[1]);
    cells_store(dtype, &cell, 1, input_data(network, limit));
    return NODE(network, NULL, &op_range, NULL, start, limit, network_constant(network, dtype, SCALAR, &delta));
}

/* ---- Random expressions ---- */

enum { MOST_NODES = 16 };

struct expression {
    struct network *network;
    assay_shape shape;
    bool is_awkward;
    struct value *values[1 + MOST_NODES];
    size_t count;
};

static struct value *fresh_operand(struct expression *expression, assay_dtype dtype, assay_shape shape) {
    return expression->is_awkward ? awkward_input(expression->network, dtype, shape)
                                  : network_input(expression->network, dtype, shape);
}

/* An earlier value, a scalar, or an input that may broadcast. */
static struct value *random_partner(struct expression *expression, assay_dtype dtype) {
    struct network *network = expression->network;
    struct value *earlier = expression->values[random_bits(&network->random) % expression->count];
    if (earlier->type.dtype == dtype && random_one_in(&network->random, 2))
        return earlier;
    if (random_one_in(&network->random, 2) || network->builder.graph->inputs.count == MAX_NETWORK_INPUTS)
        return network_constant(network, dtype, SCALAR, &(double){ONE_OF(&network->random, 2, 2, 3, -5)});
    return fresh_operand(expression, dtype, random_narrowing(network, expression->shape));
}

static struct value *random_node(struct expression *expression, struct value *x) {
    struct network *network = expression->network;
    struct random *random = &network->random;
    assay_dtype dtype = x->type.dtype;
    if (dtype == ASSAY_BOOL && random_one_in(random, 2)) {
        struct value *if_true = random_partner(expression, ASSAY_FLOAT32);
        return NODE(network, NULL, &op_select, NULL, x, if_true, random_partner(expression, ASSAY_FLOAT32));
    }
    if (random_one_in(random, dtype == ASSAY_FLOAT32 ? 12 : 4))
        return add_cast(network, NULL, DTYPES[random_one_in(random, 2) ? 0 : random_bits(random) % COUNT_OF(DTYPES)],
                        x);
    enum unary_kind unary = random_int(random, UNARY_CLIP, UNARY_KIND_COUNT - 1);
    if (has_unary(dtype, unary) && random_one_in(random, 2))
        return random_unary(network, unary, x);
    enum binary_kind binary;
    do
        binary = random_int(random, 0, random_one_in(random, 2) ? BINARY_DIV : BINARY_KIND_COUNT - 1);
    while (!has_binary(dtype, binary));
    struct value *other = random_partner(expression, dtype);
    return random_one_in(random, 2) ? add_binary(network, NULL, binary, x, other)
                                    : add_binary(network, NULL, binary, other, x);
}

static struct value *random_expression(struct network *network, assay_shape shape, int32_t nodes) {
    struct expression expression = {network, shape, random_one_in(&network->random, 2), .count = 1};
    struct value *x = expression.values[0] = fresh_operand(&expression, ASSAY_FLOAT32, shape);
    while (nodes-- > 0) {
        x = random_node(&expression, x);
        expression.values[expression.count++] = x;
    }
    return x;
}

static struct value *interpreted_chains(struct network *network) {
    assay_shape shape = random_shape(network, random_int(&network->random, 0, 5), 1500);
    return random_expression(network, shape, random_int(&network->random, 2, MOST_NODES));
}

/* Each costs a compilation or two. */
static struct value *printed_chains(struct network *network) {
    return random_expression(network, SHAPE(3, 41, 37), 6);
}

/* ---- What is fused, and that it is still watched ---- */

static struct network masked_network(void) {
    struct network network = network_start(1, NULL), *net = &network;
    struct value *x = network_input(net, ASSAY_FLOAT32, SHAPE(70, 70)), *scale = network_weights(net, SHAPE(70), 9);
    struct value *levels = add_unary(net, "floor", UNARY_FLOOR, add_binary(net, "scale", BINARY_MUL, x, scale));
    struct value *mask = add_binary(net, "less", BINARY_LESS, levels, FLOATS(net, 1));
    struct value *y = add_binary(net, "gain", BINARY_MUL, add_unary(net, "exp", UNARY_EXP, x), FLOATS(net, 3));
    y = NODE(net, "leak", &op_unary, (&(struct unary_attrs){UNARY_LEAKY_RELU, 0.1f, 0}),
             add_binary(net, "shift", BINARY_SUB, y, levels));
    network_finish(net, NODE(net, "select", &op_select, NULL, mask, x, y));
    return network;
}

static void a_rounded_value_ends_the_chain_before_a_jump(void **state) {
    (void)state;
    const struct backend *backend = device_backends()[0];
    struct network network = masked_network();
    assay_session *session = open_session(&network, backend, (assay_session_options){0});
    assert_string_equal(planned_nodes(session).text, "scale | floor less exp gain shift leak select");
    assert_verifies(session, 0);
    assay_session_close(session);
    network_close(&network);
}

/* The gate is a tensor of its own too, whose rounding the fused GELU does not share. */
static void an_activation_stays_apart_from_a_reader_of_its_parts(void **state) {
    (void)state;
    const struct backend *backend = device_backends()[0];
    struct network network = network_start(1, NULL), *net = &network;
    struct value *x = awkward_input(net, ASSAY_FLOAT32, SHAPE(999));
    struct value *erf = add_unary(net, "erf", UNARY_ERF, add_binary(net, "div", BINARY_DIV, x, FLOATS(net, M_SQRT2)));
    struct value *gate = add_binary(net, "gate", BINARY_ADD, erf, FLOATS(net, 1));
    struct value *gelu =
        add_binary(net, "half", BINARY_MUL, add_binary(net, "mul", BINARY_MUL, gate, x), FLOATS(net, 0.5));
    network_output(net, gate);
    network_finish(net, NODE(net, "select", &op_select, NULL, network_input(net, ASSAY_BOOL, SHAPE(999)), gate, gelu));
    assay_session *session = open_session(net, backend, (assay_session_options){0});
    assert_string_equal(planned_nodes(session).text, "div erf gate | div erf gate mul half | select");
    assert_verifies(session, 0);
    assay_session_close(session);
    network_close(net);
}

static void (*tamper)(struct link *link);

static bool lower_tampered(struct lowering *lowering) {
    const struct node *node = lowering->node;
    if (node->op != &op_chain)
        return device_backends()[0]->lower(lowering);
    struct chain_attrs chain = *(const struct chain_attrs *)node->attrs;
    for (int32_t i = 0; i < chain.count; i++)
        tamper(&chain.links[i]);
    return lower_with_attrs(lowering, device_backends()[0], &chain);
}

static void perturb_slope(struct link *link) {
    link->alpha *= 1 + 1e-5f;
}

static void include_equality(struct link *link) {
    if (link->form == LINK_BINARY && link->kind == BINARY_LESS)
        link->kind = BINARY_LESS_EQUAL;
}

static void compute_in_float16(struct link *link) {
    if (link->form == LINK_UNARY && link->kind == UNARY_EXP)
        link->dtype = ASSAY_FLOAT16;
}

static void a_fault_in_one_link_is_caught(void **state) {
    (void)state;
    void (*const FAULTS[])(struct link *) = {perturb_slope, include_equality, compute_in_float16};
    struct backend faulty = *device_backends()[0];
    faulty.lower = lower_tampered;
    for (size_t i = 0; i < COUNT_OF(FAULTS); i++) {
        tamper = FAULTS[i];
        struct network network = masked_network();
        assert_string_equal(blamed_on(&network, &faulty).text, "floor less exp gain shift leak select");
        network_close(&network);
    }
}

static void assert_family_verifies(struct value *(*build)(struct network *), size_t cases,
                                   const struct backend *backend) {
    for (size_t seed = 0; seed < cases; seed++) {
        struct network network = network_start(seed, NULL);
        network_finish(&network, build(&network));
        assay_session *session = open_session(&network, backend, (assay_session_options){0});
        assert_verifies(session, 0);
        assay_session_close(session);
        network_close(&network);
    }
}

/* As for a tensor too large for the device's indices. */
static void chains_run_on_the_reference(void **state) {
    (void)state;
    struct backend without_kernels = *cpu_backend();
    without_kernels.plan_passes = (const struct pass *const[]){&pass_fuse_chains, NULL};
    without_kernels.lower = NULL;
    assert_family_verifies(interpreted_chains, 200 * test_effort(), &without_kernels);
}

static void refining_spoils_no_quotient_or_root(void **state) {
    (void)state;
    static struct watched_device sloppy;
    watched_device_start(&sloppy);
    sloppy.device.limits.divides_exactly = false;
    assert_family_verifies(every_function, 1, &sloppy.backend);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DEVICE_FAMILY(every_function, .cases = COUNT_OF(DTYPES), .kernels = "log1p not less_equal cast select"),
        DEVICE_FAMILY(every_short_float, .cases = 2, .kernels = "cast"),
        DEVICE_FAMILY(ranges, .cases = 6, .kernels = "range"),
        DEVICE_FAMILY(interpreted_chains, .cases = 200, .kernels = "chain"),
        DEVICE_FAMILY(printed_chains, .cases = 3, .kernels = "chain"),
        cmocka_unit_test(a_rounded_value_ends_the_chain_before_a_jump),
        cmocka_unit_test(an_activation_stays_apart_from_a_reader_of_its_parts),
        cmocka_unit_test(a_fault_in_one_link_is_caught),
        cmocka_unit_test(chains_run_on_the_reference),
        cmocka_unit_test(refining_spoils_no_quotient_or_root),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
