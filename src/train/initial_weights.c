#include "train/initial_weights.h"

#include <math.h>

enum { STANDARD_SEED = 5489 };

struct twister initial_weights_start(uint64_t seed) {
    struct twister twister;
    twister_seed(&twister, seed ? (uint32_t)(seed ^ seed >> 32) : STANDARD_SEED);
    return twister;
}

void initial_weights_draw(struct twister *twister, size_t fan_in, float *weights, size_t count) {
    double limit = sqrt(3 / (double)(fan_in ? fan_in : 1));
    for (size_t i = 0; i < count; i++) {
        /* Two words make a double, the low one first, as in C++'s uniform_real_distribution. */
        double low = twister_draw(twister), high = twister_draw(twister);
        weights[i] = (float)((low + high * 0x1p32) * 0x1p-64 * 2 * limit - limit);
    }
}
