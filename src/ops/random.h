/* Random numbers that are a pure function of the node and its inputs, so that runs repeat and can be verified. */
#ifndef OPS_RANDOM_H
#define OPS_RANDOM_H

#include "ops/ops.h"

/* Element i is made from the four words of Philox4x32-10 for the key (seed, stream) and the counter (i, step), each of
 * those low word first. Words 0 and 1 give u in [0, 1), from 27 and 26 high bits; words 2 and 3 give v likewise. */
enum distribution {
    RANDOM_UNIFORM, /* u, rounded down to as many bits as the dtype has */
    RANDOM_NORMAL,  /* sqrt(-2 log(1 - u)) cos(2 pi v) */
    /* RANDOM_UNIFORM with the words taken in turn from a Mersenne Twister, which is seeded with seed + stream. It is
     * the stream of numpy.random.RandomState, and takes no step. */
    RANDOM_TWISTER
};

struct random_attrs {
    enum distribution distribution;
    assay_dtype dtype; /* a float */
    int32_t seed;
    int32_t stream; /* differs from node to node, so that no two draw alike or are taken for the same */
};
extern const struct op op_random; /* shape, [step], one integer that is 0 if left out */

#endif
