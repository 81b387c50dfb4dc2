/* Fused attention: its bound is tight enough to catch a wrong kernel, and its edges agree with the nodes it replaces.
 */
#include "ops/attention.h"
#include "support/faults.h"
#include "support/layers.h"
#include "support/sessions.h"

#include <float.h>
#include <math.h>

struct sizes {
    int64_t queries, keys, depth, width;
};

enum { MOST_KEYS = 300 };

/* Every third key is hidden by adding `hidden` to its score. */
static struct network attention_network(struct sizes sizes, double hidden, enum fill fill) {
    struct network network = network_start(1, NULL);
    network.input_fill = fill;
    double mask[MOST_KEYS];
    for (int key = 0; key < MOST_KEYS; key++)
        mask[key] = key % 3 == 1 ? hidden : 0;
    struct value *query = heads_input(&network, sizes.queries, sizes.depth),
                 *key = heads_input(&network, sizes.keys, sizes.depth);
    struct value *value = heads_input(&network, sizes.keys, sizes.width);
    struct value *x = NODE(&network, NULL, &op_matmul, &(struct matmul_attrs){.transpose_weights = true}, query, key);
    x = NODE(&network, NULL, &op_binary, &(struct binary_attrs){.kind = BINARY_MUL}, x, FLOATS(&network, 0.7));
    x = NODE(&network, NULL, &op_binary, &(struct binary_attrs){.kind = BINARY_ADD}, x,
             network_vector(&network, ASSAY_FLOAT32, mask, (size_t)sizes.keys));
    x = NODE(&network, NULL, &op_softmax, &(struct softmax_attrs){.axis = -1}, x);
    network_finish(&network, NODE(&network, "mixed", &op_matmul, NULL, x, value));
    return network;
}

static void edge_shapes_pass(void **state) {
    (void)state;
    static const struct sizes SIZES[] = {{1, 1, 1, 1},   {1, 37, 67, 75}, {3, 16, 64, 64},       {4, 17, 5, 3},
                                         {55, 9, 8, 17}, {7, 20, 260, 4}, {19, MOST_KEYS, 3, 33}};
    struct backend unlowered = *cpu_backend();
    unlowered.lower = NULL;
    for (size_t i = 0; i < COUNT_OF(SIZES); i++)
        for (int fill = 0; fill < FILL_COUNT; fill++) {
            struct network network = attention_network(SIZES[i], -INFINITY, (enum fill)fill);
            for (const struct backend *const *backend = cpu_backends(); *backend; backend++)
                assert_string_equal(blamed_on(&network, *backend).text, "");
            assert_string_equal(blamed_on(&network, &unlowered).text, "");
            network_close(&network);
        }
}

static void misscale(struct attention_attrs *attrs) {
    attrs->scale *= 1.001F;
}

static void drop_last_key(struct attention_attrs *attrs) {
    attrs->keys--;
}

static void drop_last_product(struct attention_attrs *attrs) {
    attrs->depth--;
}

static void share_values(struct attention_attrs *attrs) {
    attrs->layouts[ATTENTION_VALUE].strides[ATTENTION_LOOPS - 2] = 0;
}

static void (*tamper)(struct attention_attrs *attrs);

static bool lower_tampered(struct lowering *lowering) {
    assert_ptr_equal(lowering->node->op, &op_attention);
    struct attention_attrs attrs = *(const struct attention_attrs *)lowering->node->attrs;
    tamper(&attrs);
    return lower_with_attrs(lowering, cpu_backend(), &attrs);
}

static void faults_are_caught_under_any_mask(void **state) {
    (void)state;
    static void (*const TAMPERS[])(struct attention_attrs *) = {misscale, drop_last_key, drop_last_product,
                                                                share_values};
    static const double HIDDEN[] = {0, -1e4, -FLT_MAX, -INFINITY};
    struct backend faulty = *cpu_backend();
    faulty.lower = lower_tampered;
    for (size_t i = 0; i < COUNT_OF(HIDDEN); i++) {
        struct network network = attention_network((struct sizes){8, 129, 64, 64}, HIDDEN[i], FILL_SIGNED);
        assert_string_equal(blamed_on(&network, cpu_backend()).text, "");
        for (size_t j = 0; j < COUNT_OF(TAMPERS); j++) {
            tamper = TAMPERS[j];
            assert_string_not_equal(blamed_on(&network, &faulty).text, "");
        }
        network_close(&network);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(edge_shapes_pass),
        cmocka_unit_test(faults_are_caught_under_any_mask),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
