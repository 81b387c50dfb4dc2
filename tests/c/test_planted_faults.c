/* The verifier is shown to fail: for each planted fault it names the guilty steps, and no others. */
#include "support/faults.h"
#include "support/layers.h"
#include "support/sessions.h"

#include <string.h>

static const char STEM[] = "stem stem.norm stem.relu";
static const char FIRST[] = "first first.norm first.relu";
static const char WINOGRAD[] = "winograd winograd.norm winograd.add winograd.relu";
static const char POINTWISE[] = "pointwise pointwise.norm pointwise.add pointwise.relu";
static const char DEPTHWISE[] = "depthwise depthwise.norm depthwise.add depthwise.relu";
static const char DIRECT[] = "direct direct.norm direct.add direct.relu";
static const char MATMUL[] = "matmul matmul.add matmul.relu";

/* A verdict that outlives its model. */
struct outcome {
    struct text blamed;
    size_t fault_count;
    struct text kernel; /* of the first faulty step, as is the difference */
    assay_difference difference;
};

struct experiment {
    struct fault *faults;
    size_t fault_count;
    const struct pass *pass;
    assay_verify_options options;
    enum fill input_fill;
};

static struct outcome carry_out(struct experiment experiment) {
    struct network network = residual_network(experiment.input_fill, FILL_SIGNED, NULL);
    struct faulty_backend faulty;
    faulty_backend_start(&faulty, cpu_backend(), experiment.pass);
    faulty.faults = experiment.faults;
    faulty.fault_count = experiment.fault_count;
    assay_session *session = open_session(&network, &faulty.backend, (assay_session_options){0});
    experiment.options.size = sizeof experiment.options;
    assay_report *report = verify_session(session, &experiment.options);
    for (size_t i = 0; i < experiment.fault_count; i++)
        assert_true(experiment.faults[i].planted && experiment.faults[i].effect > 0);
    assert_int_equal(report->uncovered_count, 0);

    struct outcome outcome = {.blamed = blamed_nodes(report), .fault_count = report->fault_count};
    for (size_t i = report->step_count; i-- > 0;)
        if (!report->steps[i]->difference->agrees) {
            outcome.difference = *report->steps[i]->difference;
            strncpy(outcome.kernel.text, report->steps[i]->step->kernel, sizeof outcome.kernel.text - 1);
        }
    assay_report_free(report);
    assay_session_close(session);
    network_close(&network);
    return outcome;
}

static struct outcome plant(struct fault fault) {
    return carry_out((struct experiment){.faults = &fault, .fault_count = 1});
}

static void healthy_runs_pass(void **state) {
    (void)state;
    for (enum fill weights = 0; weights < FILL_COUNT; weights++)
        for (enum fill input = 0; input < FILL_COUNT; input++) {
            struct network network = residual_network(input, weights, NULL);
            assert_verifies_on_every_isa(&network);
            network_close(&network);
        }
}

static void one_border_pixel(void **state) {
    (void)state;
    struct outcome outcome = plant((struct fault){"stem.relu", .kind = FAULT_SHIFTED_PADDING, .at = {0, ALL, 0, 9}});
    assert_string_equal(outcome.blamed.text, STEM);
    ASSERT_CONTAINS(outcome.difference.where, "on the top border, ");
    ASSERT_CONTAINS(outcome.difference.where, "in column 9");

    outcome = plant((struct fault){"pool", .kind = FAULT_SHIFTED_PADDING, .at = {0, ALL, ALL, 0}});
    assert_string_equal(outcome.blamed.text, "pool");
    assert_string_equal(outcome.difference.where, "on the left border");
}

static void one_moved_element_is_located_and_measured(void **state) {
    (void)state;
    struct outcome outcome =
        plant((struct fault){"winograd.relu", .kind = FAULT_MOVED, .at = {0, 7, 5, 6}, .amount = 1e-3});
    assert_string_equal(outcome.blamed.text, WINOGRAD);
    const assay_difference *difference = &outcome.difference;
    assert_string_equal(difference->where, "in channel 7, in row 5, in column 6");
    ASSERT_SHAPE(&difference->shape, "1x32x12x12");
    assert_int_equal(difference->count, 32 * 12 * 12);
    assert_int_equal(difference->differing, 1);
    assert_int_equal(difference->worst_count, 1);
    const assay_wrong_element *worst = &difference->worst[0];
    assert_memory_equal(worst->index, ((int64_t[]){0, 7, 5, 6}), 4 * sizeof(int64_t));
    assert_true(worst->actual - worst->expected == difference->max_error && difference->max_error > worst->allowed);
}

static void one_dropped_product(void **state) {
    (void)state;
    struct outcome outcome =
        plant((struct fault){"shortcut", .kind = FAULT_DROPPED_WEIGHT, .at = {0, 3, 2, 3}, .other = 4});
    assert_string_equal(outcome.blamed.text, "shortcut");
    assert_string_equal(outcome.difference.where, "in channel 3, in row 2, in column 3");
    assert_int_equal(outcome.difference.differing, 1);
}

static void two_swapped_channels(void **state) {
    (void)state;
    struct outcome outcome =
        plant((struct fault){"pointwise.relu", .kind = FAULT_SWAPPED_CHANNELS, .at = {ALL, 4, ALL, ALL}, .other = 21});
    assert_string_equal(outcome.blamed.text, POINTWISE);
    assert_string_equal(outcome.difference.where, "in channels 4 and 21");
}

/* The NaN spreads through every later step, where it is then what their inputs call for. */
static void one_nan(void **state) {
    (void)state;
    static const char *const STEPS[][2] = {{"stem.relu", STEM}, {"first.relu", FIRST}, {"depthwise.relu", DEPTHWISE}};
    for (size_t i = 0; i < COUNT_OF(STEPS); i++) {
        struct outcome outcome = plant((struct fault){STEPS[i][0], .kind = FAULT_NAN, .at = {0, 2, 6, 5}});
        assert_string_equal(outcome.blamed.text, STEPS[i][1]);
        assert_string_equal(outcome.difference.where, "in channel 2, in row 6, in column 5");
        assert_int_equal(outcome.difference.not_finite, 1);
    }
}

static void a_gross_fault_does_not_mask_a_later_subtle_one(void **state) {
    (void)state;
    struct fault faults[] = {
        {"stem.relu", .kind = FAULT_SWAPPED_CHANNELS, .at = {ALL, 0, ALL, ALL}, .other = 1},
        {"logits", .kind = FAULT_MOVED, .at = {0, 3}, .amount = 1e-3},
    };
    struct outcome outcome = carry_out((struct experiment){.faults = faults, .fault_count = COUNT_OF(faults)});
    assert_string_equal(outcome.blamed.text, "stem stem.norm stem.relu | logits");
    assert_int_equal(outcome.fault_count, 2);
}

static void a_faulty_layout_change(void **state) {
    (void)state;
    struct outcome outcome = plant((struct fault){"input0", .in_layout_change = true, .kind = FAULT_SWAPPED_CHANNELS,
                                                  .at = {ALL, 0, ALL, ALL}, .other = 2});
    assert_string_equal(outcome.blamed.text, "(layout)");
    assert_string_equal(outcome.difference.where, "in channels 0 and 2");
}

static void flat_pictures_hide_no_fault(void **state) {
    (void)state;
    for (enum fill fill = FILL_ZEROS; fill <= FILL_ONES; fill++) {
        struct fault fault = {"direct.relu", .kind = FAULT_MOVED, .at = {0, 1, 2, 3}, .amount = 1e-3};
        struct outcome outcome = carry_out((struct experiment){.faults = &fault, .fault_count = 1, .input_fill = fill});
        assert_string_equal(outcome.blamed.text, DIRECT);
    }
}

static void every_part_of_every_fused_kernel(void **state) {
    (void)state;
    enum { CHANNEL = 7 }; /* one that no activation silences */
    static const struct {
        const char *tensor, *nodes, *kernel;
    } STEPS[] = {
        {"direct.relu", DIRECT, "direct"},       {"pointwise.relu", POINTWISE, "pointwise"},
        {"winograd.relu", WINOGRAD, "winograd"}, {"depthwise.relu", DEPTHWISE, "depthwise"},
        {"matmul.relu", MATMUL, "matmul"},
    };
    static const enum fault_kind KINDS[] = {FAULT_DROPPED_WEIGHT, FAULT_PERTURBED_BIAS, FAULT_NO_RESIDUAL,
                                            FAULT_NO_ACTIVATION};
    for (size_t i = 0; i < COUNT_OF(STEPS); i++)
        for (size_t j = 0; j < COUNT_OF(KINDS); j++) {
            bool in_one_channel = KINDS[j] == FAULT_DROPPED_WEIGHT || KINDS[j] == FAULT_PERTURBED_BIAS;
            struct outcome outcome = plant((struct fault){STEPS[i].tensor, .kind = KINDS[j],
                                                          .at = {ALL, in_one_channel ? CHANNEL : ALL, ALL, ALL},
                                                          .other = 4, .amount = 1e-2});
            assert_string_equal(outcome.blamed.text, STEPS[i].nodes);
            ASSERT_CONTAINS(outcome.kernel.text, STEPS[i].kernel);
            if (in_one_channel)
                ASSERT_CONTAINS(outcome.difference.where, "in channel 7");
        }
}

static void faults_in_unfused_kernels(void **state) {
    (void)state;
    static const char *const STEPS[] = {"pool", "mean", "softmax"};
    for (size_t i = 0; i < COUNT_OF(STEPS); i++) {
        struct outcome outcome = plant((struct fault){STEPS[i], .kind = FAULT_MOVED, .at = {0, 6}, .amount = 1e-3});
        assert_string_equal(outcome.blamed.text, STEPS[i]);
        assert_int_equal(outcome.difference.differing, 1);
    }
}

static void a_wrong_epsilon_in_the_folding(void **state) {
    (void)state;
    struct outcome outcome = carry_out((struct experiment){.pass = &(struct pass){"epsilon", change_epsilon}});
    assert_string_equal(outcome.blamed.text, POINTWISE);
    assert_string_equal(outcome.difference.where, "everywhere");
}

static void take_residual_from_elsewhere(struct builder *builder) {
    node_named(builder->graph, "depthwise.add")->inputs[1] = node_named(builder->graph, "pool")->outputs[0];
    remove_dead_code(builder->graph);
}

static void read_input_from_elsewhere(struct builder *builder) {
    node_named(builder->graph, "shortcut")->inputs[0] = node_named(builder->graph, "pointwise.relu")->outputs[0];
    remove_dead_code(builder->graph);
}

static void a_wrong_wire(void **state) {
    (void)state;
    struct outcome outcome =
        carry_out((struct experiment){.pass = &(struct pass){"residual", take_residual_from_elsewhere}});
    assert_string_equal(outcome.blamed.text, DEPTHWISE);
    assert_string_equal(outcome.difference.where, "everywhere");

    /* This step claims to get from pointwise.relu to its result, and so to stand for all that lies between. */
    outcome = carry_out((struct experiment){.pass = &(struct pass){"input", read_input_from_elsewhere}});
    assert_string_equal(outcome.blamed.text, "depthwise depthwise.norm depthwise.add depthwise.relu shortcut");
    assert_int_equal(outcome.fault_count, 1);
}

static struct step *dense_step;

static bool lower_and_remember(struct lowering *lowering) {
    if (lowering->node->op == &op_matmul)
        dense_step = lowering->step;
    return cpu_backend()->lower(lowering);
}

/* The first run leaves the right result where the idle step should write it: among the outputs, or in the arena. */
static void a_step_that_writes_nothing(void **state) {
    (void)state;
    struct backend faulty = *cpu_backend();
    faulty.lower = lower_and_remember;
    const struct transpose_attrs turn = {{2, {1, 0}}};
    for (int is_last = 0; is_last < 2; is_last++) {
        struct network network = network_start(1, NULL);
        struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(8, 8));
        x = NODE(&network, "dense", &op_matmul, NULL, x, x);
        if (!is_last)
            x = NODE(&network, "turn", &op_transpose, &turn, x);
        network_finish(&network, x);
        assay_session *session = open_session(&network, &faulty, (assay_session_options){0});
        run_session(session);
        dense_step->launches.count = 0;
        assay_report *report = verify_session(session, NULL);
        assert_string_equal(blamed_nodes(report).text, "dense");
        assay_report_free(report);
        assay_session_close(session);
        network_close(&network);
    }
}

static void a_cumulative_comparison_blames_later_steps_too(void **state) {
    (void)state;
    assay_verify_options options = {.cumulative = true, .fixed_rule = true, .atol = 1e-4};
    assert_int_equal(carry_out((struct experiment){.options = options}).fault_count, 0);

    struct fault fault = {"direct.relu", .kind = FAULT_SWAPPED_CHANNELS, .at = {ALL, 0, ALL, ALL}, .other = 1};
    struct experiment experiment = {.faults = &fault, .fault_count = 1, .options = options};
    struct outcome outcome = carry_out(experiment);
    assert_memory_equal(outcome.blamed.text, DIRECT, strlen(DIRECT));
    ASSERT_CONTAINS(outcome.blamed.text, "direct.relu | mean | ");
    ASSERT_CONTAINS(outcome.blamed.text, "flat | matmul matmul.add matmul.relu | logits | softmax");

    experiment.options.cumulative = false;
    assert_string_equal(carry_out(experiment).blamed.text, DIRECT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(healthy_runs_pass),
        cmocka_unit_test(one_border_pixel),
        cmocka_unit_test(one_moved_element_is_located_and_measured),
        cmocka_unit_test(one_dropped_product),
        cmocka_unit_test(two_swapped_channels),
        cmocka_unit_test(one_nan),
        cmocka_unit_test(a_gross_fault_does_not_mask_a_later_subtle_one),
        cmocka_unit_test(a_faulty_layout_change),
        cmocka_unit_test(flat_pictures_hide_no_fault),
        cmocka_unit_test(every_part_of_every_fused_kernel),
        cmocka_unit_test(faults_in_unfused_kernels),
        cmocka_unit_test(a_wrong_epsilon_in_the_folding),
        cmocka_unit_test(a_wrong_wire),
        cmocka_unit_test(a_step_that_writes_nothing),
        cmocka_unit_test(a_cumulative_comparison_blames_later_steps_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
