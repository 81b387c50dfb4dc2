/* MT19937, by Matsumoto and Nishimura, for streams that must match those of other programs. */
#ifndef BASE_TWISTER_H
#define BASE_TWISTER_H

#include <stddef.h>
#include <stdint.h>

enum { TWISTER_WORDS = 624 };

struct twister {
    uint32_t state[TWISTER_WORDS];
    size_t next;
};

void twister_seed(struct twister *twister, uint32_t seed);
uint32_t twister_draw(struct twister *twister);

#endif
