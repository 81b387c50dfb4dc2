/* What a change of layout leaves between a network's last window and its classifier. */
#include "ops/packing.h"
#include "ops/rules.h"
#include "passes/passes.h"

/* Whether only axes of size 1 change places, so that the elements stay where they are. */
static bool keeps_order(const struct node *transpose) {
    struct permutation permutation = transpose_permutation(transpose);
    int last = -1;
    for (int i = 0; i < permutation.rank; i++) {
        if (output_shape(transpose, 0)->dims[i] == 1)
            continue;
        if (permutation.axes[i] < last)
            return false;
        last = permutation.axes[i];
    }
    return true;
}

static struct value *reshaped(struct builder *builder, struct value *value, const assay_shape *shape) {
    struct value *dims = builder_integers(builder, shape->dims, (size_t)shape->rank);
    return value_fold(builder, BUILD(builder, &op_reshape, NULL, value, dims));
}

static bool only_reshapes(const struct node *node) {
    if (!node || !shape_is_known(output_shape(node, 0)) || !shape_count(output_shape(node, 0)) ||
        node->outputs[0]->type.quantization || node->op == &op_bit_cast)
        return false;
    return node->op == &op_transpose ? keeps_order(node) : node->op->is_view && !node->inputs[0]->type.quantization;
}

static void merge_reshapes(struct builder *builder, struct node *node) {
    struct value *source = node->inputs[0];
    if (only_reshapes(source->producer))
        source = source->producer->inputs[0];
    else if (node->op != &op_transpose)
        return;
    const assay_shape *shape = output_shape(node, 0);
    bool is_same = shape_equal(shape, &source->type.shape);
    value_merge(builder, node->outputs[0], is_same ? source : reshaped(builder, source, shape));
}

/* flatten(transpose(x)) * weights is flatten(x) * the weights with their rows put in the order of x. */
static void permute_weights(struct builder *builder, struct node *matmul) {
    struct value *rows = matmul->inputs[LINEAR_X], *weights = matmul->inputs[LINEAR_WEIGHTS];
    const struct node *transpose =
        only_reshapes(rows->producer) ? value_made_by(rows->producer->inputs[0], &op_transpose) : NULL;
    if (!transpose || !weights->data || weights->type.quantization || weights->type.shape.rank != 2 ||
        rows->type.shape.rank != 2 || rows->type.shape.dims[0] != output_shape(transpose, 0)->dims[0])
        return;
    struct permutation forth = transpose_permutation(transpose);
    if (forth.axes[0] != 0)
        return;
    struct transpose_attrs back = {permutation_inverse(&forth)};
    struct matmul_attrs attrs = *(const struct matmul_attrs *)matmul->attrs;
    if (!attrs.transpose_weights)
        weights = value_fold(builder, BUILD(builder, &op_transpose, NULL, weights));
    if (!weights)
        return;
    assay_shape unfolded = *output_shape(transpose, 0);
    unfolded.dims[0] = weights->type.shape.dims[0];
    struct value *permuted =
        value_fold(builder, BUILD(builder, &op_transpose, &back, reshaped(builder, weights, &unfolded)));
    matmul->inputs[LINEAR_WEIGHTS] = reshaped(builder, permuted, &weights->type.shape);
    matmul->inputs[LINEAR_X] = reshaped(builder, transpose->inputs[0], &rows->type.shape);
    attrs.transpose_weights = true;
    node_become(builder, matmul, &op_matmul, &attrs, matmul->inputs, matmul->input_count);
}

static void rule(struct builder *builder, struct node *node, void *state) {
    (void)state;
    if (node->op == &op_matmul)
        permute_weights(builder, node);
    else if (only_reshapes(node))
        merge_reshapes(builder, node);
}

static void run(struct builder *builder) {
    rewrite_graph(builder, rule, NULL);
}

const struct pass pass_absorb_transposes = {"absorb_transposes", run};
