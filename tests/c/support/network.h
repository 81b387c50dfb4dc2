/* Builds a model by hand, as an importer would, together with data for its inputs. Any failure fails the test. */
#ifndef SUPPORT_NETWORK_H
#define SUPPORT_NETWORK_H

#include "api/session.h"
#include "graph/builder.h"
#include "ops/ops.h"
#include "probe/random.h"
#include "support/check.h"

enum { MAX_NETWORK_INPUTS = 32 };

/* Floats lie within [-1, 1] before they are scaled. Integers are always random. */
enum fill { FILL_SIGNED, FILL_POSITIVE, FILL_ZEROS, FILL_ONES, FILL_COUNT };

struct network {
    assay_model *model;
    struct builder builder; /* may be swapped for that of a subgraph */
    struct random random;
    enum fill input_fill, weight_fill;
    assay_tensor inputs[MAX_NETWORK_INPUTS]; /* without data where the shape is open */
};

#define SHAPE(...) ((assay_shape){(int32_t)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
static const assay_shape SCALAR = {0};

/* `allocator` may be NULL. */
struct network network_start(uint64_t seed, const assay_allocator *allocator);
void network_output(struct network *network, struct value *value);
/* Adds a last output, unless that is NULL, and completes the model. */
void network_finish(struct network *network, struct value *output);
void network_close(struct network *network);

/* Inputs are named "input0", "input1" and so on. */
struct value *network_input(struct network *network, assay_dtype dtype, assay_shape shape);
struct value *float_input(struct network *network, assay_shape shape);
/* The elements that the input will be given. */
void *input_data(const struct network *network, const struct value *input);
/* Float32 data that lives as long as the model. */
assay_tensor network_data(struct network *network, assay_shape shape);
struct value *network_weights(struct network *network, assay_shape shape, double scale);
/* A constant, with the values converted to its type. */
struct value *network_constant(struct network *network, assay_dtype dtype, assay_shape shape, const double *values);
struct value *network_vector(struct network *network, assay_dtype dtype, const double *values, size_t count);
#define INTEGERS(network, ...) builder_integers(&(network)->builder, COUNTED(int64_t, __VA_ARGS__))
#define FLOATS(network, ...) network_vector(network, ASSAY_FLOAT32, COUNTED(double, __VA_ARGS__))

/* Adds a node of the user's file, whose first result bears the same name. NULL makes a name up. */
struct node *network_node(struct network *network, const char *name, const struct node_spec *spec);
struct value *network_apply(struct network *network, const char *name, const struct op *op, const void *attrs,
                            struct value *const *inputs, size_t input_count);
#define NODE(network, name, op, attrs, ...)                                                                            \
    network_apply(network, name, op, attrs, COUNTED(struct value *, __VA_ARGS__))

#endif
