/* Builds graphs, checking types and inferring shapes on the spot. A builder remembers its first failure and from then
 * on does nothing and returns NULL, so a caller chains calls and checks `status` once. */
#ifndef GRAPH_BUILDER_H
#define GRAPH_BUILDER_H

#include "graph/op.h"

struct builder {
    struct graph *graph;
    struct arena *arena;
    const struct source_node *source; /* given to every new node and constant */
    bool shares_data;                 /* the arena outlives every plan */
    struct thread_pool *pool;         /* on which constants are folded; may be NULL */
    double folding_work;              /* done so far, less what the constants themselves account for */
    assay_status status;
    assay_error *error;
};

/* Starts an empty graph in the arena. */
struct builder builder_start(struct arena *arena, assay_error *error);

PRINTF_LIKE(3) void builder_fail(struct builder *builder, assay_status status, const char *format, ...);
/* Zeroed memory in the graph's arena; running out fails the builder. */
void *builder_allocate(struct builder *builder, size_t count, size_t item_size);

/* Names are borrowed. */
struct value *builder_input(struct builder *builder, const char *name, const struct type *type);
void builder_output(struct builder *builder, struct value *value);
/* A variable that starts as the constant `initial`. Add variables after all inputs; after all outputs, call
 * builder_output with the next value of each, in the same order. */
struct value *builder_variable(struct builder *builder, const char *name, struct value *initial);

/* Borrows `data`, which must live as long as the graph. */
struct value *builder_constant(struct builder *builder, const struct type *type, const void *data);
/* A constant for the caller to fill in through *data, which starts as zeros. */
struct value *builder_new_constant(struct builder *builder, const struct type *type, void **data);
struct value *builder_scalar(struct builder *builder, assay_dtype dtype, double value);
/* A vector of int64. */
struct value *builder_integers(struct builder *builder, const int64_t *values, size_t count);
/* Gives a misaligned constant an aligned copy of its data. Any other value, or NULL, stays as it is. */
void builder_align(struct builder *builder, struct value *value);

struct node_spec {
    const struct op *op;
    const void *attrs; /* copied; NULL for all zeros */
    struct value *const *inputs;
    size_t input_count;
    size_t output_count; /* 0 means 1 */
    const struct graph *subgraphs[MAX_SUBGRAPHS];
    enum rounding rounding;
    /* The first output's dtype and quantization, where the inputs do not imply them. Its shape is ignored. */
    const struct type *result;
};

/* For building the same node on other inputs. */
struct node_spec node_spec_of(const struct node *node, struct value *const *inputs);

struct node *builder_node(struct builder *builder, const struct node_spec *spec);
/* The result of a node with one output. */
struct value *builder_apply(struct builder *builder, const struct op *op, const void *attrs,
                            struct value *const *inputs, size_t input_count);

/* BUILD(builder, &op_matmul, &attrs, a, b) */
#define BUILD(builder, op, attrs, ...)                                                                                 \
    builder_apply(builder, op, attrs, (struct value *[]){__VA_ARGS__},                                                 \
                  sizeof((struct value *[]){__VA_ARGS__}) / sizeof(struct value *))

#endif
