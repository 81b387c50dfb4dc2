/* Each pass does what it says and no more. A plan is written as the file's nodes, with " | " between steps. */
#include "ops/packing.h"
#include "passes/passes.h"
#include "support/layers.h"
#include "support/sessions.h"

static const struct conv_layer SMALL_CONV = {.outputs = 4, .size = 3, .has_bias = true};

/* The reference back end with one pass, which may be NULL. */
struct bench {
    const struct pass *passes[2];
    struct backend backend;
    assay_session *session;
};

static const struct graph *rewrite(struct bench *bench, const struct network *network, const struct pass *pass) {
    *bench = (struct bench){.passes = {pass}, .backend = reference_backend};
    bench->backend.model_passes = bench->passes;
    bench->session = open_session(network, &bench->backend, (assay_session_options){0});
    return bench->session->executor.program->main->graph;
}

/* Finishes the network, checks the plan that the pass leaves of it, verifies that, and closes the network. */
static void assert_plan(struct network *network, struct value *output, const struct pass *pass, const char *plan) {
    network_finish(network, output);
    struct bench bench;
    rewrite(&bench, network, pass);
    assert_string_equal(planned_nodes(bench.session).text, plan);
    assert_verifies(bench.session, 0);
    assay_session_close(bench.session);
    network_close(network);
}

static struct value *start_with_picture(struct network *network) {
    *network = network_start(1, NULL);
    return network_input(network, ASSAY_FLOAT32, SHAPE(1, 4, 5, 6));
}

static void constants_are_folded_and_dead_code_is_dropped(void **state) {
    (void)state;
    struct network network = network_start(1, NULL);
    struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(2));
    struct value *sum = add_binary(&network, "sum", BINARY_ADD, FLOATS(&network, 1, 7), FLOATS(&network, 8, 9));
    add_relu(&network, "dead", add_relu(&network, "feeds_the_dead", x));
    network_finish(&network, add_binary(&network, "use", BINARY_MUL, x, add_unary(&network, "root", UNARY_SQRT, sum)));
    struct bench bench;
    const struct graph *graph = rewrite(&bench, &network, NULL);
    assert_int_equal(graph->nodes.count, 1);
    const struct value *folded = graph->nodes.items[0]->inputs[1];
    assert_true(constant_real(folded, 0) == 3 && constant_real(folded, 1) == 4);
    assert_string_equal(planned_nodes(bench.session).text, "sum root use");
    assert_verifies(bench.session, 2);
    assay_session_close(bench.session);
    network_close(&network);
}

static void the_bits_of_misaligned_floats_are_folded_into_aligned_integers(void **state) {
    (void)state;
    static const _Alignas(float) uint8_t FILE_BYTES[] = {0, 0, 0, 0x80, 0x3f};
    struct arena arena = {.allocator = &system_allocator};
    struct builder builder = builder_start(&arena, &test_error);
    struct value *one = builder_constant(&builder, &(struct type){.dtype = ASSAY_FLOAT32}, FILE_BYTES + 1);
    struct value *bits = value_fold(&builder, BUILD(&builder, &op_bit_cast, &(struct cast_attrs){ASSAY_INT32}, one));
    assert_int_equal((uintptr_t)bits->data % sizeof(int32_t), 0);
    assert_int_equal(constant_integer(bits, 0), 0x3f800000);
    arena_release(&arena);
}

static void common_subexpressions_are_computed_once(void **state) {
    (void)state;
    struct network network;
    struct value *x = start_with_picture(&network), *terms[5];
    terms[0] = add_binary(&network, "twice", BINARY_MUL, x, FLOATS(&network, 2));
    terms[1] = add_binary(&network, "twice_again", BINARY_MUL, x, FLOATS(&network, 2));
    terms[2] = add_binary(&network, "thrice", BINARY_MUL, x, FLOATS(&network, 3));
    terms[3] = add_binary(&network, "plus_two", BINARY_ADD, x, FLOATS(&network, 2));
    terms[0] = add_relu(&network, "relu", terms[0]);
    terms[4] = add_relu(&network, "relu_again", terms[1]);
    assert_plan(&network, network_apply(&network, "all", &op_concat, NULL, terms, COUNT_OF(terms)),
                &pass_common_subexpressions, "twice twice_again | thrice | plus_two | relu relu_again | all");
}

static void what_changes_nothing_is_dropped(void **state) {
    (void)state;
    struct network network;
    struct value *x = add_relu(&network, "relu", start_with_picture(&network));
    x = NODE(&network, "identity", &op_identity, NULL, x);
    x = NODE(&network, "cast", &op_cast, &(struct cast_attrs){ASSAY_FLOAT32}, x);
    x = NODE(&network, "same_shape", &op_reshape, NULL, x, INTEGERS(&network, 1, 4, 5, -1));
    x = NODE(&network, "new_shape", &op_reshape, NULL, x, INTEGERS(&network, 1, 4, 6, -1));
    assert_plan(&network, x, &pass_simplify, "relu identity cast same_shape | new_shape");
}

static void only_zero_padding_moves_into_a_convolution(void **state) {
    (void)state;
    static const struct {
        enum pad_mode mode;
        double value;
        int64_t top;
        const char *plan;
    } CASES[] = {
        {PAD_CONSTANT, 0, 2, "pad conv"},
        {PAD_CONSTANT, 1, 2, "pad | conv"},
        {PAD_CONSTANT, 0, -1, "pad | conv"},
        {PAD_EDGE, 0, 2, "pad | conv"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        struct network network;
        struct value *x = start_with_picture(&network);
        x = NODE(&network, "pad", &op_pad, &(struct pad_attrs){CASES[i].mode}, x,
                 INTEGERS(&network, 0, 0, CASES[i].top, 1, 0, 0, 0, 3), FLOATS(&network, CASES[i].value));
        assert_plan(&network, add_conv(&network, "conv", x, SMALL_CONV), &pass_simplify, CASES[i].plan);
    }
}

static void batch_norm_is_folded_into_weights_and_bias(void **state) {
    (void)state;
    struct network network = network_start(1, NULL);
    struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(1, 2, 1, 1));
    struct value *filter = network_constant(&network, ASSAY_FLOAT32, SHAPE(2, 2, 1, 1), (double[]){1, 2, 3, 4});
    struct conv_attrs conv = {.window = UNIT_WINDOW, .groups = 1};
    x = NODE(&network, "conv", &op_conv, &conv, x, filter, FLOATS(&network, 10, 20));
    /* The scales become 6 / sqrt(3 + 1) = 3 and 2 / sqrt(15 + 1) = 1/2. */
    struct batch_norm_attrs norm = {.epsilon = 1, .axis = 1};
    network_finish(&network, NODE(&network, "norm", &op_batch_norm, &norm, x, FLOATS(&network, 6, 2),
                                  FLOATS(&network, 1, -1), FLOATS(&network, 4, 8), FLOATS(&network, 3, 15)));
    struct bench bench;
    const struct graph *graph = rewrite(&bench, &network, &pass_fold_affine);
    assert_int_equal(graph->nodes.count, 1);
    struct value *const *inputs = graph->nodes.items[0]->inputs;
    assert_memory_equal(inputs[LINEAR_WEIGHTS]->data, ((float[]){3, 6, 1.5f, 2}), sizeof(float[4]));
    assert_memory_equal(inputs[LINEAR_BIAS]->data, ((float[]){(10 - 4) * 3 + 1, (20 - 8) * 0.5f - 1}),
                        sizeof(float[2]));
    assert_true(constant_real(filter, 3) == 4);
    assay_session_close(bench.session);
    network_close(&network);
}

static void only_what_varies_by_channel_is_folded(void **state) {
    (void)state;
    struct network network;
    struct value *x = add_conv(&network, "conv", start_with_picture(&network), SMALL_CONV);
    x = add_binary(&network, "scale", BINARY_MUL, network_weights(&network, SHAPE(4, 1, 1), 1), x);
    x = add_binary(&network, "subtract", BINARY_SUB, FLOATS(&network, 3), x);
    x = add_binary(&network, "divide", BINARY_DIV, x, FLOATS(&network, 7));
    x = add_binary(&network, "by_column", BINARY_MUL, x, network_weights(&network, SHAPE(6), 1));
    assert_plan(&network, x, &pass_fold_affine, "conv scale subtract divide | by_column");

    x = add_conv(&network, "conv", start_with_picture(&network), SMALL_CONV);
    assert_plan(&network, add_binary(&network, "invert", BINARY_DIV, FLOATS(&network, 7), x), &pass_fold_affine,
                "conv | invert");

    x = add_conv(&network, "conv", start_with_picture(&network), SMALL_CONV);
    network_output(&network, x);
    assert_plan(&network, add_batch_norm(&network, "norm", x), &pass_fold_affine, "conv | norm");
}

static void spelt_out_activations_are_recognised(void **state) {
    (void)state;
    struct network network;
    struct value *x = start_with_picture(&network);
    x = add_binary(&network, "silu", BINARY_MUL, add_unary(&network, "sigmoid", UNARY_SIGMOID, x), x);
    struct value *gate = add_binary(&network, "add", BINARY_ADD, x, FLOATS(&network, 3));
    gate = NODE(&network, "clip", &op_unary, (&(struct unary_attrs){UNARY_CLIP, 0, 6}), gate);
    struct value *y = add_binary(&network, "mul", BINARY_MUL, x, gate);
    y = add_binary(&network, "div", BINARY_DIV, y, FLOATS(&network, 6));
    y = add_binary(&network, "gated", BINARY_MUL, add_unary(&network, "other", UNARY_SIGMOID, x), y);
    assert_plan(&network, y, &pass_recognize_activations, "sigmoid silu | add clip mul div | other | gated");
}

static void residuals_and_activations_are_fused(void **state) {
    (void)state;
    struct network network;
    struct value *x = start_with_picture(&network);
    struct value *early = add_conv(&network, "early", x, SMALL_CONV), *late = add_conv(&network, "late", x, SMALL_CONV);
    x = add_relu(&network, "relu", add_binary(&network, "add", BINARY_ADD, late, early));
    assert_plan(&network, add_unary(&network, "tanh", UNARY_TANH, x), &pass_fuse_epilogue,
                "early | late add relu | tanh");

    /* A residual cannot go before the activation, nor can it broadcast. */
    x = start_with_picture(&network);
    x = add_binary(&network, "add", BINARY_ADD, x, add_relu(&network, "relu", add_conv(&network, "a", x, SMALL_CONV)));
    struct value *mean = add_global_pool(&network, "mean", x);
    x = add_binary(&network, "spread", BINARY_ADD, mean, add_conv(&network, "b", x, SMALL_CONV));
    assert_plan(&network, x, &pass_fuse_epilogue, "a relu | add | mean | b | spread");

    x = add_conv(&network, "used_twice", start_with_picture(&network), SMALL_CONV);
    assert_plan(&network, add_binary(&network, "add", BINARY_ADD, x, add_relu(&network, "relu", x)),
                &pass_fuse_epilogue, "used_twice | relu | add");
}

static void no_transposes_are_left_inside_a_convolutional_network(void **state) {
    (void)state;
    struct network network;
    struct value *x =
        add_batch_norm(&network, "norm", add_conv(&network, "a", start_with_picture(&network), SMALL_CONV));
    struct value *gate = add_unary(&network, "gate", UNARY_SIGMOID, add_global_pool(&network, "mean", x));
    struct value *y = add_binary(&network, "excite", BINARY_MUL, x, gate);
    y = add_binary(&network, "prelu", BINARY_PRELU, y, network_weights(&network, SHAPE(4, 1, 1), 1));
    y = NODE(&network, "concat", &op_concat, &(struct axis_attrs){1}, x, y);
    y = NODE(&network, "slice", &op_slice, NULL, y, INTEGERS(&network, 1), INTEGERS(&network, 7),
             INTEGERS(&network, 1));
    y = NODE(&network, "pad", &op_pad, NULL, y, INTEGERS(&network, 0, 1, 2, 0, 0, 0, 0, 1));
    y = NODE(&network, "resize", &op_resize, NULL, y, NULL, FLOATS(&network, 1, 1, 2, 1));
    y = add_conv(&network, "b", add_pool(&network, "pool", POOL_MAX, y, square_window(2, 2)), SMALL_CONV);
    assert_plan(&network, y, &pass_channels_last,
                "(layout) | a | norm | mean | gate | excite | prelu | concat | slice | pad | resize | pool | b | "
                "(layout)");
}

static void the_files_own_transposes_absorb_the_change_of_layout(void **state) {
    (void)state;
    static const struct transpose_attrs ROTATE = {{4, {0, 3, 1, 2}}}, SWAP = {{4, {0, 1, 3, 2}}};
    struct network network;
    struct value *x = add_conv(&network, "conv", start_with_picture(&network), SMALL_CONV);
    network_output(&network, NODE(&network, "rotate", &op_transpose, &ROTATE, x));
    assert_plan(&network, NODE(&network, "swap", &op_transpose, &SWAP, x), &pass_channels_last,
                "(layout) | conv | rotate | swap");
}

static void the_cpu_back_end_runs_a_residual_network_in_one_step_a_block(void **state) {
    (void)state;
    struct network network = residual_network(FILL_SIGNED, FILL_SIGNED, NULL);
    assay_session *session = open_cpu_session(&network);
    ASSERT_CONTAINS(planned_nodes(session).text, "stem stem.norm stem.relu | pool | first first.norm first.relu | "
                                                 "winograd winograd.norm winograd.add winograd.relu | "
                                                 "pointwise pointwise.norm pointwise.add pointwise.relu | "
                                                 "depthwise depthwise.norm depthwise.add depthwise.relu | shortcut | "
                                                 "direct direct.norm direct.add direct.relu | mean | ");
    assay_session_close(session);
    network_close(&network);
}

static void reverse_first_two(struct builder *builder) {
    struct node **nodes = builder->graph->nodes.items, *first = nodes[0];
    nodes[0] = nodes[1];
    nodes[1] = first;
}

static void a_pass_that_breaks_the_graph_is_named(void **state) {
    (void)state;
    struct network network;
    network_finish(&network, add_relu(&network, "b", add_relu(&network, "a", start_with_picture(&network))));
    struct backend backend = reference_backend;
    backend.model_passes = (const struct pass *const[]){&(struct pass){"reverse", reverse_first_two}, NULL};
    assay_session *session;
    ASSERT_FAILS(session_create(network.model, &backend, &(assay_session_options){0}, &session, &test_error),
                 ASSAY_INTERNAL, "after the pass reverse");
    network_close(&network);
}

/* As PyTorch exports it. */
static struct value *add_spelt_group_norm(struct network *network, assay_shape scale_shape) {
    struct value *x = start_with_picture(network);
    x = NODE(network, "merge", &op_reshape, NULL, x, INTEGERS(network, 0, 2, -1));
    x = NODE(network, "norm", &op_group_norm, &(struct group_norm_attrs){.epsilon = 1e-5f}, x, FLOATS(network, 1, 1),
             FLOATS(network, 0, 0));
    x = NODE(network, "part", &op_reshape, NULL, x, INTEGERS(network, 1, 4, 5, 6));
    x = add_binary(network, "scale", BINARY_MUL, x, network_weights(network, scale_shape, 1));
    return add_binary(network, "shift", BINARY_ADD, x, network_weights(network, SHAPE(1, 4, 1, 1), 1));
}

static void group_norm_is_recognised(void **state) {
    (void)state;
    struct network network;
    assert_plan(&network, add_spelt_group_norm(&network, SHAPE(4, 1, 1)), &pass_recognize_normalization,
                "merge norm part scale shift");
    assert_plan(&network, add_spelt_group_norm(&network, SHAPE(5, 1)), &pass_recognize_normalization,
                "merge norm part | scale | shift");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(constants_are_folded_and_dead_code_is_dropped),
        cmocka_unit_test(the_bits_of_misaligned_floats_are_folded_into_aligned_integers),
        cmocka_unit_test(common_subexpressions_are_computed_once),
        cmocka_unit_test(what_changes_nothing_is_dropped),
        cmocka_unit_test(only_zero_padding_moves_into_a_convolution),
        cmocka_unit_test(group_norm_is_recognised),
        cmocka_unit_test(batch_norm_is_folded_into_weights_and_bias),
        cmocka_unit_test(only_what_varies_by_channel_is_folded),
        cmocka_unit_test(spelt_out_activations_are_recognised),
        cmocka_unit_test(residuals_and_activations_are_fused),
        cmocka_unit_test(no_transposes_are_left_inside_a_convolutional_network),
        cmocka_unit_test(the_files_own_transposes_absorb_the_change_of_layout),
        cmocka_unit_test(the_cpu_back_end_runs_a_residual_network_in_one_step_a_block),
        cmocka_unit_test(a_pass_that_breaks_the_graph_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
