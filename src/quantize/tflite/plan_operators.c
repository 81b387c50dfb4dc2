/* Choosing the operators that become integer. */
#include "quantize/tflite/plan.h"

#include <math.h>

/* From here on a number is no measurement but a mask, which would leave a single level to all the others. */
static const float MASKING = 1e9F;

/* ---- Tensors ---- */

static struct range range_of_constant(const struct value *constant) {
    struct range range = {INFINITY, -INFINITY};
    for (size_t i = 0, count = shape_count(&constant->type.shape); i < count; i++) {
        float element = load_float(constant->data, i);
        if (isnan(element))
            return (struct range){-INFINITY, INFINITY};
        range.low = element < range.low ? element : range.low;
        range.high = element > range.high ? element : range.high;
    }
    return range;
}

static void describe_tensor(const struct quantizer *quantizer, const struct tflite_tensor *parsed, size_t id,
                            struct planned_tensor *tensor) {
    if (id == SIZE_MAX || parsed->is_variable)
        return;
    const struct value *value = tensor->value = quantizer->graph->values.items[id];
    const struct calibration *calibration = &quantizer->calibrations[id];
    tensor->is_constant = value->data && quantizer->model->imported.tflite->buffers.items[parsed->buffer].length > 0;
    if (value->type.dtype != ASSAY_FLOAT32 || !(value->data || calibration->is_known))
        return;
    struct range seen = value->data ? range_of_constant(value) : calibration->seen;
    tensor->range = value->data ? seen : calibration->range;
    tensor->has_range = seen.low <= seen.high && seen.low > -MASKING && seen.high < MASKING &&
                        (value->data || !calibration->has_infinities);
}

static void mark_port(struct tflite_plan *plan, size_t index, bool is_output) {
    struct planned_tensor *tensor = &plan->tensors[index];
    tensor->is_port = true;
    tensor->readers += is_output;
    tensor->integer_readers += is_output && plan->integer_io;
}

static assay_status check_ports(const struct tflite_plan *plan, assay_error *error) {
    for (size_t i = 0; plan->integer_io && i < plan->subgraph->tensors.count; i++) {
        const struct planned_tensor *tensor = &plan->tensors[i];
        if (tensor->is_port && tensor->value && tensor->value->type.dtype == ASSAY_FLOAT32 && !tensor->has_range)
            return FAIL(error, ASSAY_UNSUPPORTED,
                        "\"%s\" cannot become int8: the samples give it no range within %g of 0", tensor->value->name,
                        MASKING);
    }
    return ASSAY_OK;
}

static void link_operator(struct tflite_plan *plan, struct planned_operator *planned) {
    const struct tflite_operator *op = &planned->op;
    struct planned_tensor *result = plan_output(plan, op, 0);
    planned->node = result->value ? result->value->producer : NULL;
    if (op->code == TFLITE_DEQUANTIZE && plan_input(plan, op, 0)->is_constant && result->value && result->value->data) {
        planned->treatment = IS_FOLDED;
        result->is_constant = true;
        return;
    }
    for (size_t i = 0; i < op->inputs.count; i++) {
        struct planned_tensor *input = plan_input(plan, op, i);
        if (input) {
            input->readers++;
            input->last_reader = planned;
        }
    }
    for (size_t i = 0; i < op->outputs.count; i++) {
        plan_output(plan, op, i)->writer = planned;
        plan_output(plan, op, i)->is_constant = false;
    }
}

/* ---- What could be integer ---- */

/* Such padding need only lose against every element, as the lowest byte does. */
static bool pads_for_maximum(const struct tflite_plan *plan, const struct tflite_operator *op) {
    const struct planned_tensor *padding = plan_input(plan, op, 2), *result = plan_output(plan, op, 0);
    return op->code == TFLITE_PADV2 && padding && padding->is_constant && padding->range.high <= -MASKING &&
           result->readers == 1 && result->last_reader && result->last_reader->op.code == TFLITE_MAX_POOL_2D;
}

/* A model with quantised weights alone keeps them, if integer kernels can take them as they are. */
static bool are_integer_weights(const struct value *weights, int32_t axis) {
    const struct quantization *quantization = weights->type.quantization;
    if (weights->type.dtype != ASSAY_INT8 || !quantization || (quantization->count > 1 && quantization->axis != axis))
        return false;
    for (size_t i = 0; i < quantization->count; i++)
        if (quantization->zero_points[i] != 0)
            return false;
    return true;
}

static bool has_constant_weights(const struct tflite_plan *plan, const struct tflite_operator *op) {
    const struct planned_tensor *weights = plan_input(plan, op, TFLITE_WEIGHTS);
    const struct planned_tensor *bias = plan_input(plan, op, bias_input(op));
    int32_t axis = channel_axis_of_weights(op);
    if (!weights->is_constant || weights->value->type.shape.rank <= axis ||
        !(weights->has_range || are_integer_weights(weights->value, axis)))
        return false;
    return !bias || (bias->is_constant && bias->has_range &&
                     (int64_t)shape_count(&bias->value->type.shape) == weights->value->type.shape.dims[axis]);
}

static bool is_eligible(struct tflite_plan *plan, const struct tflite_operator *op) {
    enum { CONCATENATION_ACTIVATION = 1 };
    if (form_of(op) == FORM_NONE || (uint64_t)tflite_fused_activation(op) >= FUSED_CLIP_COUNT ||
        (op->code == TFLITE_CONCATENATION && op->options[CONCATENATION_ACTIVATION].integer != FUSED_NONE))
        return false;
    if (pads_for_maximum(plan, op)) {
        plan_output(plan, op, 0)->range = plan_input(plan, op, 0)->range;
        return plan_output(plan, op, 0)->has_range = plan_input(plan, op, 0)->has_range;
    }
    for (size_t i = 0; i < op->inputs.count; i++)
        if (tflite_is_operand(op, i) && !plan_input(plan, op, i)->has_range)
            return false;
    for (size_t i = 0; form_of(op) != FORM_INSPECTS && i < op->outputs.count; i++)
        if (!plan_output(plan, op, i)->has_range)
            return false;
    if (op->code == TFLITE_LOG_SOFTMAX) /* whose prescribed scale ends at -16 */
        return plan_output(plan, op, 0)->range.low >= -16;
    return form_of(op) != FORM_WEIGHTED || has_constant_weights(plan, op);
}

/* ---- What is worth it. An operator that does no arithmetic follows its neighbours, so as to lose nothing. ---- */

enum demand { BY_NO_READER, BY_SOME_READERS, BY_ALL_READERS };

static enum demand demand_for_integers(const struct tflite_plan *plan, const struct tflite_operator *op) {
    size_t readers = 0, integer_readers = 0;
    for (size_t i = 0; i < op->outputs.count; i++) {
        readers += plan_output(plan, op, i)->readers;
        integer_readers += plan_output(plan, op, i)->integer_readers;
    }
    if (integer_readers == 0 || form_of(op) == FORM_INSPECTS)
        return BY_NO_READER;
    return integer_readers == readers ? BY_ALL_READERS : BY_SOME_READERS;
}

static bool follows_neighbours(const struct tflite_operator *op) {
    return keeps_scale(op) || form_of(op) == FORM_INSPECTS;
}

static void count_integer_reader(struct tflite_plan *plan, const struct tflite_operator *op) {
    if (follows_neighbours(op) && demand_for_integers(plan, op) == BY_NO_READER)
        return;
    for (size_t i = 0; i < op->inputs.count; i++)
        if (tflite_is_operand(op, i))
            plan_input(plan, op, i)->integer_readers++;
}

/* Joining tensors under one scale costs precision, so that is done only for a reader that wants integers. */
static bool is_worth_it(const struct tflite_plan *plan, const struct tflite_operator *op) {
    enum demand demand = demand_for_integers(plan, op);
    if (!follows_neighbours(op) || demand == BY_ALL_READERS)
        return true;
    size_t variable = 0, integer = 0;
    for (size_t i = 0; i < op->inputs.count; i++) {
        if (!tflite_is_operand(op, i))
            continue;
        variable += !plan_input(plan, op, i)->is_constant;
        integer += is_born_integer(plan, plan_input(plan, op, i));
    }
    return integer > 0 && (variable == 1 || demand == BY_SOME_READERS);
}

static void fuse_into_writer(struct tflite_plan *plan, struct planned_operator *reader) {
    const struct planned_tensor *input = plan_input(plan, &reader->op, 0);
    struct planned_operator *writer = input ? input->writer : NULL;
    if (!writer || writer->treatment != BECOMES_INTEGER || input->readers != 1 ||
        !tflite_fuse_activation(&writer->op, &reader->op))
        return;
    reader->treatment = IS_FUSED;
    plan_output(plan, &reader->op, 0)->writer = writer;
}

static void choose_treatments(struct tflite_plan *plan, const bool *keep_float) {
    struct planned_operator *operators = plan->operators;
    size_t count = plan->subgraph->operators.count;
    for (size_t i = 0; i < count; i++)
        operators[i].is_eligible = is_eligible(plan, &operators[i].op) && !keep_float[i];
    avoid_hazards(plan);
    for (size_t i = count; i-- > 0;)
        if (operators[i].is_eligible)
            count_integer_reader(plan, &operators[i].op);
    for (size_t i = 0; i < count; i++) {
        if (!operators[i].is_eligible || !is_worth_it(plan, &operators[i].op))
            continue;
        operators[i].treatment = BECOMES_INTEGER;
        fuse_into_writer(plan, &operators[i]);
    }
}

assay_status plan_operators(const struct quantizer *quantizer, const bool *keep_float, struct arena *arena,
                            struct tflite_plan *plan, assay_error *error) {
    const struct imported_model *imported = &quantizer->model->imported;
    const struct tflite_subgraph *subgraph = &imported->tflite->subgraphs.items[imported->tflite_subgraph];
    *plan = (struct tflite_plan){
        .subgraph = subgraph,
        .integer_io = quantizer->options.integer_io,
        .operators = ARENA_ARRAY(arena, struct planned_operator, subgraph->operators.count + 1),
        .tensors = ARENA_ARRAY(arena, struct planned_tensor, subgraph->tensors.count + 1),
    };
    if (!plan->operators || !plan->tensors)
        return fail_no_memory(error);
    for (size_t i = 0; i < subgraph->tensors.count; i++)
        describe_tensor(quantizer, &subgraph->tensors.items[i], imported->tflite_values[i], &plan->tensors[i]);
    for (size_t i = 0; i < subgraph->inputs.count; i++)
        mark_port(plan, (size_t)subgraph->inputs.items[i], false);
    for (size_t i = 0; i < subgraph->outputs.count; i++)
        mark_port(plan, (size_t)subgraph->outputs.items[i], true);
    TRY(check_ports(plan, error));
    for (size_t i = 0; i < subgraph->operators.count; i++) {
        plan->operators[i].op = subgraph->operators.items[i];
        link_operator(plan, &plan->operators[i]);
    }
    choose_treatments(plan, keep_float);
    return ASSAY_OK;
}
