/* A TFLite or Circle file in memory. The two formats differ in a few slots and codes, and those differences end here:
 * parsing gives this, the importer reads it, and writers fill it in. Everything lives in an arena or in the file. */
#ifndef FORMATS_TFLITE_MODEL_H
#define FORMATS_TFLITE_MODEL_H

#include "base/file.h"
#include "base/memory.h"
#include "graph/type.h"

enum tflite_dialect { DIALECT_TFLITE, DIALECT_CIRCLE };

/* Vectors are aligned copies. An absent one has NULL items, which is not the same as an empty one. */
struct int32_vector {
    const int32_t *items;
    size_t count;
};

struct float_vector {
    const float *items;
    size_t count;
};

struct int64_vector {
    const int64_t *items;
    size_t count;
};

struct tflite_tensor {
    const char *name; /* never NULL */
    int32_t type;     /* the file's code; see tflite_dtype */
    struct int32_vector shape, shape_signature;
    bool has_rank, is_variable;
    uint32_t buffer;
    struct float_vector min, max, scales;
    struct int64_vector zero_points;
    int32_t quantized_dimension;
    /* What of the tensor this struct cannot hold, such as "sparse storage"; otherwise NULL. */
    const char *unsupported;
};

enum { TFLITE_MAX_OPTIONS = 12 };

/* One field of an options table. An absent scalar holds the schema's default. */
struct tflite_option {
    bool present;
    int64_t integer; /* of an integer, an enum or a bool */
    float real;
    struct int32_vector integers;
    const char *text;
};

struct tflite_operator {
    int32_t code; /* enum tflite_code; Circle's own are negative */
    int32_t version;
    const char *custom_name;
    struct int32_vector inputs, outputs, intermediates; /* checked tensor indices; an input may be -1 */
    /* By slot. A writer sets `present` on those it fills in, and the table's type follows from `code`. */
    bool has_options;
    struct tflite_option options[TFLITE_MAX_OPTIONS];
    struct bytes custom_options;
    /* What of the operator this struct cannot hold, such as an option newer than we know; otherwise NULL. */
    const char *unsupported;
};

struct tflite_subgraph {
    const char *name;
    struct LIST_OF(struct tflite_tensor) tensors;
    struct LIST_OF(struct tflite_operator) operators;
    struct int32_vector inputs, outputs; /* checked tensor indices */
};

struct tflite_named_index {
    const char *name;
    uint32_t index;
};

struct tflite_named_indices LIST_OF(struct tflite_named_index);

struct tflite_signature {
    const char *key;
    uint32_t subgraph;
    struct tflite_named_indices inputs, outputs; /* of that subgraph's tensors */
};

struct tflite_model {
    enum tflite_dialect dialect;
    const char *description;
    struct LIST_OF(struct tflite_subgraph) subgraphs; /* at least one */
    struct LIST_OF(struct bytes) buffers;             /* the first is empty; data may be unaligned */
    struct tflite_named_indices metadata;             /* of buffers */
    struct LIST_OF(struct tflite_signature) signatures;
    struct bytes appended_archive; /* the zip of label files and such that may follow the FlatBuffer */
};

/* By the file's identifier. */
bool tflite_recognise(struct bytes file);
/* Checks every offset and index. The model borrows from `file`. */
MUST_USE assay_status tflite_parse(struct bytes file, struct arena *arena, struct tflite_model *model,
                                   assay_error *error);
/* Refuses by name what the dialect cannot express. The bytes lie in the arena. */
MUST_USE assay_status tflite_serialize(const struct tflite_model *model, enum tflite_dialect dialect,
                                       struct arena *arena, struct bytes *file, assay_error *error);

/* "CONV_2D", or a custom operator's own name. Never NULL. */
const char *tflite_operator_name(const struct tflite_operator *op);
/* Whether the option is absent or says what its absence would. */
bool tflite_option_is_default(const struct tflite_operator *op, size_t slot);
/* ASSAY_NO_DTYPE for a type that Assay lacks. */
assay_dtype tflite_dtype(int32_t type);
const char *tflite_type_name(int32_t type);
/* -1 for a type that the format lacks. */
int32_t tflite_type_code(assay_dtype dtype);

#endif
