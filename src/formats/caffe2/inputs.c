#include "formats/caffe2/inputs.h"

#include "formats/caffe2/node.h"
#include "formats/protobuf.h"

#include <string.h>

static bool has_trait(const struct step *step, unsigned trait) {
    const struct caffe2_operator *row = caffe2_find_operator(step->op->type);
    return row && (row->traits & trait) == trait;
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static int64_t integer_argument(const struct step *step, const char *name, int64_t fallback) {
    const struct caffe2_argument *argument = caffe2_find_argument(step->op, name);
    return argument ? argument->integer : fallback;
}

/* ---- Which blobs are inputs ---- */

static bool is_used_as_weight(const struct blob *blob) {
    return blob->reader && blob->operand > 0 && has_trait(blob->reader, HAS_WEIGHTS);
}

/* Open unless an init net's fill spells it out. */
static assay_shape filled_shape(const struct blob *blob) {
    const struct caffe2_argument *dims = blob->writer ? caffe2_find_argument(blob->writer->op, "shape") : NULL;
    if (!dims)
        return OPEN_SHAPE;
    assay_shape shape = {0};
    struct protobuf_repeated list = protobuf_repeated(dims->encoding, ARGUMENT_INTS, WIRE_VARINT);
    for (uint64_t dim; shape.rank < ASSAY_MAX_RANK && protobuf_next_scalar(&list, &dim);)
        shape.dims[shape.rank++] = (int64_t)dim;
    return shape_check(&shape, ASSAY_BAD_MODEL, NULL) == ASSAY_OK ? shape : OPEN_SHAPE;
}

static bool is_filled_with(const struct blob *blob, float number) {
    const struct caffe2_op *fill = blob->writer->op;
    const struct caffe2_argument *value = caffe2_find_argument(fill, "value"),
                                 *values = caffe2_find_argument(fill, "values");
    if (strcmp(fill->type, "ConstantFill") == 0)
        return value ? value->field == ARGUMENT_FLOAT && value->real == number : number == 0;
    if (!values || values->field != ARGUMENT_FLOATS)
        return false;
    struct protobuf_repeated list = protobuf_repeated(values->encoding, ARGUMENT_FLOATS, WIRE_FIXED32);
    for (uint64_t scalar; protobuf_next_scalar(&list, &scalar);)
        if (protobuf_float(scalar) != number)
            return false;
    return true;
}

/* Caffe2's predictor wants every blob to exist beforehand, so exporters fill the inputs too. The mobile exporter puts
 * one zero there, which gives itself away. Others put zeros, ones or a sample; those count only in a net that has no
 * other input, where they are the data of a layer, or the first data of all. */
static bool is_placeholder(const struct blob *blob, bool lacks_inputs, bool is_first) {
    if (!blob->writer || !blob->writer->in_init_net || blob->writer->op->outputs.count != 1 || is_used_as_weight(blob))
        return false;
    assay_shape shape = filled_shape(blob);
    if (shape_equal(&shape, &(assay_shape){2, {1, 1}}) && is_filled_with(blob, 0))
        return true;
    if (!lacks_inputs || blob->operand > 0)
        return false;
    return has_trait(blob->reader, HAS_WEIGHTS) || (is_first && (is_filled_with(blob, 0) || is_filled_with(blob, 1)));
}

static void mark_placeholders(const struct workspace *workspace, bool lacks_inputs) {
    bool is_first = true;
    for (size_t n = workspace->init_net.ops.count; n < workspace->step_count; n++) {
        const struct step *step = &workspace->steps[n];
        for (size_t i = 0; i < step->op->inputs.count; i++) {
            struct blob *blob = step->inputs[i];
            blob->is_input |=
                blob->reader == step && blob->operand == i && is_placeholder(blob, lacks_inputs, is_first);
            is_first &= !blob->is_input;
        }
    }
}

/* A weight may be an input, but only by the word of a net that has an init net. */
static assay_status check_is_no_weight(const struct workspace *workspace, const struct blob *blob) {
    if (!is_used_as_weight(blob))
        return ASSAY_OK;
    if (!workspace->has_init_net)
        return FAIL(workspace->error, ASSAY_BAD_MODEL,
                    "this Caffe2 net is without its weights, such as \"%s\": put its init_net.pb beside it, or name "
                    "its init net",
                    blob->name);
    if (!caffe2_declares_input(&workspace->predict_net, blob->name))
        return FAIL(workspace->error, ASSAY_BAD_MODEL, "the init net lacks the weight \"%s\"", blob->name);
    return ASSAY_OK;
}

/* Those that the net declares come first, in its order. */
static assay_status list_inputs(struct workspace *workspace, const struct blob_list *found) {
    const struct caffe2_names *declared = &workspace->predict_net.external_inputs;
    struct map places = {0};
    for (size_t i = 0; i < found->count; i++) {
        const char *name = found->items[i]->name;
        if (!map_put(&places, workspace->scratch, name, strlen(name), (void *)&found->items[i]))
            return fail_no_memory(workspace->error);
    }
    for (size_t i = 0; i < declared->count + found->count; i++) {
        struct blob **place = i < declared->count ? map_get(&places, declared->items[i], strlen(declared->items[i]))
                                                  : &found->items[i - declared->count];
        if (!place || !*place)
            continue;
        if (!LIST_PUSH(workspace->scratch, &workspace->inputs, *place))
            return fail_no_memory(workspace->error);
        *place = NULL;
    }
    return ASSAY_OK;
}

assay_status caffe2_find_inputs(struct workspace *workspace) {
    const struct blob_list *blobs = &workspace->blobs;
    bool lacks_inputs = true;
    for (size_t i = 0; i < blobs->count; i++) {
        struct blob *blob = blobs->items[i];
        blob->is_input = !blob->writer && blob->is_read;
        lacks_inputs &= !blob->is_input || is_used_as_weight(blob);
        if (blob->is_input)
            TRY(check_is_no_weight(workspace, blob));
    }
    mark_placeholders(workspace, lacks_inputs);
    struct blob_list found = {0};
    for (size_t i = 0; i < blobs->count; i++)
        if (blobs->items[i]->is_input && !LIST_PUSH(workspace->scratch, &found, blobs->items[i]))
            return fail_no_memory(workspace->error);
    return list_inputs(workspace, &found);
}

/* ---- Their types ---- */

static assay_dtype guess_dtype(const struct blob *input) {
    enum { EITHER = 9 };
    static const struct {
        const char *type;
        size_t operand;
        assay_dtype dtype;
    } USES[] = {
        {"And", EITHER, ASSAY_BOOL},
        {"BatchGather", 1, ASSAY_INT64},
        {"Gather", 1, ASSAY_INT64},
        {"GatherND", 1, ASSAY_INT64},
        {"HalfToFloat", 0, ASSAY_FLOAT16},
        {"Mod", 0, ASSAY_INT64},
        {"Not", 0, ASSAY_BOOL},
        {"Or", EITHER, ASSAY_BOOL},
        {"Reshape", 1, ASSAY_INT64},
        {"ScatterAssign", 1, ASSAY_INT64},
        {"Slice", 1, ASSAY_INT64},
        {"Slice", 2, ASSAY_INT64},
        {"Split", 1, ASSAY_INT32},
        {"Tile", 1, ASSAY_INT64},
        {"Tile", 2, ASSAY_INT64},
        {"TopK", 1, ASSAY_INT64},
        {"Xor", EITHER, ASSAY_BOOL},
    };
    const struct step *reader = input->reader;
    if (!reader)
        return ASSAY_FLOAT32;
    for (size_t i = 0; i < COUNT_OF(USES); i++)
        if (strcmp(USES[i].type, reader->op->type) == 0 &&
            (USES[i].operand == EITHER || USES[i].operand == input->operand))
            return USES[i].dtype;
    if (input->operand == 0 && integer_argument(reader, "input_as_shape", 0))
        return ASSAY_INT64;
    /* Arithmetic takes operands of one type. */
    bool has_partner = reader->op->inputs.count == 2 && has_trait(reader, KEEPS_SHAPE);
    const struct value *partner = has_partner ? reader->inputs[1 - input->operand]->value : NULL;
    return partner ? partner->type.dtype : ASSAY_FLOAT32;
}

static assay_shape open_dims(int64_t rank) {
    if (rank < 1 || rank > ASSAY_MAX_RANK)
        return OPEN_SHAPE;
    assay_shape shape = {.rank = (int32_t)rank};
    for (int32_t i = 0; i < shape.rank; i++)
        shape.dims[i] = ASSAY_OPEN;
    return shape;
}

/* Open unless the layer's second input is a constant. */
static assay_shape weight_shape(const struct step *layer) {
    const struct value *weights = layer->op->inputs.count > 1 ? layer->inputs[1]->value : NULL;
    return weights && weights->data ? weights->type.shape : OPEN_SHAPE;
}

static assay_shape shape_for_conv(const struct step *conv) {
    assay_shape filter = weight_shape(conv), shape = open_dims(filter.rank);
    int64_t groups = integer_argument(conv, "group", 1);
    if (filter.rank < 3 || groups < 1 || groups > filter.dims[0] || filter.dims[0] > INT32_MAX)
        return OPEN_SHAPE;
    const struct caffe2_argument *order = caffe2_find_argument(conv->op, "order");
    bool is_last = order && order->string.length == 4 && (order->string.data[3] | 0x20) == 'c';
    int axis = is_last ? filter.rank - 1 : 1;
    shape.dims[axis] = strcmp(conv->op->type, "ConvTranspose") == 0 ? filter.dims[0] : filter.dims[axis] * groups;
    return shape;
}

static assay_shape shape_for_pool(const struct step *pool) {
    const struct caffe2_argument *sizes = caffe2_find_argument(pool->op, "kernels");
    if (integer_argument(pool, "global_pooling", 0))
        return OPEN_SHAPE;
    return open_dims(sizes ? (int64_t)sizes->count + 2 : 4);
}

/* A product flattens its input, which may therefore have more axes than these. */
static assay_shape shape_for_product(const struct step *product) {
    const char *type = product->op->type;
    bool is_matmul = strcmp(type, "MatMul") == 0;
    bool sums_rows = is_matmul ? !integer_argument(product, "trans_b", 0) : strcmp(type, "FCTransposed") == 0;
    int64_t axis = integer_argument(product, is_matmul ? "axis_a" : "axis", 1);
    int64_t cut = integer_argument(product, is_matmul ? "axis_b" : "axis_w", 1);
    assay_shape weights = weight_shape(product);
    if (axis < 0 || axis >= ASSAY_MAX_RANK || cut < 0 || cut > weights.rank || integer_argument(product, "trans_a", 0))
        return OPEN_SHAPE;
    assay_shape shape = open_dims(axis + 1);
    shape.dims[axis] =
        (int64_t)(sums_rows ? shape_span(&weights, 0, (int)cut) : shape_span(&weights, (int)cut, weights.rank));
    return shape;
}

/* Beside other data, or larger weights, an operand may be the one that is broadcast. */
static bool hands_shape_on(const struct blob *blob) {
    const struct step *step = blob->reader;
    if (!step || blob->operand > 0 || step->op->outputs.count == 0 || !has_trait(step, KEEPS_SHAPE))
        return false;
    if (step->op->inputs.count == 1 || has_trait(step, HAS_WEIGHTS) || integer_argument(step, "broadcast", 0))
        return true;
    assay_shape other = weight_shape(step);
    return step->op->inputs.count == 2 && other.rank != ASSAY_OPEN && shape_count(&other) == 1;
}

void caffe2_guess_input(const struct blob *input, struct type *type, assay_shape *likely) {
    *type = (struct type){.dtype = guess_dtype(input), .shape = OPEN_SHAPE};
    const struct blob *blob = input;
    while (hands_shape_on(blob))
        blob = blob->reader->outputs[0];
    const char *layer = blob->reader && blob->operand == 0 ? blob->reader->op->type : "";
    if (starts_with(layer, "Conv"))
        type->shape = shape_for_conv(blob->reader);
    else if (starts_with(layer, "MaxPool") || starts_with(layer, "AveragePool"))
        type->shape = shape_for_pool(blob->reader);
    bool is_product = starts_with(layer, "FC") || strcmp(layer, "FbFCPacked") == 0 || strcmp(layer, "MatMul") == 0;
    *likely = is_product ? shape_for_product(blob->reader) : type->shape;

    assay_shape filled = filled_shape(input);
    bool is_telling = filled.rank > 0 && shape_count(&filled) > 1;
    for (int i = 0; i < type->shape.rank; i++)
        is_telling &= filled.rank == type->shape.rank &&
                      (type->shape.dims[i] == ASSAY_OPEN || type->shape.dims[i] == filled.dims[i]);
    if (is_telling)
        *likely = filled;
}
