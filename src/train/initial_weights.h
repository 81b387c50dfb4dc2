/* The values that weights start with: Glow's, from the same stream. */
#ifndef TRAIN_INITIAL_WEIGHTS_H
#define TRAIN_INITIAL_WEIGHTS_H

#include "base/twister.h"

static const float INITIAL_BIAS = 0.1F;

/* Seed 0 stands for the generator's standard start, which is where Glow begins. */
struct twister initial_weights_start(uint64_t seed);
/* Uniform within sqrt(3 / fan_in) of zero, in storage order. */
void initial_weights_draw(struct twister *twister, size_t fan_in, float *weights, size_t count);

#endif
