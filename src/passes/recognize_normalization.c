/* Layer and RMS normalisation over the last axis, and group normalisation, as exporters spell them out for opsets that
 * lack them. */
#include "passes/passes.h"
#include "passes/patterns.h"

/* What the value is the mean of, along the last axis. */
static struct value *averaged(const struct value *mean) {
    const struct node *node = value_made_by(mean, &op_reduce);
    const struct reduce_attrs *attrs = node ? node->attrs : NULL;
    const struct value *axes = node ? node_input(node, 1) : NULL;
    if (!axes || !axes->data || shape_count(&axes->type.shape) != 1 || attrs->kind != REDUCE_MEAN || !attrs->keep_dims)
        return NULL;
    int64_t axis = constant_integer(axes, 0);
    return axis == -1 || (axis >= 0 && axis == node->inputs[0]->type.shape.rank - 1) ? node->inputs[0] : NULL;
}

static bool is_square_of(const struct value *square, const struct value *x) {
    double exponent = 0;
    const struct node *product = binary_behind(square, BINARY_MUL);
    if (product)
        return product->inputs[0] == x && product->inputs[1] == x;
    return square && with_scalar(square->producer, BINARY_POW, &exponent) == x && exponent == 2;
}

/* The z of 1 / sqrt(z), if that is what the value is. */
static const struct value *under_inverse_root(const struct value *value) {
    const struct node *inverse = unary_behind(value, UNARY_RECIPROCAL), *quotient = binary_behind(value, BINARY_DIV);
    const struct node *root = inverse ? unary_behind(inverse->inputs[0], UNARY_SQRT) : unary_behind(value, UNARY_RSQRT);
    double numerator = 0;
    if (quotient && read_scalar(quotient->inputs[0], quotient->inputs[1], &numerator) && numerator == 1)
        root = unary_behind(quotient->inputs[1], UNARY_SQRT);
    return root ? root->inputs[0] : NULL;
}

/* The node is `deviation` / sqrt(`variance`). */
static void recognize_quotient(struct builder *builder, struct node *node, struct value *deviation,
                               const struct value *variance) {
    double epsilon = 0;
    const struct value *mean_square = variance ? with_scalar(variance->producer, BINARY_ADD, &epsilon) : NULL;
    if (!is_square_of(averaged(mean_square), deviation))
        return;
    const struct node *difference = binary_behind(deviation, BINARY_SUB);
    bool is_centred = difference && averaged(difference->inputs[1]) == difference->inputs[0];
    struct layer_norm_attrs attrs = {.first_axis = -1, .epsilon = (float)epsilon, .uncentred = !is_centred};
    node_become(builder, node, &op_layer_norm, &attrs, is_centred ? difference->inputs : &deviation, 1);
}

/* Takes a scale, and after it a bias, into the normalisation before them. */
static void absorb_affine(struct builder *builder, struct node *node, size_t side) {
    const struct value *normalized = node->inputs[side];
    const struct node *norm = value_made_by(normalized, &op_layer_norm);
    struct value *row = node->inputs[1 - side];
    const assay_shape *shape = &normalized->type.shape;
    if (!norm || norm->output_count > 1 || normalized->use_count > 1 || !shape_is_known(shape) || node_input(norm, 2) ||
        ((const struct layer_norm_attrs *)norm->attrs)->first_axis != -1 || row->type.shape.rank != 1 ||
        row->type.shape.dims[0] != shape->dims[shape->rank - 1])
        return;
    struct value *scale = node_input(norm, 1);
    if (is_binary(node, BINARY_MUL) && !scale)
        node_take_over(builder, node, norm, norm->attrs, (struct value *[]){norm->inputs[0], row}, 2);
    else if (is_binary(node, BINARY_ADD))
        node_take_over(builder, node, norm, norm->attrs, (struct value *[]){norm->inputs[0], scale, row}, 3);
}

/* An instance normalisation between reshapes that merge each group of channels into one, and part them again. */
static void recognize_groups(struct builder *builder, struct node *part) {
    const struct node *norm = value_made_by(part->inputs[0], &op_group_norm);
    const struct node *merge = norm ? value_made_by(norm->inputs[0], &op_reshape) : NULL;
    if (!merge || part->inputs[0]->use_count > 1)
        return;
    struct group_norm_attrs attrs = *(const struct group_norm_attrs *)norm->attrs;
    const assay_shape *x = &merge->inputs[0]->type.shape, *merged = &merge->outputs[0]->type.shape;
    if (attrs.groups || attrs.layout != CHANNELS_FIRST || !shape_is_known(x) || !shape_is_known(merged) ||
        x->rank < 3 || !shape_equal(x, &part->outputs[0]->type.shape) || shape_count(x) == 0 ||
        merged->dims[0] != x->dims[0] || x->dims[1] % merged->dims[1] != 0 || merged->dims[1] > INT32_MAX)
        return;
    attrs.groups = (int32_t)merged->dims[1];
    node_take_over(builder, part, norm, &attrs, (struct value *[]){merge->inputs[0], norm->inputs[1], norm->inputs[2]},
                   3);
}

static bool is_all(const struct value *constant, double number) {
    for (size_t i = 0; constant->data && i < shape_count(&constant->type.shape); i++)
        if (constant_real(constant, i) != number)
            return false;
    return constant->data != NULL;
}

/* The constant as a vector, if it has one element for each of the channels, which come first. */
static struct value *channel_vector(struct builder *builder, const struct value *constant, const assay_shape *x) {
    const assay_shape *shape = &constant->type.shape;
    int axis = shape->rank - x->rank + 1;
    if (!constant->data || axis < 0 || axis > 1 || shape->dims[axis] != x->dims[1] ||
        shape_count(shape) != (size_t)x->dims[1])
        return NULL;
    return builder_constant(builder, &(struct type){ASSAY_FLOAT32, {1, {x->dims[1]}}, NULL}, constant->data);
}

/* Takes a scale and a bias for each channel into a group normalisation that has none to speak of. */
static void absorb_channel_affine(struct builder *builder, struct node *add) {
    const struct node *scaling = binary_behind(add->inputs[0], BINARY_MUL);
    const struct node *norm = scaling ? value_made_by(scaling->inputs[0], &op_group_norm) : NULL;
    if (!norm || add->inputs[0]->use_count > 1 || scaling->inputs[0]->use_count > 1 ||
        ((const struct group_norm_attrs *)norm->attrs)->layout != CHANNELS_FIRST ||
        !shape_is_known(&norm->outputs[0]->type.shape) || !is_all(norm->inputs[1], 1) || !is_all(norm->inputs[2], 0))
        return;
    struct value *scale = channel_vector(builder, scaling->inputs[1], &norm->outputs[0]->type.shape);
    struct value *bias = channel_vector(builder, add->inputs[1], &norm->outputs[0]->type.shape);
    if (scale && bias)
        node_take_over(builder, add, norm, norm->attrs, (struct value *[]){norm->inputs[0], scale, bias}, 3);
}

static void rule(struct builder *builder, struct node *node, void *state) {
    (void)state;
    if (node->op == &op_reshape && node->outputs[0]->type.dtype == ASSAY_FLOAT32)
        recognize_groups(builder, node);
    if (node->op != &op_binary || node->outputs[0]->type.dtype != ASSAY_FLOAT32)
        return;
    const struct node *root = is_binary(node, BINARY_DIV) ? unary_behind(node->inputs[1], UNARY_SQRT) : NULL;
    if (root)
        recognize_quotient(builder, node, node->inputs[0], root->inputs[0]);
    for (size_t side = 0; side < 2 && is_binary(node, BINARY_MUL); side++)
        recognize_quotient(builder, node, node->inputs[side], under_inverse_root(node->inputs[1 - side]));
    for (size_t side = 0; side < 2 && node->op == &op_binary; side++)
        absorb_affine(builder, node, side);
    if (is_binary(node, BINARY_ADD))
        absorb_channel_affine(builder, node);
}

static void run(struct builder *builder) {
    rewrite_graph(builder, rule, NULL);
}

const struct pass pass_recognize_normalization = {"recognize_normalization", run};
