/* How a shared library describes the model in it, to Assay and to its own entry points for onnx-mlir. Libraries outlive
 * the Assay that made them: any change here takes a new version. */
#ifndef AOT_CARRIED_COMPILED_LIBRARY_H
#define AOT_CARRIED_COMPILED_LIBRARY_H

#include <stddef.h>
#include <stdint.h>

enum { LIBRARY_VERSION = 1 };

/* The one symbol that Assay looks for: a pointer to a struct library. */
#define LIBRARY_SYMBOL "assay_compiled_library"

struct library_port {
    const char *name;
    int32_t dtype, onnx_mlir_type;
    int32_t rank;
    const int64_t *dims;
    double random_low, random_width; /* the values that suit an input */
};

struct library {
    int32_t version;
    const char *producer, *target, *isa;
    size_t threads, arena_bytes, weight_bytes;
    double flops; /* 0 if they depend on the data */
    int32_t roundings_flip;
    size_t input_count, output_count;
    const struct library_port *ports; /* the inputs, then the outputs */
    int (*run)(void *const *port_data, void *arena);
    void (*reset)(void *arena); /* NULL for a model without state */

    /* For onnx-mlir's queries. The tagged entry point comes second. */
    const char *entry_points[3];
    const char *input_signature, *output_signature, *compilation_info;
};

#endif
