/* For each kind of planted fault the guilty part is named, and the reduced case still shows it. */
#include "backends/cpu/lower.h"
#include "support/counting_allocator.h"
#include "support/faults.h"
#include "support/layers.h"
#include "support/sessions.h"

#include <string.h>

/* What was found about the first faulty step. */
struct outcome {
    struct text cause, pass, kernel, explanation;
    size_t node_count; /* of the smallest case; 0 if there is none */
    assay_shape input_shape;
};

static struct text text_of(const char *string) {
    struct text copy = {""};
    strncpy(copy.text, string ? string : "", sizeof copy.text - 1);
    return copy;
}

static const assay_step_verdict *first_fault(const assay_report *report) {
    for (size_t i = 0; i < report->step_count; i++)
        if (!report->steps[i]->difference->agrees)
            return report->steps[i];
    FAIL_TEST("no step is wrong");
}

static size_t count_faults(const assay_case *smallest, const struct backend *backend, size_t threads) {
    struct network piece = {.model = (assay_model *)smallest->model};
    for (size_t i = 0; i < piece.model->info.input_count; i++)
        piece.inputs[i] = *smallest->inputs[i];
    assay_session *session = open_session(&piece, backend, (assay_session_options){.threads = threads});
    assay_report *report = verify_session(session, NULL);
    size_t count = report->fault_count;
    assay_report_free(report);
    assay_session_close(session);
    return count;
}

static assay_recording *record(const struct network *network) {
    const assay_session_options options = {.size = sizeof options, .backend = "reference", .threads = 1};
    assay_recording *recording;
    ASSERT_OK(assay_model_record(network->model, (const assay_tensor *[]){network->inputs}, &options, &recording,
                                 &test_error));
    return recording;
}

/* Closes the network. */
static struct outcome blame(struct network network, const struct backend *backend, size_t threads, bool cuts) {
    assay_session *session = open_session(&network, backend, (assay_session_options){.threads = threads});
    assay_report *report = verify_session(session, NULL);
    assay_recording *recording = cuts ? record(&network) : NULL;
    const assay_blame_options options = {.size = sizeof options, .recording = recording, .reduce = true};
    assay_culprit *culprit;
    ASSERT_OK(assay_blame_fault(session, first_fault(report), &options, &culprit, &test_error));
    struct outcome outcome = {text_of(culprit->cause),
                              text_of(culprit->pass),
                              text_of(culprit->kernel),
                              text_of(culprit->explanation),
                              0,
                              {0}};
    if (culprit->smallest) {
        outcome.node_count = culprit->smallest->model->info.node_count;
        outcome.input_shape = culprit->smallest->inputs[0]->shape;
        assert_true(count_faults(culprit->smallest, backend, threads) > 0);
        assert_int_equal(count_faults(culprit->smallest, cpu_backend(), threads), 0);
    }
    assay_culprit_free(culprit);
    assay_recording_free(recording);
    assay_report_free(report);
    assay_session_close(session);
    network_close(&network);
    return outcome;
}

static struct network classifier(void) {
    return residual_network(FILL_SIGNED, FILL_SIGNED, NULL);
}

static struct outcome plant(struct fault fault, bool cuts) {
    struct faulty_backend faulty;
    return blame(classifier(), cpu_with_fault(&faulty, &fault), 1, cuts);
}

static void a_wrong_kernel_is_named(void **state) {
    (void)state;
    static const char *const STEPS[][2] = {{"pointwise.relu", "conv_pointwise"},
                                           {"winograd.relu", "conv_winograd"},
                                           {"depthwise.relu", "conv_depthwise"},
                                           {"matmul.relu", "matmul"}};
    for (size_t i = 0; i < COUNT_OF(STEPS); i++) {
        struct outcome outcome =
            plant((struct fault){STEPS[i][0], .kind = FAULT_NO_RESIDUAL, .at = {ALL, ALL, ALL, ALL}}, true);
        assert_string_equal(outcome.cause.text, "kernel");
        assert_string_equal(outcome.pass.text, "");
        ASSERT_CONTAINS(outcome.kernel.text, STEPS[i][1]);
        assert_in_range(outcome.node_count, 3, 4);
    }
}

static void the_case_keeps_what_the_fault_needs(void **state) {
    (void)state;
    struct outcome outcome = plant((struct fault){"pool", .kind = FAULT_MOVED, .at = {0, 5, 2, 0}, .amount = 1}, true);
    assert_string_equal(outcome.kernel.text, "max_pool");
    assert_int_equal(outcome.node_count, 1);
    ASSERT_SHAPE(&outcome.input_shape, "1x8x6x1");
}

static void without_a_piece_the_whole_model_is_tried(void **state) {
    (void)state;
    struct outcome outcome = plant((struct fault){"softmax", .kind = FAULT_NAN, .at = {0, 6}}, false);
    assert_string_equal(outcome.kernel.text, "softmax");
    assert_int_equal(outcome.node_count, 0);
}

static void a_wrong_change_of_layout(void **state) {
    (void)state;
    struct outcome outcome = plant((struct fault){"input0", .in_layout_change = true, .kind = FAULT_SWAPPED_CHANNELS,
                                                  .at = {ALL, 0, ALL, ALL}, .other = 2},
                                   true);
    assert_string_equal(outcome.kernel.text, "transpose");
    assert_int_equal(outcome.node_count, 1);
}

static void change_epsilon_near_a_shortcut(struct builder *builder) {
    if (node_named(builder->graph, "shortcut"))
        change_epsilon(builder);
}

static struct outcome blame_pass(void (*run)(struct builder *)) {
    struct faulty_backend faulty;
    const struct pass pass = {"epsilon", run};
    faulty_backend_start(&faulty, cpu_backend(), &pass);
    return blame(classifier(), &faulty.backend, 1, true);
}

static void a_wrong_pass_is_named(void **state) {
    (void)state;
    struct outcome outcome = blame_pass(change_epsilon);
    assert_string_equal(outcome.cause.text, "pass");
    assert_string_equal(outcome.pass.text, "epsilon");
    assert_string_equal(outcome.kernel.text, "");
    assert_int_equal(outcome.node_count, 1);
    ASSERT_SHAPE(&outcome.input_shape, "1x32x1x1");
}

static void a_piece_grows_until_it_shows_the_fault(void **state) {
    (void)state;
    struct outcome outcome = blame_pass(change_epsilon_near_a_shortcut);
    assert_string_equal(outcome.pass.text, "epsilon");
    assert_int_equal(outcome.node_count, 2);
}

static void forget_fused_activations(struct builder *builder) {
    for (size_t i = 0; i < builder->graph->nodes.count; i++) {
        struct node *node = builder->graph->nodes.items[i];
        struct conv_attrs *attrs = node->op == &op_conv ? node_copy_attrs(builder, node) : NULL;
        if (attrs) {
            attrs->activation = (struct unary_attrs){.kind = UNARY_IDENTITY};
            node->attrs = attrs;
        }
    }
}

/* Switching off the fusion would cure it too. */
static void a_pass_that_only_prepares_the_mistake_is_not_blamed(void **state) {
    (void)state;
    const struct pass forgetful = {"forgetful", forget_fused_activations}, *passes[MAX_PASSES] = {0};
    struct backend faulty = *cpu_backend();
    size_t count = 0;
    for (; faulty.plan_passes[count]; count++)
        passes[count] = faulty.plan_passes[count];
    passes[count] = &forgetful;
    faulty.plan_passes = passes;
    struct outcome outcome = blame(classifier(), &faulty, 1, true);
    assert_string_equal(outcome.pass.text, "forgetful");
    assert_int_equal(outcome.node_count, 3);
}

/* An expansion and a depthwise convolution, a sum that can work in place, and a concatenation that need not copy. */
static struct network mobile_block(const assay_allocator *allocator) {
    struct network network = network_start(1, allocator);
    struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(1, 8, 6, 6));
    struct value *wide = add_conv(&network, "expand", x, (struct conv_layer){.outputs = 16, .size = 1});
    wide = add_conv(&network, "depthwise", wide, (struct conv_layer){.outputs = 16, .size = 3, .groups = 16});
    struct value *left = add_conv(&network, "left", wide, (struct conv_layer){.outputs = 16, .size = 1});
    struct value *right = add_conv(&network, "right", wide, (struct conv_layer){.outputs = 16, .size = 1});
    x = NODE(&network, "join", &op_concat, &(struct axis_attrs){1}, left, right);
    network_finish(&network, add_conv(&network, "project", x, (struct conv_layer){.outputs = 8, .size = 1}));
    return network;
}

static bool absorb_without_weights(struct lowering *lowering, const struct launch *first) {
    if (!cpu_backend()->absorb(lowering, first))
        return false;
    struct place *weights = &lowering->step->launches.items[0].operands[EXPANSION_WEIGHTS];
    *weights = place_of_table(arena_array(lowering->arena, weights->length, 1), weights->length);
    return true;
}

static void a_wrong_absorption(void **state) {
    (void)state;
    struct backend faulty = *cpu_backend();
    faulty.absorb = absorb_without_weights;
    struct outcome outcome = blame(mobile_block(NULL), &faulty, 1, true);
    assert_string_equal(outcome.cause.text, "absorbed_step");
    assert_string_equal(outcome.kernel.text, "conv_expand_depthwise");
    assert_int_equal(outcome.node_count, 2);
}

static bool lower_ignoring_strides(struct lowering *lowering) {
    const struct embedding *embeddings = lowering->embeddings;
    if (!cpu_backend()->lower(lowering))
        return false;
    struct step *step = lowering->step;
    const struct value *result = lowering->node->outputs[0];
    if (lowering->node->op == &op_conv && holder_of(embeddings, result) != result)
        ((struct gemm_params *)step->launches.items[0].params)->y_row_stride = row_length(result);
    return true;
}

/* A transpose cannot work in place. */
static bool lower_overwriting(struct lowering *lowering) {
    bool is_lowered = cpu_backend()->lower(lowering);
    if (lowering->node->op == &op_transpose)
        lowering->step->overwritable = INPUT(0);
    return is_lowered;
}

static void a_wrong_embedding(void **state) {
    (void)state;
    struct backend faulty = *cpu_backend();
    faulty.lower = lower_ignoring_strides;
    struct outcome outcome = blame(mobile_block(NULL), &faulty, 1, true);
    assert_string_equal(outcome.cause.text, "embedding");
    assert_string_equal(outcome.kernel.text, "conv_pointwise");
}

static void a_wrong_reuse_in_place(void **state) {
    (void)state;
    struct network network = network_start(1, NULL);
    struct value *x = add_unary(&network, "first", UNARY_TANH, network_input(&network, ASSAY_FLOAT32, SHAPE(40, 40)));
    const struct transpose_attrs turn = {{2, {1, 0}}};
    x = NODE(&network, "turn", &op_transpose, &turn, x);
    network_finish(&network, NODE(&network, "last", &op_softmax, &(struct softmax_attrs){.axis = 1}, x));
    struct backend faulty = *cpu_backend();
    faulty.lower = lower_overwriting;
    struct outcome outcome = blame(network, &faulty, 1, true);
    assert_string_equal(outcome.cause.text, "in_place");
    assert_string_equal(outcome.kernel.text, "transpose");
    assert_int_equal(outcome.node_count, 3);
}

static void spoil_first_element(const void *params, void *const *operands, size_t task, void *scratch) {
    (void)params, (void)task, (void)scratch;
    *(float *)operands[0] += 1;
}

static bool lower_racing(struct lowering *lowering) {
    if (!cpu_backend()->lower(lowering))
        return false;
    const int none = 0;
    if (lowering->node->op == &op_softmax && pool_size(lowering->pool) > 1)
        lowering_launch(lowering, LAUNCH(spoil_first_element, none, 1, lowering_output(lowering, 0)));
    return true;
}

static void a_fault_that_needs_threads(void **state) {
    (void)state;
    struct backend faulty = *cpu_backend();
    faulty.lower = lower_racing;
    struct outcome outcome = blame(classifier(), &faulty, 2, true);
    assert_string_equal(outcome.cause.text, "threads");
    ASSERT_CONTAINS(outcome.explanation.text, "The kernel softmax");
    ASSERT_CONTAINS(outcome.explanation.text, "on one thread");
}

static void a_fault_of_one_instruction_set(void **state) {
    (void)state;
    struct backend faulty = *cpu_backend();
    struct kernel_set kernels = *(const struct kernel_set *)faulty.kernels;
    struct cpu_kernels floats = *kernels.floats;
    floats.max_pool = floats.average_pool;
    kernels.floats = &floats;
    faulty.kernels = &kernels;
    struct outcome outcome = blame(classifier(), &faulty, 1, true);
    assert_string_equal(outcome.cause.text, "isa");
    assert_string_equal(outcome.kernel.text, "max_pool");
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    struct counting_allocator counter;
    counting_allocator_start(&counter);
    struct network network = network_start(1, &counter.allocator);
    struct value *x = add_relu(&network, "relu", network_input(&network, ASSAY_FLOAT32, SHAPE(2, 2)));
    network_finish(&network, NODE(&network, "softmax", &op_softmax, &(struct softmax_attrs){.axis = 1}, x));
    struct faulty_backend faulty;
    struct fault fault = {"softmax", .kind = FAULT_NAN};
    assay_session *session = open_session(&network, cpu_with_fault(&faulty, &fault), (assay_session_options){0});
    assay_report *report = verify_session(session, NULL);
    assay_recording *recording = record(&network);
    const assay_blame_options options = {.size = sizeof options, .recording = recording, .reduce = true};
    size_t blocks = counter.live_blocks;
    assay_status status;
    do {
        refuse_next_request(&counter);
        assay_culprit *culprit;
        status = assay_blame_fault(session, first_fault(report), &options, &culprit, &test_error);
        assay_culprit_free(culprit);
        assert_int_equal(counter.live_blocks, blocks);
    } while (met_refusal(&counter, status));
    assay_recording_free(recording);
    assay_report_free(report);
    assay_session_close(session);
    network_close(&network);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wrong_kernel_is_named),
        cmocka_unit_test(the_case_keeps_what_the_fault_needs),
        cmocka_unit_test(without_a_piece_the_whole_model_is_tried),
        cmocka_unit_test(a_wrong_change_of_layout),
        cmocka_unit_test(a_wrong_pass_is_named),
        cmocka_unit_test(a_piece_grows_until_it_shows_the_fault),
        cmocka_unit_test(a_pass_that_only_prepares_the_mistake_is_not_blamed),
        cmocka_unit_test(a_wrong_absorption),
        cmocka_unit_test(a_wrong_embedding),
        cmocka_unit_test(a_wrong_reuse_in_place),
        cmocka_unit_test(a_fault_that_needs_threads),
        cmocka_unit_test(a_fault_of_one_instruction_set),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
