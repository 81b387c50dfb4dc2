/* Operators that rearrange elements, or make tensors from shapes and shapes from tensors. */
#include "base/arithmetic.h"
#include "formats/tflite/operands.h"
#include "formats/tflite/slices.h"

static struct value *integers_of(struct builder *builder, struct int32_vector vector) {
    struct type type = {.dtype = ASSAY_INT32, .shape = {1, {(int64_t)vector.count}}};
    return builder_constant(builder, &type, vector.items);
}

/* One element with the scale of output 0. */
static struct value *stored_scalar(struct tflite_node *node, int64_t stored) {
    const struct type *type = tflite_output_type(node, 0);
    return operand_reinterpret(node->builder, builder_scalar(node->builder, type->dtype, (double)stored),
                               type->quantization);
}

/* ---- Views ---- */

/* The shape is an input or else an option, in which old converters wrote [0] for a scalar. */
static struct value *import_reshape(struct tflite_node *node) {
    struct int32_vector option = tflite_option(node, 0)->integers;
    struct value *shape = tflite_input(node, 1);
    if (option.count == 1 && option.items[0] == 0)
        option.count = 0;
    if (!shape || (shape->data && shape->type.shape.rank != 1)) {
        const assay_shape *declared = &tflite_output_type(node, 0)->shape;
        shape = option.items ? integers_of(node->builder, option)
                             : builder_integers(node->builder, declared->dims, declared->rank);
    }
    return compose_reshape(node->builder, node->inputs[0], shape);
}

static struct value *import_squeeze(struct tflite_node *node) {
    struct int32_vector axes = tflite_option(node, 0)->integers;
    return BUILD(node->builder, &op_squeeze, NULL, node->inputs[0],
                 axes.count ? integers_of(node->builder, axes) : NULL);
}

enum { UNSQUEEZE, TILE, EXPAND };

static struct value *import_with_list(struct tflite_node *node) {
    static const struct op *const OPS[] = {[UNSQUEEZE] = &op_unsqueeze, [TILE] = &op_tile, [EXPAND] = &op_expand};
    return BUILD(node->builder, OPS[node->variant], NULL, node->inputs[0], node->inputs[1]);
}

/* ---- Joining and splitting ---- */

static struct value *join(struct tflite_node *node, struct value *const *parts, int32_t axis) {
    struct axis_attrs attrs = {axis};
    for (size_t i = 0; i < node->input_count; i++)
        if (tflite_is_quantized(parts[i]) &&
            !quantization_equal(parts[i]->type.quantization, tflite_output_type(node, 0)->quantization))
            return tflite_compute(node, &op_concat, &attrs, parts, node->input_count);
    return builder_apply(node->builder, &op_concat, &attrs, parts, node->input_count);
}

static struct value *import_concatenation(struct tflite_node *node) {
    enum { AXIS, ACTIVATION };
    struct value *joined = join(node, node->inputs, tflite_integer_option(node, AXIS));
    return tflite_activate(node, joined, tflite_activation(node, ACTIVATION));
}

/* Option 0 of an operator with any number of inputs or outputs repeats that number. */
static void check_count(struct tflite_node *node, size_t count) {
    int32_t declared = tflite_integer_option(node, 0);
    if (declared < 0 || (size_t)declared != count)
        builder_fail(node->builder, ASSAY_BAD_MODEL, "it declares %d parts, but has %zu", (int)declared, count);
}

static struct value *import_pack(struct tflite_node *node) {
    check_count(node, node->input_count);
    int32_t axis = tflite_integer_option(node, 1);
    struct value *axes = operand_list_of(node->builder, axis);
    struct value **parts = builder_allocate(node->builder, node->input_count, sizeof(struct value *));
    for (size_t i = 0; parts && i < node->input_count; i++)
        parts[i] = FOLD(node->builder, &op_unsqueeze, NULL, node->inputs[i], axes);
    return parts ? join(node, parts, axis) : NULL;
}

static struct value *split(struct tflite_node *node, struct value *x, struct value *sizes, int32_t axis) {
    check_count(node, node->output_count);
    struct axis_attrs attrs = {axis};
    struct value *inputs[] = {x, sizes};
    return tflite_build_outputs(
        node, (struct node_spec){.op = &op_split, .attrs = &attrs, .inputs = inputs, .input_count = sizes ? 2 : 1});
}

static struct value *import_unpack(struct tflite_node *node) {
    int32_t axis = tflite_integer_option(node, 1);
    struct value *axes = operand_list_of(node->builder, axis);
    split(node, node->inputs[0], NULL, axis);
    for (size_t i = 0; i < node->output_count; i++)
        node->outputs[i] = BUILD(node->builder, &op_squeeze, NULL, node->outputs[i], axes);
    return node->outputs[0];
}

static struct value *import_split(struct tflite_node *node) {
    return split(node, node->inputs[1], NULL, tflite_axis_input(node, 0));
}

/* A size of -1 stands for what the others leave. */
static struct value *import_split_v(struct tflite_node *node) {
    struct builder *builder = node->builder;
    int32_t axis = tflite_axis_input(node, 2);
    struct value *x = node->inputs[0], *sizes = operand_widen(builder, node->inputs[1]);
    bool has_rest = !sizes || !sizes->data;
    for (size_t i = 0; !has_rest && i < shape_count(&sizes->type.shape); i++)
        has_rest = constant_integer(sizes, i) < 0;
    if (has_rest) {
        struct value *dims = value_fold(builder, compose_shape(builder, x, 0));
        struct value *length = operand_pick(builder, dims, operand_list_of(builder, axis));
        struct value *given = operand_with_scalar(builder, BINARY_MAX, sizes, 0);
        struct value *taken = value_fold(builder, compose_reduce(builder, REDUCE_SUM, given, NULL));
        struct value *rest = operand_binary(builder, BINARY_SUB, length, taken);
        sizes = operand_select(builder, operand_with_scalar(builder, BINARY_LESS, sizes, 0), rest, sizes);
    }
    return split(node, x, sizes, axis);
}

/* ---- Picking ---- */

static struct value *dims_between(struct builder *builder, struct value *x, int32_t start, int32_t end) {
    struct shape_attrs attrs = {start, end};
    return FOLD(builder, &op_shape, &attrs, x);
}

static struct value *product_of(struct builder *builder, struct value *dims) {
    return value_fold(builder, compose_reduce(builder, REDUCE_PRODUCT, dims, NULL));
}

/* Merges the axes up to `axis` into one, and gives each index the offset of the row that it picks from. The batch axes
 * of the indices line up with the first ones of x, and they broadcast over any others before `axis`. */
static struct value *gather_batches(struct tflite_node *node, int32_t axis, int32_t batch_rank) {
    struct builder *builder = node->builder;
    struct value *x = node->inputs[0], *indices = operand_widen(builder, node->inputs[1]);
    int32_t index_rank = tflite_input_shape(node, 1)->rank;
    axis += axis < 0 ? tflite_input_shape(node, 0)->rank : 0;
    batch_rank += batch_rank < 0 ? index_rank : 0;
    if (batch_rank < 0 || batch_rank > index_rank || batch_rank > axis || axis >= ASSAY_MAX_RANK) {
        builder_fail(builder, ASSAY_BAD_MODEL, "its batch axes do not suit its axis and its indices");
        return NULL;
    }
    int64_t axes[2 * ASSAY_MAX_RANK];
    for (size_t i = 0; i < COUNT_OF(axes); i++)
        axes[i] = (int64_t)i;
    struct value *spread = builder_integers(builder, axes + batch_rank, axis - batch_rank);
    struct value *trailing = builder_integers(builder, axes + axis, index_rank - batch_rank);
    struct value *outer = dims_between(builder, x, 0, axis), *length = dims_between(builder, x, axis, axis + 1);
    struct value *total = operand_binary(builder, BINARY_MUL, product_of(builder, outer), length);
    struct value *offsets = FOLD(builder, &op_range, NULL, operand_list_of(builder, 0), total, length);
    offsets =
        FOLD(builder, &op_unsqueeze, NULL, value_fold(builder, compose_reshape(builder, offsets, outer)), trailing);
    indices = compose_check_below(builder, indices, length);
    indices = operand_binary(builder, BINARY_ADD, offsets, FOLD(builder, &op_unsqueeze, NULL, indices, spread));
    struct value *rows = FOLD(builder, &op_concat, NULL, total, dims_between(builder, x, axis + 1, INT32_MAX));
    return BUILD(builder, &op_gather, NULL, compose_reshape(builder, x, rows), indices);
}

static struct value *import_gather(struct tflite_node *node) {
    struct axis_attrs attrs = {tflite_integer_option(node, 0)};
    int32_t batch_rank = tflite_integer_option(node, 1);
    if (batch_rank)
        return gather_batches(node, attrs.axis, batch_rank);
    return BUILD(node->builder, &op_gather, &attrs, node->inputs[0],
                 compose_forbid_negative(node->builder, node->inputs[1]));
}

static struct value *import_embedding_lookup(struct tflite_node *node) {
    struct value *table = node->inputs[1];
    if (tflite_output_type(node, 0)->dtype == ASSAY_FLOAT32)
        table = operand_dequantize(node->builder, table);
    return compose_look_up(node->builder, table, node->inputs[0]);
}

/* ---- Padding and reordering ---- */

static struct value *pad(struct tflite_node *node, enum pad_mode mode, struct value *value) {
    struct value *amounts = operand_pad_amounts(node->builder, node->inputs[1]);
    return BUILD(node->builder, &op_pad, &(struct pad_attrs){mode}, node->inputs[0], amounts, value);
}

static struct value *import_pad(struct tflite_node *node) {
    const struct quantization *quantization = tflite_output_type(node, 0)->quantization;
    struct value *value = tflite_input(node, 2);
    return pad(node, PAD_CONSTANT, value || !quantization ? value : stored_scalar(node, quantization->zero_points[0]));
}

static struct value *import_mirror_pad(struct tflite_node *node) {
    return tflite_integer_option(node, 0) ? tflite_import_symmetric_pad(node) : pad(node, PAD_REFLECT, NULL);
}

static struct value *import_transpose(struct tflite_node *node) {
    const struct value *axes = node->inputs[1];
    if (!axes->data)
        return tflite_refuse(node, "the permutation must be a constant");
    int64_t rank = (int64_t)shape_count(&axes->type.shape);
    if (rank > ASSAY_MAX_RANK)
        return tflite_refuse(node, "the permutation has too many axes");
    struct transpose_attrs attrs = {{.rank = (int32_t)rank}};
    for (int64_t i = 0; i < rank; i++) {
        int64_t axis = constant_integer(axes, i);
        attrs.permutation.axes[i] = (int32_t)clamp_int(axis < 0 ? axis + rank : axis, -1, rank);
    }
    return BUILD(node->builder, &op_transpose, &attrs, node->inputs[0]);
}

static struct value *import_blocks(struct tflite_node *node) {
    struct block_attrs attrs = {.block_size = tflite_integer_option(node, 0), .layout = CHANNELS_LAST};
    const struct op *op = node->parsed->code == TFLITE_DEPTH_TO_SPACE ? &op_depth_to_space : &op_space_to_depth;
    return BUILD(node->builder, op, &attrs, node->inputs[0]);
}

/* ---- Shapes ---- */

static struct value *as_declared(struct tflite_node *node, struct value *integers) {
    return compose_cast(node->builder, integers, tflite_output_type(node, 0)->dtype);
}

static struct value *import_shape(struct tflite_node *node) {
    tflite_option(node, 0); /* repeats the output's type */
    return as_declared(node, compose_shape(node->builder, node->inputs[0], 0));
}

static struct value *import_rank(struct tflite_node *node) {
    struct value *rank = compose_rank(node->builder, node->inputs[0]);
    return as_declared(node, BUILD(node->builder, &op_squeeze, NULL, rank));
}

static struct value *import_fill(struct tflite_node *node) {
    return BUILD(node->builder, &op_expand, NULL, node->inputs[1], node->inputs[0]);
}

static struct value *import_zeros_like(struct tflite_node *node) {
    struct value *zero = stored_scalar(node, 0);
    return BUILD(node->builder, &op_expand, NULL, zero, compose_shape(node->builder, node->inputs[0], 0));
}

static struct value *import_range(struct tflite_node *node) {
    return builder_apply(node->builder, &op_range, NULL, node->inputs, node->input_count);
}

static struct value *import_where(struct tflite_node *node) {
    return BUILD(node->builder, &op_transpose, NULL, BUILD(node->builder, &op_non_zero, NULL, node->inputs[0]));
}

const struct tflite_importer TFLITE_MOVEMENTS[] = {
    {TFLITE_RESHAPE, import_reshape, 1, 2, 0, NULL},
    {TFLITE_SQUEEZE, import_squeeze, 1, 1, 0, NULL},
    {TFLITE_EXPAND_DIMS, import_with_list, 2, 2, UNSQUEEZE, NULL},
    {TFLITE_TILE, import_with_list, 2, 2, TILE, NULL},
    {TFLITE_BROADCAST_TO, import_with_list, 2, 2, EXPAND, NULL},
    {TFLITE_CONCATENATION, import_concatenation, 1, ANY_COUNT, 0, NULL},
    {TFLITE_PACK, import_pack, 1, ANY_COUNT, 0, NULL},
    {TFLITE_UNPACK, import_unpack, 1, 1, 0, NULL},
    {TFLITE_SPLIT, import_split, 2, 2, 0, NULL},
    {TFLITE_SPLIT_V, import_split_v, 3, 3, 0, NULL},
    {TFLITE_GATHER, import_gather, 2, 2, 0, NULL},
    {TFLITE_EMBEDDING_LOOKUP, import_embedding_lookup, 2, 2, 0, NULL},
    {TFLITE_SLICE, tflite_import_slice, 3, 3, 0, NULL},
    {TFLITE_STRIDED_SLICE, tflite_import_strided_slice, 4, 4, 0, NULL},
    {TFLITE_REVERSE_V2, tflite_import_reverse, 2, 2, 0, NULL},
    {TFLITE_PAD, import_pad, 2, 3, 0, NULL},
    {TFLITE_PADV2, import_pad, 2, 3, 0, NULL},
    {TFLITE_MIRROR_PAD, import_mirror_pad, 2, 2, 0, NULL},
    {TFLITE_TRANSPOSE, import_transpose, 2, 2, 0, NULL},
    {TFLITE_DEPTH_TO_SPACE, import_blocks, 1, 1, 0, NULL},
    {TFLITE_SPACE_TO_DEPTH, import_blocks, 1, 1, 0, NULL},
    {TFLITE_SHAPE, import_shape, 1, 1, 0, NULL},
    {TFLITE_RANK, import_rank, 1, 1, 0, NULL},
    {TFLITE_FILL, import_fill, 2, 2, 0, NULL},
    {TFLITE_ZEROS_LIKE, import_zeros_like, 1, 1, 0, NULL},
    {TFLITE_RANGE, import_range, 3, 3, 0, NULL},
    {TFLITE_WHERE, import_where, 1, 1, 0, NULL},
    {0},
};
