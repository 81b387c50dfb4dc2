/* A trainer on a device, held against one on the CPU. */
#include "api/trainer.h"
#include "ops/gradients.h"
#include "support/devices.h"
#include "support/scratch_file.h"
#include "support/sessions.h"
#include "support/training.h"

#include <string.h>

enum { BATCH = 4, SAMPLES = 12 };

static const assay_train_options SGD = {.learning_rate = 0.05, .momentum = 0.9, .l1 = 1e-4, .l2 = 1e-3};
/* The bias before a batch norm has only rounding for a gradient, which a small epsilon would blow up to a full step. */
static const assay_train_options ADAMW = {
    .optimizer = ASSAY_ADAMW, .learning_rate = 0.01, .weight_decay = 0.1, .epsilon = 0.01};

struct pair {
    struct watched_device watched;
    struct network network;
    assay_dataset data;
    assay_trainer *device, *cpu;
};

static void open_trainers(struct pair *pair, assay_train_options options) {
    options.size = sizeof options;
    options.batch_size = BATCH;
    options.threads = 1;
    ASSERT_OK(trainer_create(pair->network.model, &pair->watched.backend, &options, &pair->device, &test_error));
    pair->cpu = open_trainer(pair->network.model, options);
}

static void start_on_images(struct pair *pair, assay_train_options options) {
    watched_device_start(&pair->watched);
    pair->network = image_network(true, NULL);
    pair->data = random_images(&pair->network, SAMPLES);
    open_trainers(pair, options);
}

static void finish(struct pair *pair) {
    assay_trainer_close(pair->device);
    assay_trainer_close(pair->cpu);
    network_close(&pair->network);
    assert_int_equal(pair->watched.live_buffers, 0);
}

static void train_both(struct pair *pair, size_t steps) {
    for (size_t i = 0; i < steps; i++)
        ASSERT_NEAR(train(pair->device, &pair->data, 1).loss, train(pair->cpu, &pair->data, 1).loss, 2e-5);
}

static void assert_weights_agree(const struct pair *pair) {
    const assay_trainer_info *info = assay_trainer_describe(pair->cpu);
    for (size_t i = 0; i < info->weight_count; i++) {
        const assay_weight *weight = info->weights[i];
        const float *found = floats_of(pair->device, weight->name);
        for (size_t j = 0; j < assay_tensor_count(&weight->tensor); j++)
            ASSERT_NEAR(found[j], ((const float *)weight->tensor.data)[j], 2e-5);
    }
}

/* Up go the model's inputs, the targets and the optimiser's settings; down come the losses and scores. */
static void assert_only_the_batch_moves(struct pair *pair, size_t input_bytes) {
    struct watched_device before = pair->watched;
    train_both(pair, 1);
    size_t score_bytes = (size_t)BATCH * IMAGE_CLASSES * sizeof(float);
    assert_int_equal(pair->watched.bytes_sent - before.bytes_sent,
                     input_bytes + score_bytes + SETTING_COUNT * sizeof(float));
    assert_int_equal(pair->watched.bytes_fetched - before.bytes_fetched, BATCH * sizeof(float) + score_bytes);
    assert_int_equal(pair->watched.allocations, before.allocations);
}

static void steps_follow_the_cpu_and_move_only_the_batch(void **state) {
    (void)state;
    for (int i = 0; i < 2; i++) {
        struct pair pair;
        start_on_images(&pair, i ? ADAMW : SGD);
        train_both(&pair, 5);
        assert_weights_agree(&pair);
        ASSERT_NEAR(evaluate(pair.device, &pair.data).loss, evaluate(pair.cpu, &pair.data).loss, 2e-5);
        assert_only_the_batch_moves(&pair, sizeof(float[BATCH][3][6][6]) + sizeof(int64_t)); /* dropout's step */
        assert_weights_agree(&pair);
        finish(&pair);
    }
}

static void embeddings_follow_the_cpu(void **state) {
    (void)state;
    enum { WORDS = 7, TOKENS = 5, WIDTH = 6 };
    struct pair pair;
    watched_device_start(&pair.watched);
    pair.network = network_start(3, NULL);
    struct network *network = &pair.network;
    struct value *tokens = network_input(network, ASSAY_INT32, SHAPE(1, TOKENS));
    struct value *x = NODE(network, "table", &op_gather, &(struct axis_attrs){0},
                           network_weights(network, SHAPE(WORDS, WIDTH), 1), tokens);
    x = NODE(network, "flat", &op_reshape, NULL, x, INTEGERS(network, 1, -1));
    finish_trainable(network, add_dense(network, "dense", x, IMAGE_CLASSES));
    assay_tensor texts = random_labels(network, SHAPE(SAMPLES, TOKENS), WORDS);
    pair.data = dataset_of(network, texts, random_labels(network, SHAPE(SAMPLES), IMAGE_CLASSES));
    open_trainers(&pair, ADAMW);
    train_both(&pair, 4);
    assert_only_the_batch_moves(&pair, sizeof(int32_t[BATCH][TOKENS]));
    assert_weights_agree(&pair);
    finish(&pair);
}

static void set_in_both(const struct pair *pair, const char *name, float value) {
    assay_tensor tensor = weight_named(pair->cpu, name)->tensor;
    float values[8];
    assert_true(assay_tensor_count(&tensor) <= COUNT_OF(values));
    for (size_t i = 0; i < COUNT_OF(values); i++)
        values[i] = value;
    tensor.data = values;
    ASSERT_OK(assay_trainer_set_weight(pair->device, name, &tensor, &test_error));
    ASSERT_OK(assay_trainer_set_weight(pair->cpu, name, &tensor, &test_error));
}

static float frozen_output(const struct pair *pair, assay_trainer *trainer) {
    struct network frozen = pair->network;
    ASSERT_OK(assay_trainer_freeze(trainer, NULL, &frozen.model, &test_error));
    assay_session *session = open_session(&frozen, cpu_backend(), (assay_session_options){0});
    ASSERT_OK(assay_session_run(session, &test_error));
    float first = *(const float *)assay_session_output(session, 0)->data;
    assay_session_close(session);
    assay_model_close(frozen.model);
    return first;
}

/* Each comes straight after a step, when only the device has the weights. */
static void nothing_stale_is_used(void **state) {
    (void)state;
    struct pair pair;
    start_on_images(&pair, SGD);
    train_both(&pair, 2);
    ASSERT_NEAR(evaluate(pair.device, &pair.data).loss, evaluate(pair.cpu, &pair.data).loss, 2e-5);
    set_in_both(&pair, "dense.2", 0.5F);
    set_in_both(&pair, "norm.3", 0.25F);
    train_both(&pair, 1);
    ASSERT_NEAR(frozen_output(&pair, pair.device), frozen_output(&pair, pair.cpu), 2e-5);
    train_both(&pair, 1);
    assay_report *report;
    ASSERT_OK(assay_trainer_verify(pair.device, &pair.data, NULL, &report, &test_error));
    assert_int_equal(report->fault_count, 0);
    assay_report_free(report);
    train_both(&pair, 2);
    assert_weights_agree(&pair);
    finish(&pair);
}

static void checkpoints_pass_between_back_ends(void **state) {
    (void)state;
    struct pair pair;
    start_on_images(&pair, ADAMW);
    for (int i = 0; i < 2; i++) {
        assay_trainer *writer = i ? pair.cpu : pair.device, *reader = i ? pair.device : pair.cpu;
        train(writer, &pair.data, 3);
        train(reader, &pair.data, 1);
        ASSERT_OK(assay_trainer_save(writer, scratch_path, &test_error));
        ASSERT_OK(assay_trainer_resume(reader, scratch_path, &test_error));
        assert_true(same_weights(writer, reader));
        train_both(&pair, 2);
        assert_weights_agree(&pair);
    }
    finish(&pair);
}

/* As if another process had found nothing but zeros. */
static assay_status halve(void *user, float *numbers, size_t count, assay_error *error) {
    (void)user, (void)error;
    for (size_t i = 0; i < count; i++)
        numbers[i] /= 2;
    return ASSAY_OK;
}

static void averaged_gradients_reach_the_device(void **state) {
    (void)state;
    assay_train_options options = SGD;
    options.process_count = 2;
    options.average = halve;
    struct pair pair;
    start_on_images(&pair, options);
    train_both(&pair, 3);
    assert_weights_agree(&pair);
    finish(&pair);
}

static bool lower_without_products(struct lowering *lowering) {
    const struct op *op = lowering->node->op;
    lowering->step->is_on_host = op == &op_matmul || op == &op_filter_gradient;
    return !lowering->step->is_on_host && device_backends()[0]->lower(lowering);
}

static void steps_on_the_host_see_the_present_weights(void **state) {
    (void)state;
    struct pair pair;
    start_on_images(&pair, SGD);
    pair.watched.backend.lower = lower_without_products;
    train_both(&pair, 4);
    assert_weights_agree(&pair);
    finish(&pair);
}

static assay_status refuse_to_read(struct device *device, void *to, struct device_address from, size_t bytes,
                                   assay_error *error) {
    (void)device, (void)to, (void)from, (void)bytes;
    return FAIL(error, ASSAY_INTERNAL, "the device is gone");
}

static void a_lost_device_gives_no_old_weights(void **state) {
    (void)state;
    struct pair pair;
    start_on_images(&pair, SGD);
    train_both(&pair, 1);
    pair.watched.device.read = refuse_to_read;
    assay_model *frozen;
    const assay_trainer_info *info = assay_trainer_describe(pair.device);
    assert_int_equal(info->steps, 1);
    assert_int_equal(assay_trainer_fetch_weights(pair.device, &test_error), ASSAY_INTERNAL);
    for (size_t i = 0; i < info->weight_count; i++)
        assert_true(!info->weights[i]->is_trained || !info->weights[i]->tensor.data);
    assert_int_equal(assay_trainer_save(pair.device, scratch_path, &test_error), ASSAY_INTERNAL);
    assert_int_equal(assay_trainer_freeze(pair.device, NULL, &frozen, &test_error), ASSAY_INTERNAL);
    finish(&pair);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steps_follow_the_cpu_and_move_only_the_batch),
        cmocka_unit_test(embeddings_follow_the_cpu),
        cmocka_unit_test(nothing_stale_is_used),
        cmocka_unit_test(checkpoints_pass_between_back_ends),
        cmocka_unit_test(averaged_gradients_reach_the_device),
        cmocka_unit_test(steps_on_the_host_see_the_present_weights),
        cmocka_unit_test(a_lost_device_gives_no_old_weights),
    };
    return cmocka_run_group_tests(tests, make_scratch_file, remove_scratch_file);
}
