/* Running a model whose file fixes the batch size on a batch of another. */
#ifndef TRAIN_FIXED_BATCH_H
#define TRAIN_FIXED_BATCH_H

#include "train/forward.h"

/* forward_build, unless the model would then fail or mix its samples, as one does that puts its sequence before its
 * batch. Such a model is repeated, with the same weights, for each part of the batch that has the file's size. */
struct value *forward_build_any_batch(const struct forward_pass *pass);

#endif
