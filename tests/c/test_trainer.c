/* What a trainer does with weights, data, threads, processes and memory. */
#include "support/counting_allocator.h"
#include "support/sessions.h"
#include "support/training.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

static const assay_train_options SHUFFLED = {.batch_size = 4, .momentum = 0.9, .shuffle = true, .seed = 7};

/* ---- Weights ---- */

/* The names of the weights that differ, each followed by a space. */
static struct text changed_weights(assay_trainer *a, assay_trainer *b) {
    struct text names = {{0}};
    const assay_trainer_info *info = assay_trainer_describe(a);
    for (size_t i = 0, length = 0; i < info->weight_count; i++)
        if (!same_bits(&info->weights[i]->tensor, &weight_named(b, info->weights[i]->name)->tensor))
            length += (size_t)snprintf(names.text + length, sizeof names.text - length, "%s ", info->weights[i]->name);
    return names;
}

static void frozen_weights_stay(void **state) {
    (void)state;
    static const struct {
        const char *pattern, *changed;
    } CASES[] = {
        {"dense.2", "conv.1 conv.2 norm.1 norm.2 norm.3 norm.4 dense.1 "},
        {"conv", "norm.1 norm.2 norm.3 norm.4 dense.1 dense.2 "},
        {"norm", "conv.1 conv.2 dense.1 dense.2 "},
        {"norm.1", "conv.1 conv.2 norm.2 dense.1 dense.2 "},
        {"norm.4", "conv.1 conv.2 norm.1 norm.2 dense.1 dense.2 "},
        {"*o*.*", "dense.1 dense.2 "},
    };
    struct network network = image_network(true, NULL);
    assay_dataset data = random_images(&network, 8);
    assay_trainer *untrained = open_trainer(network.model, SHUFFLED);
    for (size_t i = 0; i < 2 * COUNT_OF(CASES); i++) {
        assay_train_options options = {
            .batch_size = 4, .l2 = 0.1, .redraw = i % 2, .frozen = &CASES[i / 2].pattern, .frozen_count = 1};
        assay_trainer *trainer = open_trainer(network.model, options);
        train(trainer, &data, 2);
        assert_string_equal(changed_weights(trainer, untrained).text, CASES[i / 2].changed);
        assay_trainer_close(trainer);
    }
    assay_train_options options = {.size = sizeof options, .frozen = (const char *[]){"con"}, .frozen_count = 1};
    assay_trainer *trainer;
    ASSERT_FAILS(assay_trainer_create(network.model, &options, &trainer, &test_error), ASSAY_BAD_ARGUMENT, "\"con\"");
    options.frozen = (const char *[]){"*"};
    trainer = open_trainer(network.model, options);
    ASSERT_FAILS(assay_trainer_run(trainer, &data, 1, NULL, &test_error), ASSAY_BAD_ARGUMENT, "frozen");
    ASSERT_NEAR(evaluate(trainer, &data).loss, evaluate(untrained, &data).loss, 1e-5);
    assay_trainer_close(trainer);
    assay_trainer_close(untrained);
    network_close(&network);
}

static void a_frozen_weight_can_be_set(void **state) {
    (void)state;
    struct network network = image_network(false, NULL);
    assay_dataset data = random_images(&network, 8);
    assay_trainer *all = open_trainer(network.model, (assay_train_options){0});
    assay_trainer *some =
        open_trainer(network.model, (assay_train_options){.frozen = (const char *[]){"conv"}, .frozen_count = 1});
    for (int round = 0; round < 3; round++) {
        ASSERT_NEAR(evaluate(some, &data).loss, evaluate(all, &data).loss, 1e-5);
        assay_tensor filter = network_data(&network, SHAPE(8, 3, 3, 3));
        ASSERT_OK(assay_trainer_set_weight(all, "conv.1", &filter, &test_error));
        ASSERT_OK(assay_trainer_set_weight(some, "conv.1", &filter, &test_error));
    }
    ASSERT_FAILS(assay_trainer_set_weight(all, "conv.1", data.inputs, &test_error), ASSAY_BAD_INPUT, "8x3x3x3");
    ASSERT_FAILS(assay_trainer_set_weight(all, "conv", data.inputs, &test_error), ASSAY_BAD_ARGUMENT, "no weight");
    assay_trainer_close(all);
    assay_trainer_close(some);
    network_close(&network);
}

static void assert_uniform(assay_trainer *trainer, const char *name, double fan_in) {
    size_t count = shape_count(&weight_named(trainer, name)->tensor.shape);
    double reach = sqrt(3 / fan_in), lowest = 0, highest = 0;
    for (size_t i = 0; i < count; i++) {
        lowest = fmin(lowest, floats_of(trainer, name)[i]);
        highest = fmax(highest, floats_of(trainer, name)[i]);
    }
    ASSERT_NEAR(lowest / reach, -0.97, 0.03);
    ASSERT_NEAR(highest / reach, 0.97, 0.03);
}

static void weights_are_redrawn_from_the_seed(void **state) {
    (void)state;
    struct network network = image_network(true, NULL);
    assay_trainer *trainers[3];
    for (size_t i = 0; i < COUNT_OF(trainers); i++)
        trainers[i] = open_trainer(network.model, (assay_train_options){.redraw = true, .seed = 1 + i / 2});
    assert_true(same_weights(trainers[0], trainers[1]));
    assert_string_equal(changed_weights(trainers[0], trainers[2]).text, "conv.1 dense.1 ");
    assert_uniform(trainers[0], "conv.1", 3 * 3 * 3);
    assert_uniform(trainers[0], "dense.1", 8 * 3 * 3);
    ASSERT_VALUES(&weight_named(trainers[0], "dense.2")->tensor, 0.1F, 0.1F, 0.1F, 0.1F);
    const char *const norm[] = {"norm.1", "norm.2", "norm.3", "norm.4"};
    for (size_t i = 0; i < COUNT_OF(norm); i++)
        ASSERT_NEAR(floats_of(trainers[0], norm[i])[7], i % 3 == 0, 0);
    for (size_t i = 0; i < COUNT_OF(trainers); i++)
        assay_trainer_close(trainers[i]);
    network_close(&network);
}

/* ---- Data ---- */

struct reading {
    const assay_tensor *images;
    size_t samples[64], count, limit;
};

static assay_status read_sample(void *user, size_t input, size_t sample, void *data, assay_error *error) {
    struct reading *reading = user;
    if (input != 0 || reading->count == reading->limit)
        return FAIL(error, ASSAY_BAD_FILE, "sample %zu is lost", sample);
    size_t floats = shape_span(&reading->images->shape, 1, 4);
    memcpy(data, (const float *)reading->images->data + sample * floats, floats * sizeof(float));
    reading->samples[reading->count++] = sample;
    return ASSAY_OK;
}

static void each_pass_reads_each_sample_once(void **state) {
    (void)state;
    enum { SAMPLES = 10, PASSES = 4, STEPS = SAMPLES * PASSES / 4 };
    struct network network = image_network(true, NULL);
    assay_dataset whole = random_images(&network, SAMPLES);
    assay_dataset data = dataset_of(&network, (assay_tensor){ASSAY_FLOAT32, whole.inputs->shape, NULL}, *whole.labels);
    struct reading reading = {.images = whole.inputs, .limit = (size_t)SAMPLES * PASSES + 2};
    data.read = read_sample;
    data.user = &reading;
    assay_trainer *reader = open_trainer(network.model, SHUFFLED), *plain = open_trainer(network.model, SHUFFLED);
    train(reader, &data, 3);
    train(reader, &data, STEPS - 3);
    ASSERT_FAILS(assay_trainer_run(reader, &data, 1, NULL, &test_error), ASSAY_BAD_FILE, "is lost");
    assert_int_equal(assay_trainer_run(reader, &data, 1, NULL, NULL), ASSAY_BAD_FILE);
    train(plain, &whole, STEPS);
    assert_true(same_weights(reader, plain));
    for (size_t pass = 0; pass < PASSES; pass++) {
        const size_t *order = reading.samples + pass * SAMPLES;
        unsigned seen = 0;
        for (size_t i = 0; i < SAMPLES; i++)
            seen |= 1U << order[i];
        assert_int_equal(seen, (1U << SAMPLES) - 1);
        if (pass > 0)
            assert_memory_not_equal(order, order - SAMPLES, SAMPLES * sizeof *order);
    }
    assay_trainer_close(reader);
    assay_trainer_close(plain);
    network_close(&network);
}

static void bad_data_takes_no_step(void **state) {
    (void)state;
    struct network network = image_network(true, NULL);
    assay_dataset good = random_images(&network, 12), spoilt = random_images(&network, 12);
    assay_dataset stray = random_images(&network, 12);
    ((float *)spoilt.inputs->data)[9 * shape_span(&spoilt.inputs->shape, 1, 4)] = NAN;
    ((int32_t *)stray.labels->data)[11] = IMAGE_CLASSES;
    const struct {
        assay_dataset data;
        const char *message;
    } cases[] = {
        {stray, "sample 11 is 4"},
        {dataset_of(&network, *good.inputs, random_labels(&network, SHAPE(11), 2)), "12 samples but 11 labels"},
        {dataset_of(&network, *good.inputs, random_labels(&network, SHAPE(12, 2), 2)), "does not suit"},
        {dataset_of(&network, *good.inputs, network_data(&network, SHAPE(12))), "integer type"},
        {dataset_of(&network, *good.inputs, random_labels(&network, SHAPE(12, IMAGE_CLASSES), 2)), "one-hot"},
        {dataset_of(&network, network_data(&network, SHAPE(12, 3, 6, 5)), *good.labels), "input0"},
        {spoilt, "NaN at step 3"},
    };
    assay_train_options options = {.batch_size = 4, .momentum = 0.9};
    assay_trainer *tried = open_trainer(network.model, options), *spared = open_trainer(network.model, options);
    train(tried, &good, 2);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ASSERT_FAILS(assay_trainer_run(tried, &cases[i].data, 1, NULL, &test_error), ASSAY_BAD_INPUT, cases[i].message);
    train(tried, &good, 2);
    train(spared, &good, 4);
    assert_true(same_weights(tried, spared));
    assay_trainer_close(tried);
    assay_trainer_close(spared);
    network_close(&network);
}

/* ---- Threads and processes ---- */

static void threads_change_no_bit(void **state) {
    (void)state;
    struct network network = image_network(true, NULL);
    assay_dataset data = random_images(&network, 100);
    assay_train_options options = {.batch_size = 96, .optimizer = ASSAY_ADAMW, .shuffle = true};
    assay_trainer *alone = open_trainer(network.model, options);
    double loss = train(alone, &data, 3).loss;
    for (options.threads = 2; options.threads <= 5; options.threads += 3) {
        assay_trainer *trainer = open_trainer(network.model, options);
        ASSERT_NEAR(train(trainer, &data, 3).loss, loss, 0);
        assert_true(same_weights(trainer, alone));
        assay_trainer_close(trainer);
    }
    assay_trainer_close(alone);
    network_close(&network);
}

enum { SHARED_STEPS = 5 };

struct process {
    assay_trainer *trainer;
    const assay_dataset *data;
    assay_score score;
    pthread_barrier_t *barrier;
    const struct process *other;
    float offered[1024];
};

static assay_status average_two(void *user, float *numbers, size_t count, assay_error *error) {
    struct process *process = user;
    if (count > COUNT_OF(process->offered))
        return FAIL(error, ASSAY_NO_RESOURCES, "too many numbers");
    memcpy(process->offered, numbers, count * sizeof *numbers);
    pthread_barrier_wait(process->barrier);
    for (size_t i = 0; i < count; i++)
        numbers[i] = (numbers[i] + process->other->offered[i]) / 2;
    pthread_barrier_wait(process->barrier);
    return ASSAY_OK;
}

static void *run_process(void *user) {
    struct process *process = user;
    assay_trainer_run(process->trainer, process->data, SHARED_STEPS, &process->score, NULL);
    return NULL;
}

static void two_processes_match_one_at_twice_the_batch(void **state) {
    (void)state;
    struct network network = image_network(false, NULL);
    assay_dataset data = random_images(&network, 13);
    assay_train_options options = {.batch_size = 6, .momentum = 0.9, .l2 = 0.5, .glow_formula = true, .shuffle = true};
    assay_trainer *alone = open_trainer(network.model, options);
    assay_score expected = train(alone, &data, SHARED_STEPS);

    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 2);
    struct process processes[2];
    options.batch_size = 3;
    options.process_count = 2;
    options.average = average_two;
    for (size_t i = 0; i < 2; i++) {
        options.process_index = i;
        options.user = &processes[i];
        processes[i] = (struct process){.trainer = open_trainer(network.model, options),
                                        .data = &data,
                                        .score.size = sizeof(assay_score),
                                        .barrier = &barrier,
                                        .other = &processes[1 - i]};
    }
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, run_process, &processes[1]), 0);
    run_process(&processes[0]);
    pthread_join(thread, NULL);
    pthread_barrier_destroy(&barrier);

    assert_true(same_weights(processes[0].trainer, processes[1].trainer));
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(processes[i].score.samples, expected.samples);
        ASSERT_NEAR(processes[i].score.loss, expected.loss, 1e-5);
        ASSERT_NEAR(processes[i].score.accuracy, expected.accuracy, 1e-6);
        for (size_t k = 0; k < shape_count(&weight_named(alone, "conv.1")->tensor.shape); k++)
            ASSERT_NEAR(floats_of(processes[i].trainer, "conv.1")[k], floats_of(alone, "conv.1")[k], 1e-6);
        assay_trainer_close(processes[i].trainer);
    }
    assay_trainer_close(alone);
    network_close(&network);
}

/* ---- Memory ---- */

static void a_warm_step_allocates_nothing(void **state) {
    (void)state;
    struct counting_allocator counter;
    counting_allocator_start(&counter);
    struct network network = image_network(true, &counter.allocator);
    assay_dataset data = random_images(&network, 10);
    assay_trainer *trainer = open_trainer(network.model, SHUFFLED);
    train(trainer, &data, 1);
    evaluate(trainer, &data);
    size_t requests = counter.requests;
    train(trainer, &data, 6);
    evaluate(trainer, &data);
    assert_int_equal(counter.requests, requests);
    assay_trainer_close(trainer);
    network_close(&network);
    assert_int_equal(counter.live_blocks, 0);
}

/* A call that has run out of memory is made again. */
static bool must_retry(assay_status status) {
    if (status != ASSAY_OK)
        ASSERT_FAILS(status, ASSAY_NO_RESOURCES, "memory");
    return status != ASSAY_OK;
}

static assay_trainer *train_with_retries(const assay_model *model, const assay_dataset *data) {
    assay_train_options options = SHUFFLED;
    options.size = sizeof options;
    options.threads = 1;
    assay_trainer *trainer;
    assay_model *frozen;
    if (must_retry(assay_trainer_create(model, &options, &trainer, &test_error)))
        trainer = open_trainer(model, options);
    if (must_retry(assay_trainer_run(trainer, data, 1, NULL, &test_error)))
        train(trainer, data, 1);
    if (must_retry(assay_trainer_evaluate(trainer, data, NULL, &test_error)))
        evaluate(trainer, data);
    if (!must_retry(assay_trainer_freeze(trainer, NULL, &frozen, &test_error)))
        assay_model_close(frozen);
    return trainer;
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    struct counting_allocator counter;
    counting_allocator_start(&counter);
    struct network network = image_network(true, &counter.allocator);
    assay_dataset data = random_images(&network, 4);
    assay_trainer *undisturbed = train_with_retries(network.model, &data);
    size_t blocks = counter.live_blocks;
    do {
        refuse_next_request(&counter);
        assay_trainer *trainer = train_with_retries(network.model, &data);
        assert_true(same_weights(trainer, undisturbed));
        assay_trainer_close(trainer);
        assert_int_equal(counter.live_blocks, blocks);
    } while (counter.requests >= counter.refused_request);
    assert_true(counter.turn > 10);
    assay_trainer_close(undisturbed);
    network_close(&network);
}

/* ---- Verifying and freezing ---- */

static void a_step_verifies_without_being_taken(void **state) {
    (void)state;
    struct network network = image_network(true, NULL);
    assay_dataset data = random_images(&network, 10);
    assay_trainer *verified = open_trainer(network.model, SHUFFLED), *plain = open_trainer(network.model, SHUFFLED);
    for (int step = 0; step < 2; step++) {
        assay_report *report;
        ASSERT_OK(assay_trainer_verify(verified, &data, NULL, &report, &test_error));
        assert_string_equal(blamed_nodes(report).text, "");
        assay_report_free(report);
        train(verified, &data, 1);
    }
    train(plain, &data, 2);
    assert_true(same_weights(verified, plain));
    assay_trainer_close(verified);
    assay_trainer_close(plain);
    network_close(&network);
}

static void freezing_again_and_again_holds_no_more_memory(void **state) {
    (void)state;
    struct counting_allocator counter;
    counting_allocator_start(&counter);
    struct network network = image_network(true, &counter.allocator), owner = network_start(1, NULL);
    assay_dataset data = random_images(&owner, 1);
    size_t bytes = 0;
    for (int round = 0; round < 4; round++) {
        assay_train_options options = {.batch_size = 2, .frozen = (const char *[]){"conv"}, .frozen_count = round % 2};
        assay_trainer *trainer = open_trainer(network.model, options);
        network_close(&network);
        train(trainer, &data, 1);
        double loss = evaluate(trainer, &data).loss;
        ASSERT_OK(assay_trainer_freeze(trainer, NULL, &network.model, &test_error));
        assay_trainer_close(trainer);
        assert_true(round == 0 || counter.live_bytes == bytes);
        bytes = counter.live_bytes;

        network.inputs[0] = *data.inputs;
        assay_session *session = open_cpu_session(&network);
        const float *shares = run_session(session)->data;
        ASSERT_NEAR(-log((double)shares[*(const int32_t *)data.labels->data]), loss, 1e-5);
        assert_verifies(session, 0);
        assay_session_close(session);
    }
    network_close(&network);
    network_close(&owner);
    assert_int_equal(counter.live_blocks, 0);
}

static void weights_go_into_another_model_by_name(void **state) {
    (void)state;
    struct network noisy = image_network(true, NULL), plain = image_network(false, NULL);
    struct network narrow = dense_network(2, 2, NULL), unrelated = network_start(1, NULL);
    finish_trainable(&unrelated,
                     add_dense(&unrelated, "other", network_input(&unrelated, ASSAY_FLOAT32, SHAPE(1, 2)), 2));
    assay_trainer *trainer = open_trainer(plain.model, (assay_train_options){.redraw = true});
    assay_model *earlier, *frozen;
    ASSERT_FAILS(assay_trainer_freeze(trainer, narrow.model, &frozen, &test_error), ASSAY_BAD_INPUT, "\"dense.1\"");
    ASSERT_FAILS(assay_trainer_freeze(trainer, unrelated.model, &frozen, &test_error), ASSAY_BAD_INPUT, "no constant");

    assay_trainer *first = open_trainer(noisy.model, (assay_train_options){.redraw = true, .seed = 1});
    ASSERT_OK(assay_trainer_freeze(first, NULL, &earlier, &test_error));
    ASSERT_OK(assay_trainer_freeze(trainer, earlier, &frozen, &test_error));
    assay_model_close(earlier);
    assay_trainer *merged = open_trainer(frozen, (assay_train_options){0});
    assert_string_equal(changed_weights(trainer, merged).text, "");
    assert_string_equal(changed_weights(first, merged).text, "conv.1 dense.1 ");
    assay_trainer *const trainers[] = {trainer, first, merged};
    assay_model *const models[] = {frozen, noisy.model, plain.model, narrow.model, unrelated.model};
    for (size_t i = 0; i < COUNT_OF(models); i++)
        assay_model_close(models[i]);
    for (size_t i = 0; i < COUNT_OF(trainers); i++)
        assay_trainer_close(trainers[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frozen_weights_stay),
        cmocka_unit_test(a_frozen_weight_can_be_set),
        cmocka_unit_test(weights_are_redrawn_from_the_seed),
        cmocka_unit_test(each_pass_reads_each_sample_once),
        cmocka_unit_test(bad_data_takes_no_step),
        cmocka_unit_test(threads_change_no_bit),
        cmocka_unit_test(two_processes_match_one_at_twice_the_batch),
        cmocka_unit_test(a_warm_step_allocates_nothing),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(a_step_verifies_without_being_taken),
        cmocka_unit_test(freezing_again_and_again_holds_no_more_memory),
        cmocka_unit_test(weights_go_into_another_model_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
