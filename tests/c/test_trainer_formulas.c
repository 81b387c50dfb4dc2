/* What a trainer computes, against the formulas written out. */
#include "support/training.h"

#include <string.h>

static const char *const BACKENDS[] = {"reference", "cpu"};

/* ---- A dense layer, trained in double ---- */

enum { INPUTS = 3, OUTPUTS = 4, BIAS_AT = INPUTS * OUTPUTS, WEIGHTS = BIAS_AT + OUTPUTS, SAMPLES = 7, BATCH = 3 };

struct by_hand {
    assay_train_options options;
    double weights[WEIGHTS], first[WEIGHTS], second[WEIGHTS];
    size_t steps;
};

static double target_of(const assay_tensor *labels, size_t sample, size_t output) {
    if (labels->dtype == ASSAY_INT32)
        return ((const int32_t *)labels->data)[sample] == (int32_t)output;
    return ((const float *)labels->data)[sample * OUTPUTS + output];
}

/* Returns the sample's loss, and adds its gradient. */
static double add_sample(const struct by_hand *hand, const assay_dataset *data, size_t sample, double *gradient) {
    const float *x = (const float *)data->inputs->data + sample * INPUTS;
    double y[OUTPUTS], total = 0, shares = 0, loss = 0;
    for (size_t j = 0; j < OUTPUTS; j++) {
        y[j] = hand->weights[BIAS_AT + j];
        for (size_t i = 0; i < INPUTS; i++)
            y[j] += x[i] * hand->weights[i * OUTPUTS + j];
        total += exp(y[j]);
        shares += target_of(data->labels, sample, j);
    }
    for (size_t j = 0; j < OUTPUTS; j++) {
        double target = target_of(data->labels, sample, j), factor = hand->options.glow_formula ? 0.5 : 1.0 / OUTPUTS;
        bool is_squared = hand->options.loss == ASSAY_SQUARED_ERROR;
        double slope = is_squared ? 2 * factor * (y[j] - target) : shares * exp(y[j]) / total - target;
        loss += is_squared ? factor * pow(y[j] - target, 2) : target * (log(total) - y[j]);
        gradient[BIAS_AT + j] += slope;
        for (size_t i = 0; i < INPUTS; i++)
            gradient[i * OUTPUTS + j] += slope * x[i];
    }
    return loss;
}

static void descend_sgd(struct by_hand *hand, size_t i, double sum) {
    const assay_train_options *options = &hand->options;
    double decay = options->l1 * (hand->weights[i] < 0 ? -1 : 1) + options->l2 * hand->weights[i];
    double gradient = options->glow_formula ? (sum + decay) / BATCH : sum / BATCH + decay;
    hand->first[i] = options->momentum * hand->first[i] - options->learning_rate * gradient;
    hand->weights[i] += hand->first[i];
}

static void descend_adamw(struct by_hand *hand, size_t i, double sum) {
    const assay_train_options *options = &hand->options;
    double beta1 = options->beta1 != 0 ? options->beta1 : 0.9, beta2 = options->beta2 != 0 ? options->beta2 : 0.999;
    hand->first[i] = beta1 * hand->first[i] + (1 - beta1) * sum / BATCH;
    hand->second[i] = beta2 * hand->second[i] + (1 - beta2) * pow(sum / BATCH, 2);
    double mean = hand->first[i] / (1 - pow(beta1, (double)hand->steps));
    double spread = sqrt(hand->second[i] / (1 - pow(beta2, (double)hand->steps)));
    double step = mean / (spread + (options->epsilon != 0 ? options->epsilon : 1e-8));
    hand->weights[i] -= options->learning_rate * (options->weight_decay * hand->weights[i] + step);
}

static double step_by_hand(struct by_hand *hand, const assay_dataset *data) {
    double sums[WEIGHTS] = {0}, loss = 0;
    for (size_t i = 0; i < BATCH; i++)
        loss += add_sample(hand, data, (hand->steps * BATCH + i) % SAMPLES, sums) / BATCH;
    hand->steps++;
    for (size_t i = 0; i < WEIGHTS; i++)
        (hand->options.optimizer == ASSAY_SGD ? descend_sgd : descend_adamw)(hand, i, sums[i]);
    return loss;
}

static double dense_weight(assay_trainer *trainer, size_t i) {
    return i < BIAS_AT ? floats_of(trainer, "dense.1")[i] : floats_of(trainer, "dense.2")[i - BIAS_AT];
}

/* They are refused until each row adds up to 1. */
static void make_shares(assay_trainer *trainer, const assay_dataset *data) {
    ASSERT_FAILS(assay_trainer_run(trainer, data, 1, NULL, &test_error), ASSAY_BAD_INPUT, "choose the squared error");
    float(*rows)[OUTPUTS] = data->labels->data;
    for (size_t sample = 0; sample < SAMPLES; sample++) {
        float sum = 0;
        for (size_t j = 0; j < OUTPUTS; j++)
            sum += rows[sample][j];
        for (size_t j = 0; j < OUTPUTS; j++)
            rows[sample][j] /= sum;
    }
}

static void follow_by_hand(assay_train_options options, bool has_float_labels) {
    for (size_t backend = 0; backend < COUNT_OF(BACKENDS); backend++) {
        struct network network = dense_network(INPUTS, OUTPUTS, NULL);
        assay_tensor x = network_data(&network, SHAPE(SAMPLES, INPUTS));
        network.input_fill = FILL_POSITIVE;
        assay_dataset data = dataset_of(&network, x,
                                        has_float_labels ? network_data(&network, SHAPE(SAMPLES, OUTPUTS))
                                                         : random_labels(&network, SHAPE(SAMPLES), OUTPUTS));
        options.backend = BACKENDS[backend];
        options.batch_size = BATCH;
        assay_trainer *trainer = open_trainer(network.model, options);
        if (has_float_labels && options.loss == ASSAY_CROSS_ENTROPY)
            make_shares(trainer, &data);
        struct by_hand hand = {.options = options};
        for (size_t i = 0; i < WEIGHTS; i++)
            hand.weights[i] = dense_weight(trainer, i);
        for (int step = 0; step < 8; step++) {
            if (step == 5)
                ASSERT_OK(assay_trainer_set_learning_rate(trainer, hand.options.learning_rate /= 2, &test_error));
            ASSERT_NEAR(train(trainer, &data, 1).loss, step_by_hand(&hand, &data), 1e-5);
        }
        for (size_t i = 0; i < WEIGHTS; i++)
            ASSERT_NEAR(dense_weight(trainer, i), hand.weights[i], 1e-5);

        double loss = 0, unused[WEIGHTS] = {0};
        for (size_t sample = 0; sample < SAMPLES; sample++)
            loss += add_sample(&hand, &data, sample, unused) / SAMPLES;
        assay_score score = evaluate(trainer, &data); /* whose last batch is short */
        assert_int_equal(score.samples, SAMPLES);
        ASSERT_NEAR(score.loss, loss, 1e-5);
        assay_trainer_close(trainer);
        network_close(&network);
    }
}

static void sgd_follows_its_formula(void **state) {
    (void)state;
    assay_train_options options = {.learning_rate = 0.1};
    follow_by_hand(options, false);
    options.momentum = 0.9;
    follow_by_hand(options, false);
    options.l1 = 0.02;
    options.l2 = 0.05;
    follow_by_hand(options, false);
    options.glow_formula = true;
    follow_by_hand(options, false);
}

static void adamw_follows_its_formula(void **state) {
    (void)state;
    assay_train_options options = {.optimizer = ASSAY_ADAMW, .learning_rate = 0.05};
    follow_by_hand(options, false);
    options.weight_decay = 0.1;
    options.beta1 = 0.7;
    options.beta2 = 0.9;
    options.epsilon = 0.01;
    follow_by_hand(options, false);
}

static void labels_may_be_shares_or_targets(void **state) {
    (void)state;
    follow_by_hand((assay_train_options){.learning_rate = 0.1}, true);
    follow_by_hand((assay_train_options){.learning_rate = 0.1, .loss = ASSAY_SQUARED_ERROR}, true);
    follow_by_hand((assay_train_options){.learning_rate = 0.1, .loss = ASSAY_SQUARED_ERROR, .glow_formula = true},
                   true);
}

/* ---- Shapes of labels ---- */

/* Its scores are its input. */
static struct network passing_network(assay_shape shape, int32_t softmax_axis) {
    struct network network = network_start(3, NULL);
    struct value *x = network_input(&network, ASSAY_FLOAT32, shape);
    network.weight_fill = FILL_ONES;
    x = add_binary(&network, "prelu", BINARY_PRELU, x, network_weights(&network, SHAPE(1), 1));
    if (softmax_axis)
        x = NODE(&network, "softmax", &op_softmax, &(struct softmax_attrs){.axis = softmax_axis}, x);
    finish_trainable(&network, x);
    return network;
}

static assay_score score_by_hand(const assay_dataset *data, int axis) {
    const assay_shape *shape = &data->inputs->shape;
    size_t classes = (size_t)shape->dims[axis], inner = shape_span(shape, axis + 1, shape->rank);
    size_t count = shape_count(shape) / classes;
    assay_score score = {0};
    for (size_t i = 0; i < count; i++) {
        const float *x = (const float *)data->inputs->data + i / inner * classes * inner + i % inner;
        double right = x[(size_t)((const int32_t *)data->labels->data)[i] * inner], total = 0, highest = -INFINITY;
        for (size_t k = 0; k < classes; k++) {
            total += exp((double)x[k * inner]);
            highest = fmax(highest, x[k * inner]);
        }
        score.loss += (log(total) - right) / (double)count;
        score.accuracy += (right == highest) / (double)count;
    }
    return score;
}

static void labels_find_the_axis_of_the_classes(void **state) {
    (void)state;
    const struct {
        assay_shape scores, labels;
        int axis;
        bool has_softmax;
    } cases[] = {
        {SHAPE(6, 4), SHAPE(6), 1, false},
        {SHAPE(6, 4), SHAPE(6, 1), 1, true},
        {SHAPE(6, 4, 1, 1), SHAPE(6), 1, false},
        {SHAPE(6, 1, 4), SHAPE(6), 2, false},
        {SHAPE(6, 5, 4), SHAPE(6, 5), 2, false},
        {SHAPE(6, 4, 4), SHAPE(6, 4), 1, true},
        {SHAPE(6, 4, 3, 5), SHAPE(6, 3, 5), 1, false},
        {SHAPE(6, 4, 3, 5), SHAPE(6, 1, 3, 5), 1, true},
        {SHAPE(6, 3, 5, 4), SHAPE(6, 3, 5), 3, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assay_shape declared = cases[i].scores;
        declared.dims[0] = 1;
        struct network network = passing_network(declared, cases[i].has_softmax ? cases[i].axis : 0);
        assay_tensor x = network_data(&network, cases[i].scores);
        assay_dataset data = dataset_of(&network, x, random_labels(&network, cases[i].labels, 4));
        assay_score expected = score_by_hand(&data, cases[i].axis);
        for (size_t batch = 1; batch <= 10; batch += 3) {
            assay_trainer *trainer = open_trainer(network.model, (assay_train_options){.batch_size = batch});
            assay_score score = evaluate(trainer, &data);
            ASSERT_NEAR(score.loss, expected.loss, 1e-5);
            ASSERT_NEAR(score.accuracy, expected.accuracy, 1e-9);
            assay_trainer_close(trainer);
        }
        assay_trainer *trainer = open_trainer(network.model, (assay_train_options){.batch_size = 6});
        assay_score score = train(trainer, &data, 1);
        ASSERT_NEAR(score.loss, expected.loss, 1e-5);
        ASSERT_NEAR(score.accuracy, expected.accuracy, 1e-6);
        assert_true(evaluate(trainer, &data).loss < expected.loss);
        assay_trainer_close(trainer);
        network_close(&network);
    }
}

/* ---- Layers that act differently in training ---- */

/* With zeros for targets, a step takes half the square of its input from each scale. */
static void dropout_drops_its_share_anew_in_each_step(void **state) {
    (void)state;
    enum { WIDTH = 4000 };
    struct network network = network_start(4, NULL);
    network.input_fill = network.weight_fill = FILL_ONES;
    struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(1, WIDTH));
    x = add_binary(&network, "prelu", BINARY_PRELU, x, network_weights(&network, SHAPE(1), 1));
    x = NODE(&network, "dropout", &op_identity, &(struct identity_attrs){0.2F}, x);
    finish_trainable(&network,
                     add_binary(&network, "scale", BINARY_MUL, x, network_weights(&network, SHAPE(WIDTH), 1)));
    assay_tensor ones = network_data(&network, SHAPE(WIDTH));
    network.input_fill = FILL_ZEROS;
    assay_dataset data = dataset_of(&network, network.inputs[0], network_data(&network, SHAPE(1, WIDTH)));

    static bool was_dropped[WIDTH];
    for (uint64_t run = 0; run < 4; run++) {
        assay_trainer *trainer = open_trainer(network.model, (assay_train_options){.backend = BACKENDS[run % 2],
                                                                                   .batch_size = 1,
                                                                                   .loss = ASSAY_SQUARED_ERROR,
                                                                                   .glow_formula = true,
                                                                                   .learning_rate = 0.5,
                                                                                   .seed = run});
        ASSERT_NEAR(evaluate(trainer, &data).loss, WIDTH / 2.0, 1e-3);
        for (int step = 0; step < 2; step++) {
            ASSERT_OK(assay_trainer_set_weight(trainer, "scale.1", &ones, &test_error));
            train(trainer, &data, 1);
            const float *scales = floats_of(trainer, "scale.1");
            double dropped = 0, dropped_again = 0;
            for (size_t i = 0; i < WIDTH; i++) {
                bool is_dropped = scales[i] == 1;
                ASSERT_NEAR(scales[i], is_dropped ? 1 : 1 - 0.5 * 1.25 * 1.25, 1e-6);
                dropped += is_dropped;
                dropped_again += is_dropped && was_dropped[i];
                was_dropped[i] = is_dropped;
            }
            ASSERT_NEAR(dropped / WIDTH, 0.2, 0.03);
            ASSERT_NEAR(dropped_again / WIDTH, run || step ? 0.2 * 0.2 : 0, 0.015);
        }
        assay_trainer_close(trainer);
    }
    network_close(&network);
}

static void batch_norm_gathers_statistics(void **state) {
    (void)state;
    struct network network = network_start(5, NULL);
    finish_trainable(&network, add_batch_norm(&network, "norm", network_input(&network, ASSAY_FLOAT32, SHAPE(1, 2))));
    float x[] = {1, 10, 2, 10, 6, 13}, zeros[6] = {0};
    const double means[] = {3, 11}, squares[] = {14, 6};
    assay_dataset data = dataset_of(&network, (assay_tensor){ASSAY_FLOAT32, SHAPE(3, 2), x},
                                    (assay_tensor){ASSAY_FLOAT32, SHAPE(3, 2), zeros});
    assay_train_options options = {.batch_size = 3, .loss = ASSAY_SQUARED_ERROR};
    assay_trainer *before = open_trainer(network.model, options), *trainer = open_trainer(network.model, options);
    double loss = train(trainer, &data, 1).loss, expected = 0, evaluated = 0;
    for (size_t c = 0; c < 2; c++) {
        expected += (pow(floats_of(before, "norm.1")[c], 2) + pow(floats_of(before, "norm.2")[c], 2)) / 2;
        double mean = 0.9 * floats_of(before, "norm.3")[c] + 0.1 * means[c];
        double variance = 0.9 * floats_of(before, "norm.4")[c] + 0.1 * squares[c] / 2;
        ASSERT_NEAR(floats_of(trainer, "norm.3")[c], mean, 1e-6);
        ASSERT_NEAR(floats_of(trainer, "norm.4")[c], variance, 1e-6);
        for (size_t n = 0; n < 3; n++) {
            double normal = (x[2 * n + c] - mean) / sqrt(variance + 1e-5);
            evaluated += pow(normal * floats_of(trainer, "norm.1")[c] + floats_of(trainer, "norm.2")[c], 2) / 6;
        }
    }
    ASSERT_NEAR(loss, expected, 1e-4);
    ASSERT_NEAR(evaluate(trainer, &data).loss, evaluated, 1e-5 * evaluated);
    assay_trainer_close(before);
    assay_trainer_close(trainer);
    network_close(&network);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sgd_follows_its_formula),
        cmocka_unit_test(adamw_follows_its_formula),
        cmocka_unit_test(labels_may_be_shares_or_targets),
        cmocka_unit_test(labels_find_the_axis_of_the_classes),
        cmocka_unit_test(dropout_drops_its_share_anew_in_each_step),
        cmocka_unit_test(batch_norm_gathers_statistics),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
