/* The device's kernels for training, where the families of test_kernels_gradients.c do not reach. */
#include "ops/gradients.h"
#include "ops/indexing.h"
#include "ops/random.h"
#include "support/devices.h"
#include "support/random_cases.h"
#include "support/sessions.h"

#include <string.h>

struct filter_case {
    int32_t groups, inputs, outputs, size, batch, extent;
};

static struct value *build_filter_gradient(struct network *network, struct filter_case layer) {
    struct conv_attrs attrs = {square_window(layer.size, 1), .groups = layer.groups, .layout = CHANNELS_LAST};
    int64_t groups = layer.groups;
    struct value *x = float_input(network, SHAPE(layer.batch, layer.extent, layer.extent, groups * layer.inputs));
    struct value *incoming =
        float_input(network, SHAPE(layer.batch, layer.extent, layer.extent, groups * layer.outputs));
    return NODE(network, "filter", &op_filter_gradient, &attrs, x, incoming);
}

/* Around the sides of both tiles, and with sums of one stretch, of one block and of many. */
static struct value *filter_tiles(struct network *network) {
    struct random *random = &network->random;
    struct filter_case layer = {.groups = ONE_OF(random, 1, 1, 2), .size = ONE_OF(random, 1, 1, 3)};
    layer.inputs = layer.size == 1 ? ONE_OF(random, 31, 32, 33, 64, 65, 129) : ONE_OF(random, 1, 4, 8);
    layer.outputs = ONE_OF(random, 9, 32, 33, 64, 65, 70);
    layer.batch = random_int(random, 1, 3);
    layer.extent = ONE_OF(random, 1, 4, 8, 13);
    network->input_fill = ONE_OF(random, FILL_SIGNED, FILL_SIGNED, FILL_POSITIVE, FILL_ONES);
    return build_filter_gradient(network, layer);
}

static struct value *narrow_groups(struct network *network) {
    struct random *random = &network->random;
    struct filter_case layer = {.groups = ONE_OF(random, 2, 5, 33), .size = ONE_OF(random, 1, 3), .batch = 2};
    layer.inputs = ONE_OF(random, 1, 1, 2);
    layer.outputs = ONE_OF(random, 1, 1, 2, 4);
    layer.extent = ONE_OF(random, 3, 11, 23);
    return build_filter_gradient(network, layer);
}

static struct value *add_scatter(struct network *network, struct scatter_attrs attrs, assay_shape x,
                                 struct value *indices, assay_shape updates) {
    attrs.reduction = ONE_OF(&network->random, SCATTER_ADD, SCATTER_ADD, SCATTER_REPLACE);
    assay_dtype dtype =
        attrs.reduction == SCATTER_ADD ? ASSAY_FLOAT32 : ONE_OF(&network->random, ASSAY_FLOAT32, ASSAY_INT64);
    struct value *old = network_input(network, dtype, x);
    return NODE(network, "scatter", &op_scatter, &attrs, old, indices, network_input(network, dtype, updates));
}

/* Counts around those at which the sort takes another pass. */
static struct value *scattered_rows(struct network *network) {
    struct random *random = &network->random;
    int32_t count = ONE_OF(random, 1, 2, 16, 17, 255, 257, 4099), rows = ONE_OF(random, 1, 3, 17);
    int32_t width = ONE_OF(random, 1, 5), length = ONE_OF(random, 1, 1, 2);
    return add_scatter(network, (struct scatter_attrs){.by_tuples = true},
                       length == 1 ? SHAPE(rows, width) : SHAPE(rows + 2, rows, width),
                       random_index_input(network, SHAPE(count, length), &(int64_t){rows}, 1), SHAPE(count, width));
}

static struct value *scattered_elements(struct network *network) {
    struct random *random = &network->random;
    int rank = random_int(random, 1, 4), axis = random_int(random, 0, rank - 1);
    assay_shape x = {rank, {0}}, updates = x;
    for (int i = 0; i < rank; i++) {
        x.dims[i] = random_int(random, 1, 6);
        updates.dims[i] = random_int(random, 1, i == axis ? 20 : (int32_t)x.dims[i]);
    }
    struct scatter_attrs attrs = {.axis = random_one_in(random, 2) ? axis : axis - rank};
    return add_scatter(network, attrs, x, random_index_input(network, updates, &x.dims[axis], 1), updates);
}

/* Their bound is zero, so they pass only with the reference's bits. */
static struct value *uniform_numbers(struct network *network) {
    struct random *random = &network->random;
    struct random_attrs attrs = {RANDOM_UNIFORM, ASSAY_FLOAT32, (int32_t)random_bits(random),
                                 random_int(random, -3, 9)};
    bool is_long = random_one_in(random, 2);
    struct value *step = network_input(network, is_long ? ASSAY_INT64 : ASSAY_INT32, SCALAR);
    if (is_long)
        *(int64_t *)network->inputs[0].data = (int64_t)(random_bits(random) << 20);
    else
        *(int32_t *)network->inputs[0].data = random_int(random, -5, 5);
    return NODE(network, "random", &op_random, &attrs, INTEGERS(network, 3, random_extent(network, 200)), step);
}

static void an_index_out_of_range_is_refused(void **state) {
    (void)state;
    const struct backend *backend = device_backends()[0];
    struct network network = network_start(0, NULL);
    struct value *indices = network_input(&network, ASSAY_INT64, SHAPE(1, 2));
    memcpy(network.inputs[0].data, (int64_t[]){4, 3}, 2 * sizeof(int64_t));
    network_finish(&network, add_scatter(&network, (struct scatter_attrs){.by_tuples = true}, SHAPE(5, 3, 2), indices,
                                         SHAPE(1, 2)));
    assay_session *session = open_session(&network, backend, (assay_session_options){0});
    assert_int_equal(assay_session_run(session, &test_error), ASSAY_BAD_INPUT);
    ASSERT_CONTAINS(test_error.message, "index 3 is out of range");
    assay_session_close(session);
    network_close(&network);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DEVICE_FAMILY(filter_tiles, .cases = 24, .kernels = "filter_gradient"),
        DEVICE_FAMILY(narrow_groups, .cases = 12, .kernels = "filter_gradient_depthwise"),
        DEVICE_FAMILY(scattered_rows, .cases = 24, .kernels = "scatter_add scatter"),
        DEVICE_FAMILY(scattered_elements, .cases = 20, .kernels = "scatter_add scatter"),
        DEVICE_FAMILY(uniform_numbers, .cases = 10, .kernels = "random_uniform"),
        cmocka_unit_test(an_index_out_of_range_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
