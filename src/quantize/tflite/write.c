/* Writing the planned subgraph anew. Each tensor of the file appears in the forms that its readers ask for. */
#include "base/arithmetic.h"
#include "formats/tflite/export/draft.h"
#include "formats/tflite/weights.h"
#include "quantize/tflite/plan.h"

#include <math.h>

enum { ABSENT = -1 };

/* Indices into the new subgraph. */
struct forms {
    int32_t plain;   /* with the type that the file gives it */
    int32_t integer; /* the int8 that its writer gives */
    int32_t weights; /* the last made of it, which a layer that shares them may take again */
    int32_t port;    /* as an input or output of the subgraph */
    int32_t integer_count;
};

struct writer {
    struct draft draft;
    struct tflite_plan plan;
    const struct quantizer *quantizer;
    struct forms *forms;  /* by tensor of the file */
    struct map requested; /* from a struct request to the tensor's index */
};

struct request {
    int32_t tensor;
    struct byte_scale scale;
};

/* ---- Tensors ---- */

static int32_t add_tensor(struct draft *draft, struct tflite_tensor tensor, struct bytes data) {
    if (data.length > 0) {
        tensor.buffer = (uint32_t)draft->model.buffers.count;
        draft_succeeded(draft, LIST_PUSH(draft->arena, &draft->model.buffers, data));
    }
    draft_succeeded(draft, tensor.name && LIST_PUSH(draft->arena, &draft->subgraph.tensors, tensor));
    return (int32_t)draft->subgraph.tensors.count - 1;
}

/* One form keeps the tensor's name: that of an input or output which the user sees, or else the one that comes first.
 */
static const char *name_form(struct writer *writer, int32_t index, bool is_integer) {
    const struct planned_tensor *tensor = &writer->plan.tensors[index];
    struct forms *forms = &writer->forms[index];
    const char *name = writer->plan.subgraph->tensors.items[index].name;
    if (!*name && tensor->value && tensor->value->name)
        name = tensor->value->name;
    bool is_first = forms->plain == ABSENT && forms->integer_count == 0;
    bool is_seen = is_integer == (writer->quantizer->shows_integer_io && tensor->has_range);
    forms->integer_count += is_integer;
    bool is_original = tensor->is_port ? is_seen : is_first;
    if (is_integer && forms->integer_count > 1)
        return arena_format(writer->draft.arena, "%s_int8_%d", name, (int)forms->integer_count);
    return is_original ? name : arena_format(writer->draft.arena, "%s_%s", name, is_integer ? "int8" : "float");
}

/* A tensor like the file's, without data. */
static struct tflite_tensor quantized_like(struct writer *writer, int32_t index, assay_dtype dtype,
                                           struct float_vector scales, int64_t zero_point) {
    const struct tflite_tensor *source = &writer->plan.subgraph->tensors.items[index];
    int64_t *zero_points = draft_allocate(&writer->draft, scales.count, sizeof *zero_points);
    for (size_t i = 0; zero_points && i < scales.count; i++)
        zero_points[i] = zero_point;
    return (struct tflite_tensor){.name = name_form(writer, index, true),
                                  .type = tflite_type_code(dtype),
                                  .shape = source->shape,
                                  .shape_signature = source->shape_signature,
                                  .has_rank = source->has_rank,
                                  .scales = scales,
                                  .zero_points = {zero_points, scales.count}};
}

static struct bytes quantize_constant(struct draft *draft, const struct value *constant, struct byte_scale scale) {
    size_t count = shape_count(&constant->type.shape);
    int8_t *bytes = draft_allocate(draft, count, 1);
    for (size_t i = 0; bytes && i < count; i++) {
        double steps = round((double)load_float(constant->data, i) / scale.scale);
        bytes[i] = (int8_t)cell_from_real(ASSAY_INT8, steps + scale.zero_point).integer;
    }
    return (struct bytes){(const uint8_t *)bytes, count};
}

static int32_t new_integer_form(struct writer *writer, struct request request) {
    struct draft *draft = &writer->draft;
    const struct planned_tensor *tensor = &writer->plan.tensors[request.tensor];
    struct float_vector scales = {draft_float(draft, request.scale.scale).data, 1};
    struct bytes data =
        tensor->is_constant ? quantize_constant(draft, tensor->value, request.scale) : (struct bytes){0};
    int32_t *form = draft_allocate(draft, 1, sizeof *form);
    if (!form)
        return ABSENT;
    *form =
        add_tensor(draft, quantized_like(writer, request.tensor, ASSAY_INT8, scales, request.scale.zero_point), data);
    draft_succeeded(draft, map_put(&writer->requested, draft->arena, &request, sizeof request, form));
    return *form;
}

static void add_operator(struct draft *draft, struct tflite_operator op) {
    if (draft->status == ASSAY_OK)
        draft_succeeded(draft, LIST_PUSH(draft->arena, &draft->subgraph.operators, op));
}

static void add_conversion(struct draft *draft, enum tflite_code code, int32_t from, int32_t to) {
    int32_t *indices = draft_allocate(draft, 2, sizeof *indices);
    if (!indices)
        return;
    indices[0] = from;
    indices[1] = to;
    struct tflite_operator op = {.code = code, .inputs = {indices, 1}, .outputs = {indices + 1, 1}};
    op.version = tflite_lowest_version(&draft->subgraph, &op);
    add_operator(draft, op);
}

static int32_t plain_form(struct writer *writer, int32_t index) {
    struct draft *draft = &writer->draft;
    if (index == ABSENT || writer->forms[index].plain != ABSENT)
        return index == ABSENT ? ABSENT : writer->forms[index].plain;
    const struct planned_tensor *planned = &writer->plan.tensors[index];
    struct tflite_tensor tensor = writer->plan.subgraph->tensors.items[index];
    struct bytes data = {0};
    /* It was float16, or it has been trained. */
    if (planned->is_constant && planned->value->data != draft->model.buffers.items[tensor.buffer].data)
        data = (struct bytes){planned->value->data, type_bytes(&planned->value->type)};
    tensor.name = name_form(writer, index, false);
    struct forms *forms = &writer->forms[index];
    forms->plain = add_tensor(draft, tensor, data);
    if (forms->integer != ABSENT)
        add_conversion(draft, TFLITE_DEQUANTIZE, forms->integer, forms->plain);
    return forms->plain;
}

static int32_t integer_form(struct writer *writer, int32_t index, struct byte_scale scale) {
    struct request request = {index, scale};
    const int32_t *known = map_get(&writer->requested, &request, sizeof request);
    if (known)
        return *known;
    if (writer->plan.tensors[index].is_constant)
        return new_integer_form(writer, request);
    int32_t source = writer->forms[index].integer != ABSENT ? writer->forms[index].integer : plain_form(writer, index);
    int32_t form = new_integer_form(writer, request);
    add_conversion(&writer->draft, TFLITE_QUANTIZE, source, form);
    return form;
}

/* For an input of the subgraph, or an operator's result. */
static int32_t first_form(struct writer *writer, int32_t index) {
    if (!is_born_integer(&writer->plan, &writer->plan.tensors[index]))
        return plain_form(writer, index);
    struct request request = {index, plan_tensor_scale(&writer->plan, index)};
    return writer->forms[index].integer = new_integer_form(writer, request);
}

static bool is_integer_port(const struct writer *writer, int32_t index) {
    return writer->plan.integer_io && writer->plan.tensors[index].has_range;
}

/* The float that stands around an int8 input or output while the model is being measured. */
static int32_t wrap_port(struct writer *writer, int32_t index, int32_t integer, enum tflite_code conversion) {
    if (writer->quantizer->shows_integer_io || !is_integer_port(writer, index))
        return integer;
    struct tflite_tensor tensor = writer->plan.subgraph->tensors.items[index];
    tensor.buffer = 0;
    int32_t real = add_tensor(&writer->draft, tensor, (struct bytes){0});
    bool is_input = conversion == TFLITE_QUANTIZE;
    add_conversion(&writer->draft, conversion, is_input ? real : integer, is_input ? integer : real);
    return real;
}

static int32_t input_form(struct writer *writer, int32_t index) {
    return writer->forms[index].port = wrap_port(writer, index, first_form(writer, index), TFLITE_QUANTIZE);
}

static int32_t output_form(struct writer *writer, int32_t index) {
    if (writer->forms[index].port != ABSENT)
        return writer->forms[index].port;
    int32_t form = is_integer_port(writer, index) ? integer_form(writer, index, plan_tensor_scale(&writer->plan, index))
                                                  : plain_form(writer, index);
    return writer->forms[index].port = wrap_port(writer, index, form, TFLITE_DEQUANTIZE);
}

static struct int32_vector list_forms(struct writer *writer, struct int32_vector tensors,
                                      int32_t (*form)(struct writer *, int32_t)) {
    int32_t *items = tensors.items ? draft_allocate(&writer->draft, tensors.count, sizeof *items) : NULL;
    for (size_t i = 0; items && i < tensors.count; i++)
        items[i] = form(writer, tensors.items[i]);
    return (struct int32_vector){items, tensors.count};
}

/* ---- Weights ---- */

/* Weights that are int8 already come back as they are, wherever a channel reaches ±127. */
static const void *real_weights(struct draft *draft, const struct value *weights) {
    const struct quantization *given = weights->type.quantization;
    if (!given)
        return weights->data;
    const assay_shape *shape = &weights->type.shape;
    size_t count = shape_count(shape), run = given->count > 1 ? shape_span(shape, given->axis + 1, shape->rank) : 1;
    float *reals = draft_allocate(draft, count, sizeof *reals);
    for (size_t i = 0; reals && i < count; i++)
        reals[i] = (float)((const int8_t *)weights->data)[i] * given->scales[i / run % given->count];
    return reals;
}

static int32_t add_weights(struct writer *writer, int32_t index, int32_t axis, const struct integer_weights *integers) {
    struct draft *draft = &writer->draft;
    struct float_vector scales = {integers->scales, integers->scale_count};
    int32_t *last = &writer->forms[index].weights;
    const struct tflite_tensor *earlier = *last == ABSENT ? NULL : &draft->subgraph.tensors.items[*last];
    if (earlier && earlier->quantized_dimension == axis && earlier->scales.count == scales.count &&
        memcmp(earlier->scales.items, scales.items, scales.count * sizeof(float)) == 0)
        return *last;
    struct tflite_tensor tensor = quantized_like(writer, index, ASSAY_INT8, scales, 0);
    tensor.quantized_dimension = axis;
    size_t count = shape_count(&writer->plan.tensors[index].value->type.shape);
    return *last = add_tensor(draft, tensor, (struct bytes){(const uint8_t *)integers->weights, count});
}

/* A layer that has none gets zeros, since not every integer kernel can do without. */
static int32_t add_bias(struct writer *writer, const struct tflite_operator *op, size_t channels,
                        const struct integer_weights *integers) {
    bool has_bias = plan_input(&writer->plan, op, bias_input(op)) != NULL;
    struct float_vector scales = {integers->bias_scales, integers->scale_count};
    int32_t source = op->inputs.items[has_bias ? bias_input(op) : TFLITE_WEIGHTS];
    struct tflite_tensor tensor = quantized_like(writer, source, ASSAY_INT32, scales, 0);
    if (!has_bias)
        tensor.name = arena_format(writer->draft.arena, "%s/bias", plan_output(&writer->plan, op, 0)->value->name);
    tensor.shape = (struct int32_vector){draft_ints(&writer->draft, &(int64_t){(int64_t)channels}, 1).data, 1};
    tensor.shape_signature = (struct int32_vector){0};
    return add_tensor(&writer->draft, tensor, (struct bytes){(const uint8_t *)integers->bias, channels * 4});
}

static void write_weights(struct writer *writer, const struct planned_operator *planned, int32_t *inputs) {
    const struct tflite_operator *op = &planned->op;
    struct draft *draft = &writer->draft;
    const struct value *weights = plan_input(&writer->plan, op, TFLITE_WEIGHTS)->value;
    const struct planned_tensor *bias = plan_input(&writer->plan, op, bias_input(op));
    int32_t axis = channel_axis_of_weights(op);
    size_t channels = (size_t)weights->type.shape.dims[axis];
    struct float_weights floats = {
        .weights = real_weights(draft, weights),
        .shape = weights->type.shape,
        .channel_axis = axis,
        .bias = bias ? bias->value->data : draft_allocate(draft, channels, sizeof(float)),
        .bias_count = channels,
        .input_scale = plan_operand_scale(&writer->plan, op, first_operand(op)).scale,
    };
    struct integer_weights integers;
    if (draft->status == ASSAY_OK)
        draft->status = quantize_weights(&floats, draft->arena, &integers, draft->error);
    if (draft->status != ASSAY_OK)
        return;
    const struct node *layer = planned->node;
    if (layer)
        correct_bias(layer, &writer->quantizer->calibrations[layer->inputs[LINEAR_X]->id], &floats, &integers);
    inputs[TFLITE_WEIGHTS] = add_weights(writer, op->inputs.items[TFLITE_WEIGHTS], axis, &integers);
    inputs[bias_input(op)] = add_bias(writer, op, channels, &integers);
}

/* ---- Operators ---- */

static void write_integer_operator(struct writer *writer, const struct planned_operator *planned) {
    enum { ASYMMETRIC_INPUTS = 3 };
    const struct tflite_operator *source = &planned->op;
    struct tflite_operator op = *source;
    bool is_weighted = form_of(source) == FORM_WEIGHTED;
    op.inputs.count = is_weighted ? bias_input(source) + 1 : source->inputs.count;
    int32_t *inputs = draft_allocate(&writer->draft, op.inputs.count, sizeof *inputs);
    if (!inputs)
        return;
    for (size_t i = 0; i < source->inputs.count; i++) {
        if (tflite_is_operand(source, i))
            inputs[i] = integer_form(writer, source->inputs.items[i], plan_operand_scale(&writer->plan, source, i));
        else if (!is_weighted || i < TFLITE_WEIGHTS)
            inputs[i] = plain_form(writer, source->inputs.items[i]);
    }
    if (is_weighted)
        write_weights(writer, planned, inputs);
    op.inputs.items = inputs;
    op.outputs = list_forms(writer, source->outputs, first_form);
    if (writer->draft.status != ASSAY_OK)
        return;
    /* A layer's old version and this option may tell of float activations beside integer weights. */
    op.version = (int32_t)max_int(tflite_lowest_version(&writer->draft.subgraph, &op), is_weighted ? 1 : op.version);
    if (op.code == TFLITE_FULLY_CONNECTED)
        op.options[ASYMMETRIC_INPUTS] = (struct tflite_option){0};
    add_operator(&writer->draft, op);
}

static void write_plain_operator(struct writer *writer, struct tflite_operator op) {
    op.inputs = list_forms(writer, op.inputs, plain_form);
    op.intermediates = list_forms(writer, op.intermediates, plain_form);
    op.outputs = list_forms(writer, op.outputs, plain_form);
    add_operator(&writer->draft, op);
}

/* ---- The model ---- */

static void *copy_items(struct draft *draft, const void *items, size_t count, size_t item_size) {
    void *copy = draft_allocate(draft, count, item_size);
    return copy && count ? memcpy(copy, items, count * item_size) : copy;
}

static void renumber_entries(struct writer *writer, struct tflite_named_indices *entries) {
    entries->items = copy_items(&writer->draft, entries->items, entries->count, sizeof *entries->items);
    for (size_t i = 0; entries->items && i < entries->count; i++) {
        int32_t index = (int32_t)entries->items[i].index;
        if (!writer->plan.tensors[index].is_port)
            draft_refuse(&writer->draft, "a signature that names an inner tensor, once that is quantised");
        entries->items[i].index = (uint32_t)writer->forms[index].port;
    }
}

static void renumber_signatures(struct writer *writer, size_t subgraph) {
    struct tflite_model *model = &writer->draft.model;
    model->signatures.items =
        copy_items(&writer->draft, model->signatures.items, model->signatures.count, sizeof(struct tflite_signature));
    for (size_t i = 0; model->signatures.items && i < model->signatures.count; i++) {
        if (model->signatures.items[i].subgraph != subgraph)
            continue;
        renumber_entries(writer, &model->signatures.items[i].inputs);
        renumber_entries(writer, &model->signatures.items[i].outputs);
    }
}

static bool describes_old_graph(const char *name) {
    static const char *const NAMES[] = {"min_runtime_version", "OfflineMemoryAllocation", "model_control_dependencies",
                                        "ONE_op_table"};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        if (strcmp(name, NAMES[i]) == 0)
            return true;
    return false;
}

static void keep_valid_metadata(struct draft *draft) {
    struct tflite_named_indices all = draft->model.metadata;
    draft->model.metadata = (struct tflite_named_indices){0};
    for (size_t i = 0; i < all.count; i++)
        if (!describes_old_graph(all.items[i].name))
            draft_succeeded(draft, LIST_PUSH(draft->arena, &draft->model.metadata, all.items[i]));
}

static assay_status write_model(struct writer *writer, size_t subgraph_index) {
    struct draft *draft = &writer->draft;
    struct tflite_model *model = &draft->model;
    const struct tflite_subgraph *source = writer->plan.subgraph;
    model->buffers.items = copy_items(draft, model->buffers.items, model->buffers.count, sizeof(struct bytes));
    model->buffers.capacity = model->buffers.count;
    model->subgraphs.items = copy_items(draft, model->subgraphs.items, model->subgraphs.count, sizeof *source);
    writer->forms = draft_allocate(draft, source->tensors.count, sizeof *writer->forms);
    TRY(draft->status);
    for (size_t i = 0; i < source->tensors.count; i++)
        writer->forms[i] = (struct forms){ABSENT, ABSENT, ABSENT, ABSENT, 0};

    draft->subgraph.name = source->name;
    draft->subgraph.inputs = list_forms(writer, source->inputs, input_form);
    for (size_t i = 0; draft->status == ASSAY_OK && i < source->operators.count; i++) {
        const struct planned_operator *planned = &writer->plan.operators[i];
        if (planned->treatment == BECOMES_INTEGER)
            write_integer_operator(writer, planned);
        else if (planned->treatment == STAYS)
            write_plain_operator(writer, planned->op);
    }
    draft->subgraph.outputs = list_forms(writer, source->outputs, output_form);
    renumber_signatures(writer, subgraph_index);
    keep_valid_metadata(draft);
    TRY(draft->status);
    model->subgraphs.items[subgraph_index] = draft->subgraph;
    return tflite_empty_unused_buffers(model, draft->arena) ? ASSAY_OK : fail_no_memory(draft->error);
}

assay_status quantize_to_tflite(const struct quantizer *quantizer, const bool *keep_float, struct arena *arena,
                                struct quantized_model *made, assay_error *error) {
    const struct imported_model *imported = &quantizer->model->imported;
    struct writer writer = {.draft = {.arena = arena, .error = error, .model = *imported->tflite},
                            .quantizer = quantizer};
    /* The operators of the subgraph that runs are the model's first nodes. */
    TRY(plan_operators(quantizer, keep_float, arena, &writer.plan, error));
    plan_scales(&writer.plan);
    for (size_t i = 0; i < writer.plan.subgraph->operators.count; i++) {
        enum treatment treatment = writer.plan.operators[i].treatment;
        made->is_integer[i] = treatment == BECOMES_INTEGER || treatment == IS_FUSED;
    }
    TRY(write_model(&writer, imported->tflite_subgraph));
    return tflite_serialize(&writer.draft.model, imported->tflite->dialect, arena, &made->file, error);
}
