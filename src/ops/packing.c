/* Bit casts, and small codes packed into words. */
#include "ops/packing.h"

#include "base/arithmetic.h"
#include "ops/rules.h"
#include "ops/terms.h"

#include <inttypes.h>
#include <string.h>

static assay_status bit_cast_types(const struct node *node, assay_error *error) {
    const struct cast_attrs *attrs = node->attrs;
    const struct dtype_traits *from = dtype_traits(node->inputs[0]->type.dtype), *to = dtype_traits(attrs->to);
    if (from->bits != to->bits || to->kind == KIND_BOOL || to->kind == KIND_LIST)
        return FAIL(error, ASSAY_BAD_MODEL, "the bits of %s cannot be taken as %s", from->name, to->name);
    set_output_dtype(node, 0, attrs->to);
    return check_not_quantized(node, error);
}

static assay_status bit_cast_reference(const struct evaluation *evaluation) {
    const struct wide_tensor *x = &evaluation->inputs[0];
    struct wide_tensor *y = &evaluation->outputs[0];
    for (size_t i = 0; i < y->count; i++) {
        union any_element element;
        cells_store(x->type.dtype, &x->cells[i], 1, &element);
        cells_load(y->type.dtype, &element, 1, &y->cells[i]);
        if (y->bounds)
            y->bounds[i] = bound_at(x, i) == 0 ? 0 : INFINITY;
    }
    return ASSAY_OK;
}

const struct op op_bit_cast = {
    .name = "bit_cast",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs_size = sizeof(struct cast_attrs),
    .fields = (const struct attr_field[]){ATTR_FIELD(struct cast_attrs, to, ATTR_DTYPE), {0}},
    .is_view = true,
    .infer_types = bit_cast_types,
    .infer_shapes = infer_same_shape,
    .reference = bit_cast_reference,
};

/* The bits that a group takes; 0 if the attributes are out of range. */
static size_t group_bits(const struct pack_attrs *attrs) {
    if (attrs->radix < 2 || attrs->radix > UINT8_MAX + 1)
        return 0;
    int64_t combinations = 1;
    for (int32_t i = 0; i < attrs->group_size; i++) {
        if (combinations > INT64_MAX / attrs->radix)
            return 0;
        combinations *= attrs->radix;
    }
    size_t bits = 0;
    while ((combinations - 1) >> bits)
        bits++;
    return bits;
}

static size_t word_bits(const struct pack_attrs *attrs) {
    return (size_t)dtype_traits(attrs->word)->bits;
}

static int64_t words_needed(const struct pack_attrs *attrs, int64_t codes) {
    return (int64_t)divide_up(divide_up((size_t)codes, (size_t)attrs->group_size) * group_bits(attrs),
                              word_bits(attrs));
}

static assay_status packing_types(const struct node *node, assay_error *error) {
    const struct pack_attrs *attrs = node->attrs;
    bool packs = node->op == &op_pack;
    if (group_bits(attrs) == 0)
        return FAIL(error, ASSAY_BAD_MODEL, "groups of %" PRId32 " codes in base %" PRId32 " cannot be packed",
                    attrs->group_size, attrs->radix);
    if ((attrs->word != ASSAY_UINT8 && attrs->word != ASSAY_UINT32) ||
        node->inputs[0]->type.dtype != (packs ? ASSAY_UINT8 : attrs->word))
        return FAIL(error, ASSAY_BAD_MODEL, "codes must be uint8, and the words that hold them uint8 or uint32");
    set_output_dtype(node, 0, packs ? attrs->word : ASSAY_UINT8);
    return infer_indexed_type(node, error);
}

static assay_status pack_shapes(const struct node *node, assay_error *error) {
    const struct pack_attrs *attrs = node->attrs;
    assay_shape shape = *input_shape(node, 0);
    TRY(check_axis(attrs->axis, shape.rank, error));
    int64_t *length = &shape.dims[resolve_axis(attrs->axis, shape.rank)];
    *length = words_needed(attrs, *length);
    *output_shape(node, 0) = shape;
    return ASSAY_OK;
}

static assay_status unpack_shapes(const struct node *node, assay_error *error) {
    const struct pack_attrs *attrs = node->attrs;
    assay_shape shape = *input_shape(node, 0);
    TRY(check_axis(attrs->axis, shape.rank, error));
    if (shape_count(input_shape(node, 1)) != 1)
        return FAIL(error, ASSAY_BAD_MODEL, "the count must be one number");
    int64_t *length = &shape.dims[resolve_axis(attrs->axis, shape.rank)], count = constant_integer(node->inputs[1], 0);
    if (count < 0 || count > MAX_ELEMENTS || words_needed(attrs, count) != *length)
        return FAIL(error, ASSAY_BAD_MODEL, "%" PRId64 " words do not hold %" PRId64 " codes", *length, count);
    *length = count;
    *output_shape(node, 0) = shape;
    return ASSAY_OK;
}

/* The codes along the axis and their words, both `stride` cells apart. */
struct packed_row {
    union cell *codes, *words;
    size_t code_count, stride;
};

static void pack_row(const struct pack_attrs *attrs, struct packed_row row) {
    size_t size = (size_t)attrs->group_size, width = group_bits(attrs), word = word_bits(attrs);
    for (size_t first = 0, at = 0; first < row.code_count; first += size) {
        uint64_t number = 0;
        for (size_t i = min_size(first + size, row.code_count); i-- > first;)
            number = number * (uint64_t)attrs->radix + (uint64_t)row.codes[i * row.stride].integer;
        for (size_t bit = 0; bit < width; bit++, at++)
            row.words[at / word * row.stride].integer |= (int64_t)((number >> bit & 1) << at % word);
    }
}

static void unpack_row(const struct pack_attrs *attrs, struct packed_row row) {
    size_t size = (size_t)attrs->group_size, width = group_bits(attrs), word = word_bits(attrs);
    for (size_t first = 0, at = 0; first < row.code_count; first += size) {
        int64_t number = 0;
        for (size_t bit = 0; bit < width; bit++, at++)
            number |= (row.words[at / word * row.stride].integer >> at % word & 1) << bit;
        for (size_t i = first; i < min_size(first + size, row.code_count); i++, number /= attrs->radix)
            row.codes[i * row.stride].integer = number % attrs->radix;
    }
}

static assay_status packing_reference(const struct evaluation *evaluation) {
    const struct pack_attrs *attrs = evaluation->node->attrs;
    const struct wide_tensor *x = &evaluation->inputs[0], *y = &evaluation->outputs[0];
    bool packs = evaluation->node->op == &op_pack;
    const struct wide_tensor *codes = packs ? x : y, *words = packs ? y : x;
    struct axis_split split = split_at_axis(&codes->type.shape, attrs->axis);
    size_t word_count = split_at_axis(&words->type.shape, attrs->axis).length;
    memset(y->cells, 0, y->count * sizeof *y->cells);
    for (size_t outer = 0; outer < split.outer; outer++)
        for (size_t inner = 0; inner < split.inner; inner++) {
            struct packed_row row = {codes->cells + outer * split.length * split.inner + inner,
                                     words->cells + outer * word_count * split.inner + inner, split.length,
                                     split.inner};
            (packs ? pack_row : unpack_row)(attrs, row);
        }
    return ASSAY_OK;
}

static const struct attr_field PACK_FIELDS[] = {
    ATTR_FIELD(struct pack_attrs, axis, ATTR_AXIS),
    ATTR_FIELD(struct pack_attrs, radix, ATTR_INT),
    ATTR_FIELD(struct pack_attrs, group_size, ATTR_INT),
    ATTR_FIELD(struct pack_attrs, word, ATTR_DTYPE),
    {0},
};

const struct op op_pack = {
    .name = "pack",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs_size = sizeof(struct pack_attrs),
    .fields = PACK_FIELDS,
    .infer_types = packing_types,
    .infer_shapes = pack_shapes,
    .reference = packing_reference,
};

const struct op op_unpack = {
    .name = "unpack",
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs_size = sizeof(struct pack_attrs),
    .fields = PACK_FIELDS,
    .shape_operands = INPUT(1),
    .infer_types = packing_types,
    .infer_shapes = unpack_shapes,
    .reference = packing_reference,
};
