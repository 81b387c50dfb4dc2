/* Every rounding costs accuracy, so a value is stored only where an integer kernel gains from it: before a product,
 * after a convolution, and on the way from one convolution to the next. A matmul may give floats, as runtimes have
 * kernels for that; so a transformer's attention, normalisation and residual stream stay in float. */
#include "quantize/placement.h"

#include "ops/ops.h"
#include "ops/quantized/integer_ops.h"

#include <math.h>

/* The parts of a concatenation share its scale unless one of them would lose more than two bits by that. */
static const double WIDEST_SHARING = 4;

struct value_facts {
    const struct node *reader; /* the last one */
    bool is_offered;           /* it can be had as integers without another rounding */
    /* Values that share a scale form a tree, whose root has their range and the narrowest span among them. */
    size_t parent;
    double narrowest;
};

struct placer {
    const struct graph *graph;
    const struct calibration *calibrations;
    const bool *keep_float;
    struct value_facts *facts; /* by value id */
    enum role *roles;
    struct storage *storages;
};

input_set stored_inputs(const struct node *node, enum role role) {
    if (role == ROLE_FLOAT || role == ROLE_CLIP)
        return 0;
    return node->op == &op_binary || node->op == &op_concat ? ALL_INPUTS : INPUT(0);
}

/* ---- What each node could be ---- */

static bool is_float_constant(const struct value *value) {
    return value->data && value->type.dtype == ASSAY_FLOAT32 && shape_count(&value->type.shape) > 0;
}

static bool is_product(const struct node *node) {
    if ((node->op != &op_conv && node->op != &op_matmul) || !is_float_constant(node->inputs[LINEAR_WEIGHTS]))
        return false;
    const struct value *bias = node_input(node, LINEAR_BIAS);
    return (!bias || is_float_constant(bias)) &&
           (node->op == &op_conv || node->inputs[LINEAR_WEIGHTS]->type.shape.rank == 2);
}

static bool is_movement(const struct node *node) {
    static const struct op *const MOVEMENTS[] = {
        &op_reshape, &op_flatten, &op_squeeze, &op_unsqueeze, &op_transpose,      &op_slice,         &op_gather,
        &op_concat,  &op_split,   &op_expand,  &op_tile,      &op_depth_to_space, &op_space_to_depth};
    if (node->op == &op_pool)
        return ((const struct pool_attrs *)node->attrs)->kind == POOL_MAX && node->output_count == 1;
    if (node->op == &op_resize)
        return ((const struct resize_attrs *)node->attrs)->mode == RESIZE_NEAREST;
    for (size_t i = 0; i < COUNT_OF(MOVEMENTS); i++)
        if (node->op == MOVEMENTS[i])
            return true;
    return false;
}

static bool is_arithmetic(const struct node *node) {
    if (node->op == &op_unary)
        return ((const struct unary_attrs *)node->attrs)->kind <= UNARY_LAST_ACTIVATION;
    return node->op == &op_pad || has_float_recipe(node->op, node->attrs);
}

/* A node that took over a batch norm answers to both names. */
static bool is_kept(const struct placer *placer, const struct node *node) {
    const struct source_node *own = node->source, *folded = node->outputs[0]->source;
    return (own && placer->keep_float[own->index]) || (folded && placer->keep_float[folded->index]);
}

static const struct node *clip_after(const struct placer *placer, const struct node *node) {
    const struct value *result = node->outputs[0];
    const struct node *reader = result->use_count == 1 ? placer->facts[result->id].reader : NULL;
    bool is_clip = reader && reader->op == &op_unary && ((const struct unary_attrs *)reader->attrs)->kind == UNARY_CLIP;
    return is_clip && (node->op == &op_binary || is_product(node)) ? reader : NULL;
}

static enum role possible_role(const struct placer *placer, const struct node *node) {
    enum role role = is_product(node)      ? ROLE_PRODUCT
                     : is_movement(node)   ? ROLE_MOVEMENT
                     : is_arithmetic(node) ? ROLE_ARITHMETIC
                                           : ROLE_FLOAT;
    const struct node *clip = role == ROLE_FLOAT ? NULL : clip_after(placer, node);
    if (is_kept(placer, node) || (clip && is_kept(placer, clip)))
        return ROLE_FLOAT;
    for (size_t i = 0; i < node->input_count; i++)
        if (input_set_has(stored_inputs(node, role), i) && !placer->calibrations[node->inputs[i]->id].is_known)
            return ROLE_FLOAT;
    for (size_t i = 0; i < node->output_count; i++)
        if (!placer->calibrations[node->outputs[i]->id].is_known)
            return ROLE_FLOAT;
    return role;
}

/* The node whose outputs are those of this one together with its clip. */
static const struct node *last_of_layer(const struct placer *placer, const struct node *node) {
    const struct node *clip = clip_after(placer, node);
    return clip ? clip : node;
}

/* ---- Integers go forwards from convolutions, and are kept as far as a product wants them ---- */

static bool has_offered_inputs(const struct placer *placer, const struct node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        if (input_set_has(stored_inputs(node, placer->roles[node->id]), i) &&
            !placer->facts[node->inputs[i]->id].is_offered)
            return false;
    return true;
}

static void offer_integers(struct placer *placer) {
    const struct node_list *nodes = &placer->graph->nodes;
    for (size_t n = 0; n < nodes->count; n++) {
        placer->roles[n] = possible_role(placer, nodes->items[n]);
        if (placer->roles[n] == ROLE_PRODUCT && nodes->items[n]->op == &op_conv)
            placer->facts[nodes->items[n]->inputs[LINEAR_X]->id].is_offered = true;
    }
    for (size_t n = 0; n < nodes->count; n++) {
        const struct node *node = nodes->items[n], *last = last_of_layer(placer, node);
        if (placer->roles[n] != ROLE_PRODUCT && !has_offered_inputs(placer, node))
            placer->roles[n] = ROLE_FLOAT;
        if (placer->roles[n] == ROLE_FLOAT || placer->roles[n] == ROLE_CLIP)
            continue;
        if (last != node)
            placer->roles[last->id] = ROLE_CLIP;
        for (size_t i = 0; i < last->output_count && node->op != &op_matmul; i++)
            placer->facts[last->outputs[i]->id].is_offered = true;
    }
}

static void want_integers(struct placer *placer, const struct node *node) {
    enum role *role = &placer->roles[node->id];
    if (*role == ROLE_FLOAT || *role == ROLE_CLIP)
        return;
    const struct node *last = last_of_layer(placer, node);
    bool gives_integers = node->op == &op_conv;
    for (size_t i = 0; i < last->output_count; i++)
        gives_integers |= placer->storages[last->outputs[i]->id].is_stored;
    if (!gives_integers && *role != ROLE_PRODUCT) {
        *role = placer->roles[last->id] = ROLE_FLOAT;
        return;
    }
    for (size_t i = 0; i < last->output_count && node->op != &op_matmul; i++)
        placer->storages[last->outputs[i]->id] = (struct storage){.is_stored = true, .is_only_integer = true};
    for (size_t i = 0; i < node->input_count; i++)
        if (input_set_has(stored_inputs(node, *role), i))
            placer->storages[node->inputs[i]->id].is_stored = true;
}

/* ---- Sharing scales ---- */

static double span_of(struct range range) {
    range = range_union(range, (struct range){0, 0});
    return (double)range.high - range.low;
}

static size_t root_of(struct placer *placer, size_t id) {
    struct value_facts *facts = placer->facts;
    while (facts[id].parent != id)
        id = facts[id].parent = facts[facts[id].parent].parent;
    return id;
}

static void share_scale(struct placer *placer, const struct value *input, const struct value *output, double limit) {
    size_t root = root_of(placer, input->id), other = root_of(placer, output->id);
    struct range range = range_union(placer->storages[root].range, placer->storages[other].range);
    double narrowest = fmin(placer->facts[root].narrowest, placer->facts[other].narrowest);
    if (span_of(range) > limit * narrowest)
        return;
    placer->facts[other].parent = root;
    /* What is only moved has been rounded already, however narrow it is. */
    placer->facts[root].narrowest = isinf(limit) ? placer->facts[root].narrowest : narrowest;
    placer->storages[root].range = range;
}

static void choose_ranges(struct placer *placer) {
    const struct graph *graph = placer->graph;
    for (size_t id = 0; id < graph->values.count; id++) {
        struct range range = placer->storages[id].range = placer->calibrations[id].range;
        placer->facts[id].parent = id;
        placer->facts[id].narrowest = span_of(range) > 0 ? span_of(range) : INFINITY;
    }
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const struct node *node = graph->nodes.items[n];
        if (placer->roles[n] != ROLE_MOVEMENT)
            continue;
        for (size_t i = 0; node->op == &op_concat && i < node->input_count; i++)
            share_scale(placer, node->inputs[i], node->outputs[0], WIDEST_SHARING);
        for (size_t i = 0; node->op != &op_concat && i < node->output_count; i++)
            share_scale(placer, node->inputs[0], node->outputs[i], INFINITY);
    }
    for (size_t id = 0; id < graph->values.count; id++)
        placer->storages[id].range = placer->storages[root_of(placer, id)].range;
}

bool place_quantizers(const struct quantizer *quantizer, const bool *keep_float, struct arena *arena,
                      struct placement *placement) {
    const struct graph *graph = quantizer->graph;
    struct placer placer = {.graph = graph,
                            .calibrations = quantizer->calibrations,
                            .keep_float = keep_float,
                            .facts = ARENA_ARRAY(arena, struct value_facts, graph->values.count),
                            .roles = ARENA_ARRAY(arena, enum role, graph->nodes.count),
                            .storages = ARENA_ARRAY(arena, struct storage, graph->values.count)};
    if (!placer.facts || !placer.roles || !placer.storages)
        return false;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const struct node *node = graph->nodes.items[n];
        for (size_t i = 0; i < node->input_count; i++)
            if (node->inputs[i])
                placer.facts[node->inputs[i]->id].reader = node;
    }
    offer_integers(&placer);
    for (size_t n = graph->nodes.count; n-- > 0;)
        want_integers(&placer, graph->nodes.items[n]);
    choose_ranges(&placer);
    *placement = (struct placement){placer.roles, placer.storages};
    return true;
}
