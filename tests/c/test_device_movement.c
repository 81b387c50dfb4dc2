/* What test_kernels_movement.c does not reach on a device: the edges of tiles, any padding, and every kind of gather.
 */
#include "backends/gpu/axes.h"
#include "base/arithmetic.h"
#include "ops/indexing.h"
#include "support/devices.h"
#include "support/random_cases.h"
#include "support/sessions.h"

static struct value *random_tensor(struct network *network, assay_shape shape) {
    return network_input(network, ONE_OF(&network->random, ASSAY_UINT8, ASSAY_INT64), shape);
}

static struct value *tiles(struct network *network) {
    struct random *random = &network->random;
    int64_t narrow = ONE_OF(random, 2, 3, 4, 5, 9, 16, 17, 31, 32, 33, 65);
    int64_t wide = ONE_OF(random, 31, 32, 33, 63, 129, 256, 257), between = ONE_OF(random, 1, 3);
    assay_shape shape = random_one_in(random, 2) ? SHAPE(2, narrow, between, wide) : SHAPE(2, wide, between, narrow);
    return NODE(network, NULL, &op_transpose, (&(struct transpose_attrs){{4, {0, 3, 2, 1}}}),
                random_tensor(network, shape));
}

/* They crop, even to nothing, and go round several times. */
static struct value *wild_pads(struct network *network) {
    struct random *random = &network->random;
    struct value *x = random_tensor(network, random_shape(network, random_int(random, 1, 4), 200));
    int rank = x->type.shape.rank;
    struct pad_attrs attrs = {random_int(random, PAD_CONSTANT, PAD_WRAP)};
    int64_t amounts[2 * ASSAY_MAX_RANK] = {0};
    for (int i = 0; i < rank; i++) {
        if (random_one_in(random, 2))
            continue;
        int64_t spare = x->type.shape.dims[i] - (attrs.mode != PAD_CONSTANT);
        amounts[i] = random_int(random, -min_int(spare, 4), 7);
        amounts[rank + i] = random_int(random, -min_int(spare + min_int(amounts[i], 0), 4), 7);
    }
    struct value *value = random_one_in(random, 2) ? network_input(network, x->type.dtype, SCALAR) : NULL;
    return NODE(network, NULL, &op_pad, &attrs, x, builder_integers(&network->builder, amounts, 2 * (size_t)rank),
                value);
}

static struct value *gathered_elements(struct network *network) {
    struct random *random = &network->random;
    assay_shape shape = random_shape(network, random_int(random, 1, 4), 2000);
    struct value *x = random_tensor(network, shape);
    int axis = random_int(random, 0, shape.rank - 1);
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = random_int(random, 1, shape.dims[i] + (i == axis ? 3 : 0));
    return NODE(network, NULL, &op_gather_elements, &(struct axis_attrs){axis}, x,
                random_index_input(network, shape, &x->type.shape.dims[axis], 1));
}

static struct value *gathered_tuples(struct network *network) {
    struct random *random = &network->random;
    assay_shape shape = random_shape(network, random_int(random, 1, 4), 2000);
    struct value *x = random_tensor(network, shape);
    struct gather_nd_attrs attrs = {random_int(random, 0, shape.rank - 1)};
    int64_t length = random_int(random, 1, shape.rank - attrs.batch_axes);
    shape.rank = attrs.batch_axes;
    shape.dims[shape.rank++] = random_int(random, 1, 5);
    shape.dims[shape.rank++] = length;
    return NODE(network, NULL, &op_gather_nd, &attrs, x,
                random_index_input(network, shape, &x->type.shape.dims[attrs.batch_axes], (size_t)length));
}

static assay_error refusal(const struct backend *backend, const struct op *op, const int64_t indices[2]) {
    struct network network = network_start(1, NULL);
    struct value *x = network_input(&network, ASSAY_UINT8, SHAPE(5, 3));
    network_finish(&network, NODE(&network, "pick", op, NULL, x, network_input(&network, ASSAY_INT64, SHAPE(1, 2))));
    memcpy(network.inputs[1].data, indices, 2 * sizeof *indices);
    assay_session *session = open_session(&network, backend, (assay_session_options){0});
    assay_error error = {0};
    assert_int_equal(assay_session_run(session, &error), ASSAY_BAD_INPUT);
    assay_session_close(session);
    network_close(&network);
    return error;
}

static void a_bad_index_is_refused_as_on_the_cpu(void **state) {
    (void)state;
    const struct {
        const struct op *op;
        int64_t indices[2];
    } cases[] = {{&op_gather, {0, 5}},
                 {&op_gather, {(int64_t)1 << 32, 0}},
                 {&op_gather_elements, {-6, 0}},
                 {&op_gather_nd, {4, 3}},
                 {&op_gather_nd, {5, 0}}};
    const struct backend *device = device_backends()[0];
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(refusal(device, cases[i].op, cases[i].indices).message,
                            refusal(cpu_backend(), cases[i].op, cases[i].indices).message);
}

/* Where a quotient is about to go up, at the top of the range, the multiplier's excess counts for most. */
static void a_multiplication_divides_every_index(void **state) {
    (void)state;
    struct random random = {0};
    for (int trial = 0; trial < 100000; trial++) {
        int64_t power = (int64_t)1 << random_int(&random, 1, 31);
        int64_t value =
            min_int(trial % 2 ? power + random_int(&random, -1, 1) : random_int(&random, 1, power - 1), INT32_MAX);
        struct divisor divisor = divisor_of((size_t)value);
        int64_t multiple = INT32_MAX / value * value, indices[] = {value - 1, value, multiple - 1, multiple, INT32_MAX};
        for (size_t i = 0; i < COUNT_OF(indices); i++)
            assert_int_equal((uint64_t)indices[i] * divisor.multiplier >> divisor.shift, indices[i] / value);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DEVICE_FAMILY(tiles, .cases = 60, .kernels = "transpose"),
        DEVICE_FAMILY(wild_pads, .cases = 150, .kernels = "pad"),
        DEVICE_FAMILY(gathered_elements, .cases = 50, .kernels = "gather_elements"),
        DEVICE_FAMILY(gathered_tuples, .cases = 50, .kernels = "gather_nd"),
        cmocka_unit_test(a_bad_index_is_refused_as_on_the_cpu),
        cmocka_unit_test(a_multiplication_divides_every_index),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
