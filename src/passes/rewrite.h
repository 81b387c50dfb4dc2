/* What passes are made of. A pass changes builder->graph in place, and reports a failure through the builder. */
#ifndef PASSES_REWRITE_H
#define PASSES_REWRITE_H

#include "graph/builder.h"
#include "ops/ops.h"

struct pass {
    const char *name;
    void (*run)(struct builder *builder);
};

/* Runs a NULL-terminated list of passes, and checks the graph that they leave. */
MUST_USE assay_status passes_run(struct builder *builder, const struct pass *const *passes);

/* May build nodes, which go before `node`, and then replace its outputs or change it with node_become. */
typedef void rewrite_rule(struct builder *builder, struct node *node, void *state);

/* Offers each node to the rule in order, then drops dead code. Use counts are those from before the sweep. */
void rewrite_graph(struct builder *builder, rewrite_rule *rule, void *state);
void remove_dead_code(struct graph *graph);

/* All later uses of `old` go to `replacement`, which takes on its origins too. */
void value_replace(struct builder *builder, struct value *old, struct value *replacement);
/* Whether one may replace the other where both exist already. Without a limit, a value could gather any number of
 * origins. */
bool values_may_merge(const struct value *a, const struct value *b);
/* value_replace if they may merge; otherwise the node that makes `old` stays. */
void value_merge(struct builder *builder, struct value *old, struct value *equal);
/* Records that `heir` is `original` permuted by `layout`. */
void value_inherit_origins(struct builder *builder, struct value *heir, const struct value *original,
                           const struct permutation *layout);

/* Turns the node into another that gives the same outputs. The attributes and the inputs are copied. */
void node_become(struct builder *builder, struct node *node, const struct op *op, const void *attrs,
                 struct value *const *inputs, size_t input_count);

/* A copy of the node's attributes, for changing. */
void *node_copy_attrs(struct builder *builder, const struct node *node);

/* For an output of the node just built: if its inputs are constants, takes the node back and turns its outputs into
 * constants too. Returns the value. */
struct value *value_fold(struct builder *builder, struct value *value);
/* Whether the node can be folded within what is left of the graph's allowance, which it then takes from. That keeps a
 * small file from asking for any amount of work before its first run. */
bool builder_affords_folding(struct builder *builder, const struct node *node);

#endif
