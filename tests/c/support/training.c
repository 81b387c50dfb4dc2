#include "support/training.h"

#include <string.h>

void finish_trainable(struct network *network, struct value *output) {
    const struct node_list *nodes = &network->builder.graph->nodes;
    for (size_t n = 0; n < nodes->count; n++)
        for (size_t i = 0; i < nodes->items[n]->input_count; i++) {
            struct value *input = nodes->items[n]->inputs[i];
            if (input && input->data && !input->name && input->type.dtype == ASSAY_FLOAT32)
                input->name = arena_format(&network->model->arena, "%s.%zu", nodes->items[n]->source->info.name, i);
        }
    network_finish(network, output);
}

struct network dense_network(int64_t inputs, int64_t outputs, const assay_allocator *allocator) {
    struct network network = network_start(1, allocator);
    struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(1, inputs));
    finish_trainable(&network, add_dense(&network, "dense", x, outputs));
    return network;
}

struct network image_network(bool is_noisy, const assay_allocator *allocator) {
    struct network network = network_start(2, allocator);
    struct value *x = network_input(&network, ASSAY_FLOAT32, SHAPE(1, 3, 6, 6));
    x = add_conv(&network, "conv", x, (struct conv_layer){.outputs = 8, .size = 3, .has_bias = true});
    x = add_relu(&network, "relu", is_noisy ? add_batch_norm(&network, "norm", x) : x);
    x = add_pool(&network, "pool", POOL_MAX, x, square_window(2, 2));
    x = NODE(&network, "flat", &op_reshape, NULL, x, INTEGERS(&network, 1, -1));
    if (is_noisy)
        x = NODE(&network, "dropout", &op_identity, &(struct identity_attrs){0.25F}, x);
    x = add_dense(&network, "dense", x, IMAGE_CLASSES);
    finish_trainable(&network, NODE(&network, "softmax", &op_softmax, &(struct softmax_attrs){.axis = -1}, x));
    return network;
}

assay_dataset dataset_of(struct network *network, assay_tensor input, assay_tensor labels) {
    const assay_tensor *both = arena_copy(&network->model->arena, (assay_tensor[]){input, labels}, 2 * sizeof input);
    if (!both)
        FAIL_TEST("out of memory");
    return (assay_dataset){.size = sizeof(assay_dataset), .inputs = both, .input_count = 1, .labels = both + 1};
}

assay_tensor random_labels(struct network *network, assay_shape shape, int classes) {
    int32_t *labels = ARENA_ARRAY(&network->model->arena, int32_t, shape_count(&shape));
    if (!labels)
        FAIL_TEST("out of memory");
    for (size_t i = 0; i < shape_count(&shape); i++)
        labels[i] = (int32_t)random_real(&network->random, 0, classes);
    return (assay_tensor){ASSAY_INT32, shape, labels};
}

assay_dataset random_images(struct network *network, int64_t count) {
    assay_tensor images = network_data(network, SHAPE(count, 3, 6, 6));
    return dataset_of(network, images, random_labels(network, SHAPE(count), IMAGE_CLASSES));
}

assay_trainer *open_trainer(const assay_model *model, assay_train_options options) {
    options.size = sizeof options;
    options.threads = options.threads ? options.threads : 1;
    assay_trainer *trainer;
    ASSERT_OK(assay_trainer_create(model, &options, &trainer, &test_error));
    return trainer;
}

assay_score train(assay_trainer *trainer, const assay_dataset *data, size_t steps) {
    assay_score score = {.size = sizeof score};
    ASSERT_OK(assay_trainer_run(trainer, data, steps, &score, &test_error));
    return score;
}

assay_score evaluate(assay_trainer *trainer, const assay_dataset *data) {
    assay_score score = {.size = sizeof score};
    ASSERT_OK(assay_trainer_evaluate(trainer, data, &score, &test_error));
    return score;
}

const assay_weight *weight_named(assay_trainer *trainer, const char *name) {
    ASSERT_OK(assay_trainer_fetch_weights(trainer, &test_error));
    const assay_trainer_info *info = assay_trainer_describe(trainer);
    for (size_t i = 0; i < info->weight_count; i++)
        if (strcmp(info->weights[i]->name, name) == 0)
            return info->weights[i];
    FAIL_TEST("there is no weight \"%s\"", name);
}

const float *floats_of(assay_trainer *trainer, const char *name) {
    return weight_named(trainer, name)->tensor.data;
}

bool same_weights(assay_trainer *a, assay_trainer *b) {
    ASSERT_OK(assay_trainer_fetch_weights(a, &test_error));
    const assay_trainer_info *info = assay_trainer_describe(a);
    bool same = info->weight_count == assay_trainer_describe(b)->weight_count;
    for (size_t i = 0; i < info->weight_count && same; i++)
        same = same_bits(&info->weights[i]->tensor, &weight_named(b, info->weights[i]->name)->tensor);
    return same;
}

void check_near(const char *file, int line, double actual, double expected, double tolerance) {
    if (!(fabs(actual - expected) <= tolerance))
        fail_at(file, line, "%.9g in place of %.9g", actual, expected);
}
