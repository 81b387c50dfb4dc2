#include "ops/rules.h"
#include "ops/window.h"
#include "passes/passes.h"

/* Whether a result of the input's own type can only be the input. */
static bool same_type_is_identity(const struct node *node) {
    const struct op *op = node->op;
    return op->is_view || op == &op_expand || op == &op_tile || op == &op_cast ||
           (op == &op_concat && node->input_count == 1);
}

/* For a slice of its input's shape. */
static bool takes_every_element_in_order(const struct node *slice) {
    int64_t starts[ASSAY_MAX_RANK], steps[ASSAY_MAX_RANK];
    slice_geometry(slice, starts, steps);
    for (int i = 0; i < slice->outputs[0]->type.shape.rank; i++)
        if (steps[i] != 1)
            return false;
    return true;
}

static bool changes_nothing(const struct node *node) {
    const struct type *in = &node->inputs[0]->type, *out = &node->outputs[0]->type;
    if (node->op == &op_identity)
        return true;
    if (!shape_is_known(&out->shape) || !type_equal(in, out))
        return false;
    if (node->op == &op_transpose) {
        struct permutation permutation = transpose_permutation(node);
        return permutation_is_identity(&permutation);
    }
    return node->op == &op_slice ? takes_every_element_in_order(node) : same_type_is_identity(node);
}

static bool pads_with_zeros(const struct node *pad) {
    const struct value *value = node_input(pad, PAD_VALUE);
    if (((const struct pad_attrs *)pad->attrs)->mode != PAD_CONSTANT)
        return false;
    return !value || (value->data && shape_count(&value->type.shape) == 1 && constant_real(value, 0) == 0);
}

static void absorb_padding(struct builder *builder, struct node *conv) {
    const struct node *pad = value_made_by(conv->inputs[LINEAR_X], &op_pad);
    struct conv_attrs attrs = *(const struct conv_attrs *)conv->attrs;
    if (!pad || !shape_is_known(&conv->outputs[0]->type.shape) || attrs.window.padding != PADDING_EXPLICIT ||
        !dtype_is_float(pad->outputs[0]->type.dtype) || !pads_with_zeros(pad))
        return;
    int64_t begin[ASSAY_MAX_RANK], end[ASSAY_MAX_RANK];
    pad_amounts(pad, begin, end);
    int rank = pad->outputs[0]->type.shape.rank;
    for (int axis = 0, spatial = 0; axis < rank; axis++) {
        if (axis == 0 || axis == channel_axis(attrs.layout, rank)) {
            if (begin[axis] || end[axis])
                return;
        } else if (begin[axis] < 0 || end[axis] < 0 ||
                   __builtin_add_overflow(attrs.window.pad_begin[spatial], begin[axis],
                                          &attrs.window.pad_begin[spatial]) ||
                   __builtin_add_overflow(attrs.window.pad_end[spatial], end[axis], &attrs.window.pad_end[spatial])) {
            return;
        } else {
            spatial++;
        }
    }
    conv->inputs[LINEAR_X] = pad->inputs[PAD_X];
    node_become(builder, conv, conv->op, &attrs, conv->inputs, conv->input_count);
}

static void absorb_transpose(struct builder *builder, struct node *matmul) {
    const struct node *transpose = value_made_by(matmul->inputs[LINEAR_WEIGHTS], &op_transpose);
    const struct value *matrix = transpose ? transpose->inputs[0] : NULL;
    if (!matrix || !matrix->data || matrix->type.dtype != ASSAY_FLOAT32 || matmul->rounding ||
        output_shape(transpose, 0)->rank != 2 || transpose_permutation(transpose).axes[0] != 1)
        return;
    struct matmul_attrs attrs = *(const struct matmul_attrs *)matmul->attrs;
    attrs.transpose_weights = !attrs.transpose_weights;
    matmul->inputs[LINEAR_WEIGHTS] = transpose->inputs[0];
    node_become(builder, matmul, &op_matmul, &attrs, matmul->inputs, matmul->input_count);
}

static void rule(struct builder *builder, struct node *node, void *state) {
    (void)state;
    if (node->op == &op_conv)
        absorb_padding(builder, node);
    else if (node->op == &op_matmul)
        absorb_transpose(builder, node);
    else if (node_input(node, 0) && changes_nothing(node))
        value_merge(builder, node->outputs[0], node->inputs[0]);
}

static void run(struct builder *builder) {
    rewrite_graph(builder, rule, NULL);
}

const struct pass pass_simplify = {"simplify", run};
