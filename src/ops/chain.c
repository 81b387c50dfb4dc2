/* The reference gives no bounds: the verifier replays the nodes that were fused, and carries theirs. */
#include "ops/chain.h"

#include "ops/cells.h"
#include "ops/rules.h"

static const struct op *const LINK_OPS[] = {
    [LINK_UNARY] = &op_unary, [LINK_BINARY] = &op_binary, [LINK_SELECT] = &op_select, [LINK_CAST] = &op_cast};

bool fits_chain(assay_dtype dtype) {
    size_t size = assay_dtype_size(dtype);
    return dtype_is_float(dtype) ? size == 2 || size == 4 : dtype_is_integer(dtype) || dtype == ASSAY_BOOL;
}

size_t chain_links_of(const struct node *node) {
    bool fits = false;
    for (size_t form = 0; form < COUNT_OF(LINK_OPS); form++)
        fits |= node->op == LINK_OPS[form] && !node->rounding && fits_chain(node->outputs[0]->type.dtype);
    for (size_t i = 0; fits && i < node->input_count; i++)
        fits = fits_chain(node->inputs[i]->type.dtype);
    if (!fits || node->op != &op_binary)
        return fits;
    /* An integer's power to a float is exact only in double. */
    if (!dtype_is_float(node->inputs[0]->type.dtype) && dtype_is_float(node->inputs[1]->type.dtype))
        return 0;
    return ((const struct binary_attrs *)node->attrs)->activation.kind == UNARY_IDENTITY ? 1 : 2;
}

static int32_t append_link(struct chain_attrs *chain, struct link link) {
    chain->links[chain->count] = link;
    return CHAIN_INPUTS + chain->count++;
}

static int32_t append_unary(struct chain_attrs *chain, const struct unary_attrs *attrs, assay_dtype dtype, int32_t x) {
    return append_link(chain, (struct link){LINK_UNARY, attrs->kind, attrs->alpha, attrs->beta, dtype, {x, x, x}});
}

bool is_square(const struct node *node) {
    return node->op == &op_binary && ((const struct binary_attrs *)node->attrs)->kind == BINARY_POW &&
           is_chain_scalar(node->inputs[1]) && constant_real(node->inputs[1], 0) == 2;
}

int32_t chain_append(struct chain_attrs *chain, const struct node *node, const int32_t *operands) {
    assay_dtype dtype = node->outputs[0]->type.dtype;
    int32_t x = operands[0];
    if (node->op == &op_unary)
        return append_unary(chain, node->attrs, dtype, x);
    if (node->op == &op_cast)
        return append_link(chain, (struct link){LINK_CAST, .dtype = dtype, .operands = {x, x, x}});
    if (node->op == &op_select)
        return append_link(chain,
                           (struct link){LINK_SELECT, .dtype = dtype, .operands = {x, operands[1], operands[2]}});
    const struct binary_attrs *attrs = node->attrs;
    bool squares = is_square(node);
    int32_t kind = squares ? BINARY_MUL : (int32_t)attrs->kind;
    int32_t y = append_link(
        chain, (struct link){LINK_BINARY, kind, .dtype = dtype, .operands = {x, squares ? x : operands[1], x}});
    return attrs->activation.kind == UNARY_IDENTITY ? y : append_unary(chain, &attrs->activation, dtype, y);
}

/* `tensors` go by the numbers of operands. The result has its cells, and gets its type here. */
static assay_status evaluate_link(const struct link *link, const struct wide_tensor *tensors, struct wide_tensor *y,
                                  assay_error *error) {
    struct wide_tensor inputs[COUNT_OF(link->operands)];
    y->type = (struct type){.dtype = link->dtype};
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        inputs[i] = tensors[link->operands[i]];
        if (!shape_broadcast(&y->type.shape, &inputs[i].type.shape, &y->type.shape))
            return FAIL(error, ASSAY_INTERNAL, "the operands of a chain do not broadcast");
    }
    y->count = shape_count(&y->type.shape);
    const struct unary_attrs unary = {(enum unary_kind)link->kind, link->alpha, link->beta};
    const struct binary_attrs binary = {.kind = (enum binary_kind)link->kind};
    const struct node node = {.op = LINK_OPS[link->form],
                              .attrs = link->form == LINK_UNARY ? (const void *)&unary : &binary};
    TRY(node.op->reference(&(struct evaluation){.node = &node, .inputs = inputs, .outputs = y, .error = error}));
    for (size_t i = 0; i < y->count && dtype_is_float(link->dtype); i++)
        y->cells[i].real = round_to_dtype(link->dtype, y->cells[i].real);
    return ASSAY_OK;
}

static assay_status chain_reference(const struct evaluation *evaluation) {
    const struct chain_attrs *chain = evaluation->node->attrs;
    const struct wide_tensor *y = &evaluation->outputs[0];
    struct wide_tensor tensors[CHAIN_INPUTS + CHAIN_LINKS];
    memcpy(tensors, evaluation->inputs, CHAIN_INPUTS * sizeof *tensors);
    for (int32_t i = 0; i < chain->count; i++) {
        struct wide_tensor *result = &tensors[CHAIN_INPUTS + i];
        *result = (struct wide_tensor){
            .cells = i + 1 < chain->count ? (union cell *)evaluation->scratch + (size_t)i * y->count : y->cells};
        TRY(evaluate_link(&chain->links[i], tensors, result, evaluation->error));
    }
    return ASSAY_OK;
}

static size_t chain_scratch_bytes(const struct node *node) {
    size_t inner_links = (size_t)((const struct chain_attrs *)node->attrs)->count - 1;
    return inner_links * shape_count(output_shape(node, 0)) * sizeof(union cell);
}

static assay_status chain_types(const struct node *node, assay_error *error) {
    (void)error;
    const struct chain_attrs *chain = node->attrs;
    set_output_dtype(node, 0, chain->links[chain->count - 1].dtype);
    return ASSAY_OK;
}

static double chain_flops(const struct node *node) {
    return ((const struct chain_attrs *)node->attrs)->count * count_output_elements(node);
}

const struct op op_chain = {
    .name = "chain",
    .min_inputs = 1,
    .max_inputs = CHAIN_INPUTS,
    .attrs_size = sizeof(struct chain_attrs),
    .infer_types = chain_types,
    .infer_shapes = infer_broadcast_shape,
    .reference = chain_reference,
    .scratch_bytes = chain_scratch_bytes,
    .flops = chain_flops,
};
