#include "base/twister.h"

enum { TWISTER_REACH = 397 };

void twister_seed(struct twister *twister, uint32_t seed) {
    twister->next = 0;
    for (uint32_t i = 0; i < TWISTER_WORDS; i++) {
        twister->state[i] = seed;
        seed = 1812433253U * (seed ^ seed >> 30) + i + 1;
    }
}

uint32_t twister_draw(struct twister *twister) {
    uint32_t *state = twister->state;
    size_t at = twister->next;
    twister->next = (at + 1) % TWISTER_WORDS;
    uint32_t joined = (state[at] & 0x80000000U) | (state[twister->next] & 0x7fffffffU);
    uint32_t word = state[at] = state[(at + TWISTER_REACH) % TWISTER_WORDS] ^ joined >> 1 ^ (joined & 1) * 0x9908b0dfU;
    word ^= word >> 11;
    word ^= word << 7 & 0x9d2c5680U;
    word ^= word << 15 & 0xefc60000U;
    return word ^ word >> 18;
}
