/* The random inputs of ONE's tflite_loader, bit for bit as it makes them when built with libstdc++. */
#ifndef CLI_LOADER_INPUTS_H
#define CLI_LOADER_INPUTS_H

#include <assay/assay.h>

/* One serves all of a model's inputs, in order. Initialise with {.state = 1}. */
struct loader_generator {
    uint32_t state;
    bool has_spare; /* normal values come in pairs */
    float spare;
};

/* False for a type that it has no values for. */
bool loader_fill(struct loader_generator *generator, assay_tensor *tensor);

#endif
