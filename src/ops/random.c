#include "ops/random.h"

#include "base/twister.h"
#include "ops/rounding.h"
#include "ops/rules.h"
#include "ops/terms.h"

static assay_status random_types(const struct node *node, assay_error *error) {
    const struct random_attrs *attrs = node->attrs;
    if (!dtype_is_float(attrs->dtype))
        return FAIL(error, ASSAY_BAD_MODEL, "it draws floats, not %s", assay_dtype_name(attrs->dtype));
    if (attrs->distribution == RANDOM_TWISTER && node_input(node, 1))
        return FAIL(error, ASSAY_UNSUPPORTED, "the Mersenne Twister takes no step");
    set_output_dtype(node, 0, attrs->dtype);
    return check_index_types(node, ALL_INPUTS, error);
}

static assay_status random_shapes(const struct node *node, assay_error *error) {
    if (node_input(node, 1) && shape_count(input_shape(node, 1)) != 1)
        return FAIL(error, ASSAY_BAD_MODEL, "the step must be one number, not of shape %s",
                    shape_text(input_shape(node, 1)).text);
    return read_shape(node->inputs[0], "shape", output_shape(node, 0), error);
}

struct block {
    uint32_t words[4];
};

/* Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3". */
static struct block philox(const struct random_attrs *attrs, uint64_t index, uint64_t step) {
    struct block block = {{(uint32_t)index, (uint32_t)(index >> 32), (uint32_t)step, (uint32_t)(step >> 32)}};
    uint32_t key[] = {(uint32_t)attrs->seed, (uint32_t)attrs->stream};
    for (int round = 0; round < 10; round++, key[0] += 0x9e3779b9U, key[1] += 0xbb67ae85U) {
        uint64_t first = (uint64_t)block.words[0] * 0xd2511f53U, second = (uint64_t)block.words[2] * 0xcd9e8d57U;
        block = (struct block){{(uint32_t)(second >> 32) ^ block.words[1] ^ key[0], (uint32_t)second,
                                (uint32_t)(first >> 32) ^ block.words[3] ^ key[1], (uint32_t)first}};
    }
    return block;
}

static double fraction(const uint32_t words[2]) {
    return (words[0] >> 5) * 0x1p-27 + (words[1] >> 6) * 0x1p-53;
}

static struct estimate uniform(assay_dtype dtype, const struct block *block) {
    double spacing = dtype_traits(dtype)->roundoff;
    return (struct estimate){floor(fraction(block->words) / spacing) * spacing, 0};
}

static struct estimate normal(assay_dtype dtype, const struct block *block) {
    double radius = sqrt(-2 * log(1 - fraction(block->words)));
    return (struct estimate){radius * cos(2 * M_PI * fraction(block->words + 2)), rounding_error(dtype, 8, radius)};
}

static assay_status random_reference(const struct evaluation *evaluation) {
    const struct random_attrs *attrs = evaluation->node->attrs;
    uint64_t step = evaluation->inputs[1].cells ? (uint64_t)evaluation->inputs[1].cells->integer : 0;
    struct wide_tensor *y = &evaluation->outputs[0];
    struct twister twister;
    twister_seed(&twister, (uint32_t)attrs->seed + (uint32_t)attrs->stream);
    for (size_t i = 0; i < y->count; i++) {
        struct block block = {0};
        if (attrs->distribution == RANDOM_TWISTER) {
            block.words[0] = twister_draw(&twister);
            block.words[1] = twister_draw(&twister);
        } else {
            block = philox(attrs, i, step);
        }
        store_estimate(y, i, (attrs->distribution == RANDOM_NORMAL ? normal : uniform)(attrs->dtype, &block));
    }
    return ASSAY_OK;
}

static const char *const DISTRIBUTION_NAMES[] = {"uniform", "normal", "twister", NULL};

static const struct attr_field RANDOM_FIELDS[] = {
    ATTR_ENUM_FIELD(struct random_attrs, distribution, DISTRIBUTION_NAMES),
    ATTR_FIELD(struct random_attrs, dtype, ATTR_DTYPE),
    ATTR_FIELD(struct random_attrs, seed, ATTR_INT),
    ATTR_FIELD(struct random_attrs, stream, ATTR_INT),
    {0},
};

const struct op op_random = {
    .name = "random",
    .min_inputs = 1,
    .max_inputs = 2,
    .attrs_size = sizeof(struct random_attrs),
    .fields = RANDOM_FIELDS,
    .shape_operands = INPUT(0),
    .infer_types = random_types,
    .infer_shapes = random_shapes,
    .reference = random_reference,
};
