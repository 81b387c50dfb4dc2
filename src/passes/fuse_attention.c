/* Finds softmax(scale * Q K + mask) V, however its heads are laid out, and makes it one node on the tensors from which
 * Q, K and V were taken. Scores or weights that anything else uses, as gradients do, keep their nodes. */
#include "ops/attention.h"
#include "ops/matmul.h"
#include "ops/rules.h"
#include "passes/passes.h"
#include "passes/patterns.h"
#include "passes/stride_map.h"

#include <math.h>

struct match {
    struct attention_attrs attrs;
    struct value *inputs[ATTENTION_RESULT];
    struct stride_map rows[ATTENTION_TENSORS]; /* where each tensor's part of a row of scores starts */
    size_t scores;                             /* how many there are */
    double scale;
};

/* A mask, and the node that lays it over the scores. */
struct masking {
    const struct node *node;
    struct value *mask;
};

/* ---- The nodes ---- */

/* What the value is a reshape of. NULL if it, or anything on the way there, has other uses. */
static struct value *sole_source(struct value *value) {
    while (value && value->use_count == 1 && value->producer && value->producer->op->is_view &&
           value->producer->inputs[0]->type.dtype == value->type.dtype)
        value = value->producer->inputs[0];
    return value && value->use_count == 1 ? value : NULL;
}

static bool fits_strides(const struct value *value) {
    const assay_shape *shape = &value->type.shape;
    return shape_is_known(shape) && shape_count(shape) > 0 && shape_count(shape) <= INT32_MAX;
}

static bool is_plain_product(const struct node *node) {
    if (!node || node->op != &op_matmul || node->rounding || node->outputs[0]->type.dtype != ASSAY_FLOAT32 ||
        node_input(node, LINEAR_BIAS) || node_input(node, LINEAR_RESIDUAL) ||
        node_activation(node)->kind != UNARY_IDENTITY)
        return false;
    return fits_strides(node->inputs[LINEAR_WEIGHTS]) && shape_is_known(output_shape(node, 0)) &&
           shape_count(output_shape(node, 0)) > 0 && !node->inputs[LINEAR_WEIGHTS]->data &&
           input_shape(node, LINEAR_X)->rank >= 2 && input_shape(node, LINEAR_WEIGHTS)->rank >= 2 &&
           shape_count(input_shape(node, LINEAR_X)) > 0;
}

/* If the value is select(x != x, 0, x), and x has no other use: x. */
static struct value *behind_nan_guard(const struct value *value) {
    const struct node *select = value_made_by(value, &op_select);
    const struct node *negation = select ? unary_behind(select->inputs[0], UNARY_NOT) : NULL;
    const struct node *equal = negation ? binary_behind(negation->inputs[0], BINARY_EQUAL) : NULL;
    if (!equal || select->inputs[0]->use_count != 1 || negation->inputs[0]->use_count != 1)
        return NULL;
    struct value *x = select->inputs[2];
    double replacement;
    bool guards = equal->inputs[0] == x && equal->inputs[1] == x && read_scalar(select->inputs[1], x, &replacement);
    return guards && replacement == 0 && x->use_count == 3 ? x : NULL;
}

/* The input of the softmax over the keys that gave these weights. */
static struct value *behind_softmax(struct match *match, struct value *weights) {
    weights = sole_source(weights);
    struct value *unguarded = behind_nan_guard(weights);
    match->attrs.zeroes_nan = unguarded != NULL;
    if (unguarded) {
        const struct node *producer = unguarded->producer;
        weights = producer && producer->op->is_view ? sole_source(producer->inputs[0]) : unguarded;
    }
    const struct node *softmax = value_made_by(weights, &op_softmax);
    if (!softmax || softmax->rounding || weights->type.dtype != ASSAY_FLOAT32)
        return NULL;
    const struct softmax_attrs *attrs = softmax->attrs;
    struct axis_split split = split_at_axis(&weights->type.shape, attrs->axis);
    return !attrs->log && split.inner == 1 && split.length == (size_t)match->attrs.keys ? softmax->inputs[0] : NULL;
}

/* The product of queries and keys that the scores are a multiple of. */
static const struct node *behind_scale(struct match *match, struct value *scores) {
    match->scale = 1;
    while ((scores = sole_source(scores)) && scores->producer) {
        const struct node *node = scores->producer;
        double factor;
        scores = scaled_by(node, &factor);
        if (!scores)
            return is_plain_product(node) && shape_count(output_shape(node, 0)) == match->scores ? node : NULL;
        match->scale *= factor;
    }
    return NULL;
}

static const struct node *behind_filling(struct match *match, struct value *scores, struct masking *filling) {
    const struct node *select = value_made_by(sole_source(scores), &op_select);
    *filling = (struct masking){select, select ? select->inputs[0] : NULL};
    for (size_t filled = 1; select && filled <= 2; filled++) {
        double filler;
        if (read_scalar(select->inputs[filled], select->inputs[3 - filled], &filler)) {
            match->attrs.filler = (float)filler;
            match->attrs.fills_where = filled == 1;
            return behind_scale(match, select->inputs[3 - filled]);
        }
    }
    return behind_scale(match, scores);
}

static const struct node *behind_masks(struct match *match, struct value *scores, struct masking *adding,
                                       struct masking *filling) {
    const struct node *add = binary_behind(sole_source(scores), BINARY_ADD);
    for (size_t side = 0; add && side < 2; side++) {
        *adding = (struct masking){add, add->inputs[1 - side]};
        const struct node *product = behind_filling(match, add->inputs[side], filling);
        if (product)
            return product;
    }
    return behind_filling(match, scores, filling);
}

/* ---- Their operands ---- */

/* Takes a tensor that has `length` adjacent elements for each row of scores. */
static bool take_rows(struct match *match, int tensor, const struct stride_map *map, int64_t length) {
    int64_t stride;
    match->rows[tensor] = stride_map_axis(map, (int64_t)match->scores / match->attrs.keys, length);
    return stride_map_stride(map, length, 1, &stride) && stride == 1 && !match->rows[tensor].is_lost;
}

/* Likewise an input that broadcasts to `shape`: from its source if that will do, or else as it is. */
static bool take_input(struct match *match, int tensor, struct value *value, const assay_shape *shape, int64_t length) {
    struct strided_source sources[] = {source_behind(value, tensor == ATTENTION_QUERY), source_itself(value)};
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        struct stride_map map = stride_map_broadcast(&sources[i].map, &value->type.shape, shape);
        if (fits_strides(sources[i].base) && take_rows(match, tensor, &map, length)) {
            match->inputs[tensor] = sources[i].base;
            match->scale *= sources[i].factor;
            return true;
        }
    }
    return false;
}

static bool take_mask(struct match *match, int tensor, const struct masking *masking) {
    return !masking->node ||
           take_input(match, tensor, masking->mask, output_shape(masking->node, 0), match->attrs.keys);
}

/* The shape of one of a product's operands, once its batch is broadcast. */
static assay_shape batched_shape(const struct node *product, size_t operand) {
    const assay_shape *own = input_shape(product, operand);
    assay_shape shape = *output_shape(product, 0);
    for (int i = 1; i <= 2; i++)
        shape.dims[shape.rank - i] = own->dims[own->rank - i];
    return shape;
}

/* Takes the keys or the values, which are a product's weights. */
static bool take_matrices(struct match *match, int tensor, const struct node *product) {
    struct matmul_geometry geometry = matmul_geometry(product);
    struct value *value = product->inputs[LINEAR_WEIGHTS];
    assay_shape shape = batched_shape(product, LINEAR_WEIGHTS);
    int64_t height = shape.dims[shape.rank - 2], width = shape.dims[shape.rank - 1], down, across;
    bool keys_run_down = (tensor == ATTENTION_KEY) == ((const struct matmul_attrs *)product->attrs)->transpose_weights;
    struct strided_source sources[] = {source_behind(value, tensor == ATTENTION_KEY), source_itself(value)};
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        struct stride_map map = stride_map_broadcast(&sources[i].map, &value->type.shape, &shape);
        struct stride_map *rows = &match->rows[tensor];
        *rows = stride_map_axis(&map, (int64_t)shape_count(&geometry.batch), height * width);
        stride_map_append(rows, (int64_t)geometry.rows, 0);
        if (!fits_strides(sources[i].base) || rows->is_lost || !stride_map_stride(&map, height, width, &down) ||
            !stride_map_stride(&map, width, 1, &across))
            continue;
        match->attrs.layouts[tensor].key_stride = (int32_t)(keys_run_down ? down : across);
        match->attrs.layouts[tensor].column_stride = (int32_t)(keys_run_down ? across : down);
        match->inputs[tensor] = sources[i].base;
        match->scale *= sources[i].factor;
        return true;
    }
    return false;
}

/* `last` makes the result: it is the product with the values, or a transposition of that. */
static bool take_result(struct match *match, const struct node *last) {
    const assay_shape *shape = output_shape(last, 0);
    struct stride_map map = source_itself(last->outputs[0]).map;
    if (last->op == &op_transpose) {
        struct permutation permutation = transpose_permutation(last), back = permutation_inverse(&permutation);
        map = stride_map_permute(&map, shape, &back);
    }
    match->attrs.rank = shape->rank;
    for (int axis = 0; axis < shape->rank; axis++)
        match->attrs.dims[axis] = (int32_t)shape->dims[axis];
    return take_rows(match, ATTENTION_RESULT, &map, match->attrs.width);
}

static bool moves_on(const struct stride_map *rows) {
    return rows->count > 0 && rows->loops[rows->count - 1].stride != 0;
}

/* Finds loops that step through all tensors at once. */
static bool share_loops(struct match *match) {
    struct attention_attrs *attrs = &match->attrs;
    bool has_one_query = moves_on(&match->rows[ATTENTION_KEY]) || moves_on(&match->rows[ATTENTION_VALUE]);
    for (int loop = ATTENTION_LOOPS - 1; loop >= 0; loop--) {
        int64_t strides[ATTENTION_TENSORS] = {0};
        bool is_idle = has_one_query && loop == ATTENTION_LOOPS - 1;
        attrs->extents[loop] = is_idle ? 1 : (int32_t)stride_maps_take_loop(match->rows, ATTENTION_TENSORS, strides);
        for (int tensor = 0; tensor < ATTENTION_TENSORS; tensor++)
            attrs->layouts[tensor].strides[loop] = (int32_t)strides[tensor];
    }
    for (int tensor = 0; tensor < ATTENTION_TENSORS; tensor++)
        attrs->layouts[tensor].offset = (int32_t)match->rows[tensor].offset;
    return match->rows[ATTENTION_RESULT].count == 0;
}

/* The factors become one, after the product. Far from 1, that could overflow where they did not. */
static bool is_moderate(double scale) {
    return fabs(scale) >= 0x1p-16 && fabs(scale) <= 0x1p16;
}

static void fuse(struct builder *builder, struct node *last, const struct node *mixing) {
    if (!is_plain_product(mixing) || !fits_strides(mixing->outputs[0]))
        return;
    struct matmul_geometry mix = matmul_geometry(mixing);
    struct match match = {.attrs = {.keys = (int32_t)mix.depth, .width = (int32_t)mix.columns},
                          .scores = shape_count(&mix.batch) * mix.rows * mix.depth};
    struct masking adding = {0}, filling = {0};
    const struct node *scoring = behind_masks(&match, behind_softmax(&match, mixing->inputs[0]), &adding, &filling);
    if (!scoring || matmul_geometry(scoring).columns != mix.depth ||
        shape_count(input_shape(mixing, LINEAR_X)) != match.scores)
        return;
    assay_shape queries = batched_shape(scoring, LINEAR_X);
    match.attrs.depth = (int32_t)queries.dims[queries.rank - 1];
    for (int mask = ATTENTION_BIAS; mask <= ATTENTION_CONDITION; mask++)
        stride_map_append(&match.rows[mask], (int64_t)(match.scores / mix.depth), 0);
    if (!take_input(&match, ATTENTION_QUERY, scoring->inputs[LINEAR_X], &queries, match.attrs.depth) ||
        !take_matrices(&match, ATTENTION_KEY, scoring) || !take_matrices(&match, ATTENTION_VALUE, mixing) ||
        !take_mask(&match, ATTENTION_BIAS, &adding) || !take_mask(&match, ATTENTION_CONDITION, &filling) ||
        !take_result(&match, last) || !share_loops(&match) || !is_moderate(match.scale))
        return;
    match.attrs.scale = (float)match.scale;
    node_become(builder, last, &op_attention, &match.attrs, match.inputs, COUNT_OF(match.inputs));
    last->source = mixing->source;
}

static void fuse_at_transpose(struct builder *builder, struct node *node, void *state) {
    (void)state;
    if (node->op == &op_transpose && shape_is_known(output_shape(node, 0)))
        fuse(builder, node, value_made_by(sole_source(node->inputs[0]), &op_matmul));
}

static void fuse_at_product(struct builder *builder, struct node *node, void *state) {
    (void)state;
    fuse(builder, node, node);
}

static bool is_softmax(const struct node *node) {
    return node->op == &op_softmax;
}

static void run(struct builder *builder) {
    if (graph_find_node(builder->graph, is_softmax))
        rewrite_graph(builder, fuse_at_transpose, NULL);
    if (graph_find_node(builder->graph, is_softmax))
        rewrite_graph(builder, fuse_at_product, NULL);
}

const struct pass pass_fuse_attention = {"fuse_attention", run};
