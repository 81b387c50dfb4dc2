/* The block formats of GGUF files. Each function gives element i of a block, in the float32 arithmetic that defines it.
 * The numbers added to `block` are the offsets of its fields. */
#include "ops/packing.h"
#include "ops/rules.h"
#include "ops/terms.h"

#include <string.h>

enum { LARGEST_BLOCK = 292 };

static float half_at(const uint8_t *bytes) {
    uint16_t bits = (uint16_t)(bytes[0] | bytes[1] << 8);
    union cell cell;
    cells_load(ASSAY_FLOAT16, &bits, 1, &cell);
    return (float)cell.real;
}

/* Code i of `bits` bits. Codes fill the lowest bits of `run` bytes, then their next bits, and so on; then the next run.
 */
static int code_at(const uint8_t *bytes, int bits, int run, int i) {
    int per_run = run * 8 / bits;
    return bytes[i / per_run * run + i % run] >> (i % per_run / run * bits) & ((1 << bits) - 1);
}

static float signed_byte(uint8_t byte) {
    return (float)(int8_t)byte;
}

/* ---- One scale for a block ---- */

static float q1_0(const uint8_t *block, int i) {
    return code_at(block + 2, 1, 1, i) ? half_at(block) : -half_at(block);
}

static float q2_0(const uint8_t *block, int i) {
    return half_at(block) * (float)(code_at(block + 2, 2, 1, i) - 1);
}

static float q4_0(const uint8_t *block, int i) {
    return half_at(block) * (float)(code_at(block + 2, 4, 16, i) - 8);
}

static float q4_1(const uint8_t *block, int i) {
    return half_at(block) * (float)code_at(block + 4, 4, 16, i) + half_at(block + 2);
}

static int five_bit_code(const uint8_t *bytes, int i) {
    return code_at(bytes, 1, 1, i) << 4 | code_at(bytes + 4, 4, 16, i);
}

static float q5_0(const uint8_t *block, int i) {
    return half_at(block) * (float)(five_bit_code(block + 2, i) - 16);
}

static float q5_1(const uint8_t *block, int i) {
    return half_at(block) * (float)five_bit_code(block + 4, i) + half_at(block + 2);
}

static float q8_0(const uint8_t *block, int i) {
    return half_at(block) * signed_byte(block[2 + i]);
}

static float q8_1(const uint8_t *block, int i) {
    return half_at(block) * signed_byte(block[4 + i]);
}

static float q8_k(const uint8_t *block, int i) {
    float scale;
    memcpy(&scale, block, sizeof scale);
    return scale * signed_byte(block[4 + i]);
}

/* A byte is a fraction whose digits in base 3 are the codes. The runs are of 32, 16 and 4 bytes. */
static float tq1_0(const uint8_t *block, int i) {
    static const int POWERS[] = {1, 3, 9, 27, 81};
    int start = 0, run = 32;
    for (; i >= 5 * run; run = run == 32 ? 16 : 4) {
        i -= 5 * run;
        start += run;
    }
    int digit = (block[start + i % run] * POWERS[i / run] & 0xff) * 3 >> 8;
    return half_at(block + 52) * (float)(digit - 1);
}

static float tq2_0(const uint8_t *block, int i) {
    return half_at(block + 64) * (float)(code_at(block, 2, 32, i) - 1);
}

/* ---- A further, quantised scale for each 16 or 32 elements ---- */

static float q2_k(const uint8_t *block, int i) {
    uint8_t scales = block[i / 16];
    return half_at(block + 80) * (float)(scales & 15) * (float)code_at(block + 16, 2, 32, i) -
           half_at(block + 82) * (float)(scales >> 4);
}

static float q3_k(const uint8_t *block, int i) {
    int scale = code_at(block + 104, 2, 4, i / 16) << 4 | code_at(block + 96, 4, 8, i / 16);
    int code = code_at(block, 1, 32, i) << 2 | code_at(block + 32, 2, 32, i);
    return half_at(block + 108) * (float)(scale - 32) * (float)(code - 4);
}

/* Twelve bytes hold eight scales (`which` is 0) and eight offsets (1), of six bits each. */
static float six_bit_factor(const uint8_t *bytes, int which, int part) {
    uint8_t byte = bytes[4 * which + part % 4];
    return (float)(part < 4 ? byte & 63 : byte >> 6 << 4 | (bytes[4 + part] >> 4 * which & 15));
}

static float scale_and_offset(const uint8_t *block, int i, int code) {
    return half_at(block) * six_bit_factor(block + 4, 0, i / 32) * (float)code -
           half_at(block + 2) * six_bit_factor(block + 4, 1, i / 32);
}

static float q4_k(const uint8_t *block, int i) {
    return scale_and_offset(block, i, code_at(block + 16, 4, 32, i));
}

static float q5_k(const uint8_t *block, int i) {
    return scale_and_offset(block, i, code_at(block + 16, 1, 32, i) << 4 | code_at(block + 48, 4, 32, i));
}

static float q6_k(const uint8_t *block, int i) {
    int code = code_at(block + 128, 2, 32, i) << 4 | code_at(block, 4, 64, i);
    return half_at(block + 208) * signed_byte(block[192 + i / 16]) * (float)(code - 32);
}

/* ---- Sixteen uneven levels ---- */

static const float IQ4_LEVELS[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
static const float DOUBLED_FLOAT4[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

static float iq4_nl(const uint8_t *block, int i) {
    return half_at(block) * IQ4_LEVELS[code_at(block + 2, 4, 16, i)];
}

static float iq4_xs(const uint8_t *block, int i) {
    int scale = code_at(block + 2, 2, 1, i / 32) << 4 | code_at(block + 4, 4, 1, i / 32);
    return half_at(block) * (float)(scale - 32) * IQ4_LEVELS[code_at(block + 8, 4, 16, i)];
}

static float mxfp4(const uint8_t *block, int i) {
    return ldexpf(DOUBLED_FLOAT4[code_at(block + 1, 4, 16, i)], block[0] - 128);
}

/* The scales are like float8_e4m3fn, but the sign is ignored, and only the positive NaN stands for 0. */
static float nvfp4(const uint8_t *block, int i) {
    int scale = block[i / 16], exponent = scale >> 3 & 15, fraction = scale & 7;
    float halved = exponent ? ldexpf((float)(8 + fraction), exponent - 11) : ldexpf((float)fraction, -10);
    return (scale == 0x7f ? 0 : halved) * DOUBLED_FLOAT4[code_at(block + 4, 4, 8, i)];
}

const char *const GGUF_FORMAT_NAMES[] = {
    "gguf:q1_0", "gguf:q2_0", "gguf:q4_0",   "gguf:q4_1",   "gguf:q5_0",  "gguf:q5_1",  "gguf:q8_0",
    "gguf:q8_1", "gguf:q8_k", "gguf:tq1_0",  "gguf:tq2_0",  "gguf:q2_k",  "gguf:q3_k",  "gguf:q4_k",
    "gguf:q5_k", "gguf:q6_k", "gguf:iq4_nl", "gguf:iq4_xs", "gguf:mxfp4", "gguf:nvfp4", NULL,
};

static const struct block_format {
    float (*decode)(const uint8_t *block, int i);
    size_t elements, bytes;
} FORMATS[] = {
    {q1_0, 128, 18},  {q2_0, 64, 18},   {q4_0, 32, 18},     {q4_1, 32, 20},   {q5_0, 32, 22},
    {q5_1, 32, 24},   {q8_0, 32, 34},   {q8_1, 32, 36},     {q8_k, 256, 292}, {tq1_0, 256, 54},
    {tq2_0, 256, 66}, {q2_k, 256, 84},  {q3_k, 256, 110},   {q4_k, 256, 144}, {q5_k, 256, 176},
    {q6_k, 256, 210}, {iq4_nl, 32, 18}, {iq4_xs, 256, 136}, {mxfp4, 32, 17},  {nvfp4, 64, 36},
};
_Static_assert(COUNT_OF(FORMATS) + 1 == COUNT_OF(GGUF_FORMAT_NAMES), "each format has a name");

size_t gguf_block_elements(int32_t format) {
    return FORMATS[format].elements;
}

static const struct block_format *format_of(const struct node *node) {
    return &FORMATS[((const struct gguf_attrs *)node->attrs)->format];
}

static assay_status gguf_types(const struct node *node, assay_error *error) {
    assay_dtype dtype = node->inputs[0]->type.dtype;
    if (dtype != ASSAY_UINT8)
        return FAIL(error, ASSAY_BAD_MODEL, "the blocks must be uint8, not %s", assay_dtype_name(dtype));
    set_output_dtype(node, 0, ASSAY_FLOAT32);
    return ASSAY_OK;
}

static assay_status gguf_shapes(const struct node *node, assay_error *error) {
    const struct block_format *format = format_of(node);
    const assay_shape *x = input_shape(node, 0);
    if (x->rank != 1 || shape_count(x) % format->bytes != 0)
        return FAIL(error, ASSAY_BAD_MODEL, "shape %s is no vector of blocks of %zu bytes", shape_text(x).text,
                    format->bytes);
    *output_shape(node, 0) = (assay_shape){1, {(int64_t)(shape_count(x) / format->bytes * format->elements)}};
    return ASSAY_OK;
}

static assay_status gguf_reference(const struct evaluation *evaluation) {
    const struct block_format *format = format_of(evaluation->node);
    struct wide_tensor *y = &evaluation->outputs[0];
    for (size_t b = 0; b * format->elements < y->count; b++) {
        uint8_t block[LARGEST_BLOCK];
        cells_store(ASSAY_UINT8, evaluation->inputs[0].cells + b * format->bytes, format->bytes, block);
        for (size_t i = 0; i < format->elements; i++)
            store_estimate(y, b * format->elements + i, (struct estimate){format->decode(block, (int)i), 0});
    }
    return ASSAY_OK;
}

const struct op op_gguf_decode = {
    .name = "gguf_decode",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs_size = sizeof(struct gguf_attrs),
    .fields = (const struct attr_field[]){ATTR_ENUM_FIELD(struct gguf_attrs, format, GGUF_FORMAT_NAMES), {0}},
    .infer_types = gguf_types,
    .infer_shapes = gguf_shapes,
    .reference = gguf_reference,
    .flops = count_output_elements,
};
