/* Training built networks through the public API. Any failure fails the test. */
#ifndef SUPPORT_TRAINING_H
#define SUPPORT_TRAINING_H

#include "support/layers.h"

#include <assay/train.h>

/* network_finish, after naming each float constant for its node and its place there: "dense.1". */
void finish_trainable(struct network *network, struct value *output);
/* input0 [1, inputs] > dense */
struct network dense_network(int64_t inputs, int64_t outputs, const assay_allocator *allocator);

enum { IMAGE_CLASSES = 4 };

/* input0 [1, 3, 6, 6] > conv > norm > relu > pool > flat > dropout > dense > softmax. Without `is_noisy` it lacks the
 * two layers that make a sample's loss depend on its batch. */
struct network image_network(bool is_noisy, const assay_allocator *allocator);

/* One input, in the network's memory. */
assay_dataset dataset_of(struct network *network, assay_tensor input, assay_tensor labels);
/* Of int32, from 0 to classes - 1. */
assay_tensor random_labels(struct network *network, assay_shape shape, int classes);
assay_dataset random_images(struct network *network, int64_t count);

/* No threads means one. */
assay_trainer *open_trainer(const assay_model *model, assay_train_options options);
assay_score train(assay_trainer *trainer, const assay_dataset *data, size_t steps);
assay_score evaluate(assay_trainer *trainer, const assay_dataset *data);

const assay_weight *weight_named(assay_trainer *trainer, const char *name);
const float *floats_of(assay_trainer *trainer, const char *name);
/* To the bit. */
bool same_weights(assay_trainer *a, assay_trainer *b);

void check_near(const char *file, int line, double actual, double expected, double tolerance);
#define ASSERT_NEAR(actual, expected, tolerance) check_near(__FILE__, __LINE__, actual, expected, tolerance)

#endif
