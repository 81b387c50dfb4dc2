/* Saving a trainer, resuming it, and writing its model. */
#include "support/counting_allocator.h"
#include "support/scratch_file.h"
#include "support/training.h"

#include <assay/convert.h>
#include <stdio.h>
#include <string.h>

static void write_file(const void *data, size_t length) {
    FILE *file = fopen(scratch_path, "wb");
    if (!file)
        FAIL_TEST("cannot write %s", scratch_path);
    size_t written = fwrite(data, 1, length, file);
    assert_int_equal(fclose(file), 0);
    assert_int_equal(written, length);
}

/* ---- Version 1, from docs/checkpoints.md alone. Users have such files, so these bytes may never change. ---- */

struct draft {
    uint8_t bytes[512];
    size_t length;
};

static void put(struct draft *draft, uint64_t number, size_t width) {
    for (size_t i = 0; i < width; i++)
        draft->bytes[draft->length++] = (uint8_t)(number >> 8 * i);
}

static void put_all(struct draft *draft, size_t width, const uint64_t *numbers, size_t count) {
    for (size_t i = 0; i < count; i++)
        put(draft, numbers[i], width);
}

static void put_text(struct draft *draft, const char *text) {
    while (*text)
        put(draft, (uint8_t)*text++, 1);
}

/* Sets the length, and appends the checksum. */
static struct draft sealed(struct draft draft) {
    size_t length = draft.length;
    draft.length = 16;
    put(&draft, length + 4, 8);
    draft.length = length;
    uint32_t sum = 0xffffffff;
    for (size_t bit = 0; bit < 8 * length; bit++)
        sum = sum >> 1 ^ ((sum ^ draft.bytes[bit / 8] >> bit % 8) & 1 ? 0xedb88320 : 0);
    put(&draft, ~sum, 4);
    return draft;
}

static const uint64_t HALF = 0x3f000000, ONE = 0x3f800000, TWO = 0x40000000, FOUR = 0x40800000;
static const uint64_t DOUBLE_QUARTER = 0x3fd0000000000000, DOUBLE_HALF = 0x3fe0000000000000;

/* Of y = x * w + b, with b = (0.5, 1) frozen and w = (1, 2), after 3 steps. The rate has gone from 0.5 to 0.25. */
static struct draft version_1(assay_optimizer optimizer) {
    struct draft draft = {0};
    put_text(&draft, "ASSAYCKP");
    put_all(&draft, 8, COUNTED(uint64_t, 1, 0));
    put_all(&draft, 8, COUNTED(uint64_t, optimizer == ASSAY_ADAMW, 1, 9, 0, 3, 3, DOUBLE_HALF, DOUBLE_QUARTER, 2));
    put_all(&draft, 8, COUNTED(uint64_t, 1, 2, 1, 2, 7));
    put_text(&draft, "dense.1");
    put_all(&draft, 4, COUNTED(uint64_t, ONE, TWO, FOUR, HALF));
    if (optimizer == ASSAY_ADAMW)
        put_all(&draft, 4, COUNTED(uint64_t, TWO, ONE));
    put_all(&draft, 8, COUNTED(uint64_t, 0, 1, 2, 7));
    put_text(&draft, "dense.2");
    put_all(&draft, 4, COUNTED(uint64_t, HALF, ONE));
    return draft;
}

static assay_train_options version_1_options(assay_optimizer optimizer) {
    static const char *const BIAS = "dense.2";
    assay_train_options options = {.batch_size = 1,
                                   .loss = ASSAY_SQUARED_ERROR,
                                   .optimizer = optimizer,
                                   .learning_rate = 0.5,
                                   .seed = 9,
                                   .frozen = &BIAS,
                                   .frozen_count = 1};
    *(optimizer == ASSAY_SGD ? &options.momentum : &options.beta1) = 0.5;
    options.beta2 = options.beta1;
    return options;
}

static assay_status resume_from(assay_trainer *trainer, struct draft draft) {
    write_file(draft.bytes, draft.length);
    return assay_trainer_resume(trainer, scratch_path, &test_error);
}

static void version_1_is_read_and_written(void **state) {
    (void)state;
    struct network network = dense_network(1, 2, NULL);
    float x[] = {100, 2}, targets[4] = {0};
    assay_dataset data = dataset_of(&network, (assay_tensor){ASSAY_FLOAT32, SHAPE(2, 1), x},
                                    (assay_tensor){ASSAY_FLOAT32, SHAPE(2, 2), targets});
    /* The next sample is the second, which gives y = (2.5, 5) and the gradient (5, 10). */
    const double expected[][2] = {
        [ASSAY_SGD] = {1 + 0.5 * 4 - 0.25 * 5, 2 + 0.5 * 0.5 - 0.25 * 10},
        [ASSAY_ADAMW] = {1 - 0.25 * 4.5 / sqrt(13.5 * 15 / 16), 2 - 0.25 * 5.25 / sqrt(50.5 * 15 / 16)},
    };
    for (assay_optimizer optimizer = ASSAY_SGD; optimizer <= ASSAY_ADAMW; optimizer++) {
        struct draft draft = sealed(version_1(optimizer));
        assay_trainer *trainer = open_trainer(network.model, version_1_options(optimizer));
        ASSERT_OK(resume_from(trainer, draft));
        assert_int_equal(assay_trainer_describe(trainer)->steps, 3);

        struct bytes written;
        ASSERT_OK(assay_trainer_save(trainer, scratch_path, &test_error));
        ASSERT_OK(file_map(scratch_path, &written, &test_error));
        assert_int_equal(written.length, draft.length);
        assert_memory_equal(written.data, draft.bytes, draft.length);
        file_unmap(&written);

        ASSERT_NEAR(train(trainer, &data, 1).loss, (2.5 * 2.5 + 5 * 5) / 2, 0);
        for (size_t i = 0; i < 2; i++)
            ASSERT_NEAR(floats_of(trainer, "dense.1")[i], expected[optimizer][i], 1e-6);
        assay_trainer_close(trainer);
    }
    network_close(&network);
}

static void assert_untouched(assay_trainer *trainer, assay_trainer *fresh) {
    assert_true(same_weights(trainer, fresh));
    assert_int_equal(assay_trainer_describe(trainer)->steps, 0);
    ASSERT_NEAR(assay_trainer_describe(trainer)->learning_rate, assay_trainer_describe(fresh)->learning_rate, 0);
}

static void a_bad_file_leaves_the_trainer_untouched(void **state) {
    (void)state;
    struct network network = dense_network(1, 2, NULL);
    assay_train_options options = version_1_options(ASSAY_SGD);
    assay_trainer *trainer = open_trainer(network.model, options), *fresh = open_trainer(network.model, options);
    const struct draft open = version_1(ASSAY_SGD), good = sealed(open);
    for (size_t i = 0; i < good.length; i++) {
        struct draft cut = good, flipped = good;
        cut.length = i;
        flipped.bytes[i] = (uint8_t)(flipped.bytes[i] ^ 1U << i % 8);
        ASSERT_FAILS(resume_from(trainer, cut), ASSAY_BAD_FILE, i ? "truncated" : "empty");
        ASSERT_FAILS(resume_from(trainer, flipped), ASSAY_BAD_FILE,
                     i < 8    ? "not a checkpoint"
                     : i < 24 ? ""
                              : "damaged");
        if (i >= 24 && i < open.length)
            ASSERT_FAILS(resume_from(trainer, sealed(cut)), ASSAY_BAD_FILE, "malformed");
    }
    struct draft newer = open;
    newer.bytes[8] = 2;
    ASSERT_FAILS(resume_from(trainer, sealed(newer)), ASSAY_UNSUPPORTED, "version 2");
    ASSERT_FAILS(assay_trainer_resume(trainer, "no such file", &test_error), ASSAY_BAD_FILE, "no such file");
    assert_untouched(trainer, fresh);

    for (size_t i = 24; i < open.length; i++) { /* with a checksum that fits, any answer but a crash will do */
        struct draft forged = open;
        forged.bytes[i] = 0xff;
        assert_int_not_equal(resume_from(trainer, sealed(forged)), ASSAY_INTERNAL);
    }
    assay_trainer_close(trainer);
    assay_trainer_close(fresh);
    network_close(&network);
}

static void assert_refused(struct network network, assay_train_options options, const char *message) {
    assay_trainer *trainer = open_trainer(network.model, options), *fresh = open_trainer(network.model, options);
    ASSERT_FAILS(resume_from(trainer, sealed(version_1(ASSAY_SGD))), ASSAY_BAD_INPUT, message);
    assert_untouched(trainer, fresh);
    assay_trainer_close(trainer);
    assay_trainer_close(fresh);
    network_close(&network);
}

static void another_run_is_refused(void **state) {
    (void)state;
    const assay_train_options same = version_1_options(ASSAY_SGD);
    assay_train_options batched = same, seeded = same, shuffled = same, thawed = same;
    batched.batch_size = 2;
    seeded.seed = 1;
    shuffled.shuffle = true;
    thawed.frozen_count = 0;
    assert_refused(dense_network(1, 2, NULL), version_1_options(ASSAY_ADAMW), "with SGD");
    assert_refused(dense_network(1, 2, NULL), batched, "batch of 1");
    assert_refused(dense_network(1, 2, NULL), seeded, "seed 9");
    assert_refused(dense_network(1, 2, NULL), shuffled, "without shuffling");
    assert_refused(dense_network(1, 2, NULL), thawed, "\"dense.2\" is frozen");
    assert_refused(dense_network(2, 2, NULL), same, "\"dense.1\" is 1x2, not 2x2");
    assert_refused(image_network(false, NULL), same, "no weight \"conv.1\"");
}

static void another_rate_is_kept(void **state) {
    (void)state;
    struct network network = dense_network(1, 2, NULL);
    assay_train_options options = version_1_options(ASSAY_SGD);
    options.learning_rate = 0.125;
    assay_trainer *trainer = open_trainer(network.model, options);
    ASSERT_OK(resume_from(trainer, sealed(version_1(ASSAY_SGD))));
    ASSERT_NEAR(assay_trainer_describe(trainer)->learning_rate, 0.125, 0);
    assay_trainer_close(trainer);
    network_close(&network);
}

/* ---- Whole runs ---- */

static void a_resumed_run_reaches_the_same_bits(void **state) {
    (void)state;
    struct network network = image_network(true, NULL);
    assay_dataset data = random_images(&network, 10);
    assay_tensor filter = network_data(&network, SHAPE(8, 3, 3, 3));
    assay_train_options options = {.batch_size = 4, .shuffle = true, .seed = 3, .frozen = (const char *[]){"conv"}};
    for (size_t i = 0; i < 4; i++) {
        options.optimizer = i % 2 ? ASSAY_ADAMW : ASSAY_SGD;
        options.momentum = i % 2 ? 0 : 0.9;
        options.frozen_count = i / 2;
        assay_trainer *saved = open_trainer(network.model, options), *resumed = open_trainer(network.model, options);
        ASSERT_OK(assay_trainer_set_weight(saved, "conv.1", &filter, &test_error));
        train(saved, &data, 3);
        ASSERT_OK(assay_trainer_set_learning_rate(saved, 0.003, &test_error));
        ASSERT_OK(assay_trainer_save(saved, scratch_path, &test_error));
        train(resumed, &data, 2);
        ASSERT_OK(assay_trainer_resume(resumed, scratch_path, &test_error));
        ASSERT_NEAR(train(resumed, &data, 4).loss, train(saved, &data, 4).loss, 0);
        assert_true(same_weights(saved, resumed));
        assay_trainer_close(saved);
        assay_trainer_close(resumed);
    }
    network_close(&network);
}

static void weights_that_are_not_finite_leave_the_last_checkpoint(void **state) {
    (void)state;
    struct network network = dense_network(1, 2, NULL);
    float x[] = {1e10F}, targets[2] = {0};
    assay_dataset data = dataset_of(&network, (assay_tensor){ASSAY_FLOAT32, SHAPE(1, 1), x},
                                    (assay_tensor){ASSAY_FLOAT32, SHAPE(1, 2), targets});
    assay_train_options options = {.batch_size = 1, .loss = ASSAY_SQUARED_ERROR, .learning_rate = 1e30};
    assay_trainer *trainer = open_trainer(network.model, options), *fresh = open_trainer(network.model, options);
    ASSERT_OK(assay_trainer_save(trainer, scratch_path, &test_error));
    train(trainer, &data, 1);
    ASSERT_FAILS(assay_trainer_save(trainer, scratch_path, &test_error), ASSAY_BAD_INPUT, "\"dense.1\" is not finite");
    ASSERT_OK(assay_trainer_resume(trainer, scratch_path, &test_error));
    assert_untouched(trainer, fresh);
    assay_trainer_close(trainer);
    assay_trainer_close(fresh);
    network_close(&network);
}

static void a_built_model_is_written_with_its_new_weights(void **state) {
    (void)state;
    struct network network = image_network(true, NULL);
    assay_dataset data = random_images(&network, 8);
    assay_train_options options = {.batch_size = 4};
    assay_trainer *trainer = open_trainer(network.model, options);
    double first = evaluate(trainer, &data).loss;
    train(trainer, &data, 10);
    double last = evaluate(trainer, &data).loss;
    assert_true(last < 0.9 * first);
    assay_model *frozen, *written;
    ASSERT_OK(assay_trainer_freeze(trainer, NULL, &frozen, &test_error));
    assay_trainer_close(trainer);
    const char *const formats[] = {"onnx", "tflite", "circle"};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        assay_write_options how = {.size = sizeof how, .format = formats[i]};
        ASSERT_OK(assay_model_write(frozen, scratch_path, &how, &test_error));
        ASSERT_OK(assay_model_open(scratch_path, NULL, &written, &test_error));
        trainer = open_trainer(written, options);
        ASSERT_NEAR(evaluate(trainer, &data).loss, last, 1e-5);
        assay_trainer_close(trainer);
        assay_model_close(written);
    }
    assay_model_close(frozen);
    network_close(&network);
}

static void any_allocation_may_fail(void **state) {
    (void)state;
    struct counting_allocator counter;
    counting_allocator_start(&counter);
    struct network network = dense_network(200, 200, &counter.allocator); /* too large for an arena's spare room */
    assay_train_options options = {.frozen = (const char *[]){"dense.1"}, .frozen_count = 1};
    assay_trainer *saved = open_trainer(network.model, options), *fresh = open_trainer(network.model, options);
    assay_tensor matrix = network_data(&network, SHAPE(200, 200)), bias = network_data(&network, SHAPE(200));
    ASSERT_OK(assay_trainer_set_weight(saved, "dense.1", &matrix, &test_error));
    ASSERT_OK(assay_trainer_set_weight(saved, "dense.2", &bias, &test_error));
    size_t blocks = counter.live_blocks;
    assay_status status;
    do {
        assay_trainer *trainer = open_trainer(network.model, options);
        refuse_next_request(&counter);
        status = assay_trainer_save(saved, scratch_path, &test_error);
        if (status == ASSAY_OK)
            status = assay_trainer_resume(trainer, scratch_path, &test_error);
        assert_true(same_weights(trainer, status == ASSAY_OK ? saved : fresh));
        assay_trainer_close(trainer);
        assert_int_equal(counter.live_blocks, blocks);
    } while (met_refusal(&counter, status));
    assert_true(counter.turn > 3);
    assay_trainer_close(saved);
    assay_trainer_close(fresh);
    network_close(&network);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(version_1_is_read_and_written),
        cmocka_unit_test(a_bad_file_leaves_the_trainer_untouched),
        cmocka_unit_test(another_run_is_refused),
        cmocka_unit_test(another_rate_is_kept),
        cmocka_unit_test(a_resumed_run_reaches_the_same_bits),
        cmocka_unit_test(weights_that_are_not_finite_leave_the_last_checkpoint),
        cmocka_unit_test(a_built_model_is_written_with_its_new_weights),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, make_scratch_file, remove_scratch_file);
}
