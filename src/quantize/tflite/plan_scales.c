/* Giving each activation its scale, within what TFLite's kernels demand. */
#include "quantize/tflite/plan.h"

#include <math.h>

static const struct range EVERYTHING = {-INFINITY, INFINITY}, NOTHING = {INFINITY, -INFINITY};

static struct range clamp_range(struct range range, struct range bounds) {
    return (struct range){fminf(fmaxf(range.low, bounds.low), bounds.high),
                          fmaxf(fminf(range.high, bounds.high), bounds.low)};
}

static float magnitude(struct range range) {
    return fmaxf(-range.low, range.high);
}

/* ---- No level is spent on what a later clip throws away, as when a ReLU follows a pool ---- */

static struct range needed_of_operands(const struct tflite_plan *plan, const struct planned_operator *planned) {
    static const struct range KEPT[FUSED_CLIP_COUNT] = {
        [FUSED_RELU] = {0, INFINITY}, [FUSED_RELU_N1_TO_1] = {-1, 1}, [FUSED_RELU6] = {0, 6}};
    const struct tflite_operator *op = &planned->op;
    if (planned->treatment != BECOMES_INTEGER)
        return EVERYTHING;
    int64_t clip = form_of(op) == FORM_SELECTS ? tflite_fused_activation(op) : tflite_as_activation(op);
    if (clip != FUSED_NONE)
        return KEPT[clip];
    if (form_of(op) != FORM_SELECTS)
        return EVERYTHING;
    struct range needed = NOTHING;
    for (size_t i = 0; i < op->outputs.count; i++)
        needed = range_union(needed, plan_output(plan, op, i)->needed);
    return needed;
}

static void narrow_ranges(struct tflite_plan *plan) {
    for (struct planned_tensor *tensor = plan->tensors; tensor < plan->tensors + plan->subgraph->tensors.count;
         tensor++)
        tensor->needed = tensor->is_port || tensor->readers == 0 ? EVERYTHING : NOTHING;
    for (size_t i = plan->subgraph->operators.count; i-- > 0;) {
        const struct tflite_operator *op = &plan->operators[i].op;
        struct range needed = needed_of_operands(plan, &plan->operators[i]);
        for (size_t k = 0; k < op->inputs.count; k++)
            if (plan_input(plan, op, k))
                plan_input(plan, op, k)->needed = range_union(plan_input(plan, op, k)->needed, needed);
    }
    for (struct planned_tensor *tensor = plan->tensors; tensor < plan->tensors + plan->subgraph->tensors.count;
         tensor++)
        tensor->range = clamp_range(tensor->range, tensor->needed);
}

/* ---- Shared and prescribed scales ---- */

static struct planned_tensor *root_of(struct planned_tensor *tensor) {
    for (; tensor->parent; tensor = tensor->parent)
        if (tensor->parent->parent)
            tensor->parent = tensor->parent->parent;
    return tensor;
}

static void join(struct planned_tensor *tensor, struct planned_tensor *other) {
    struct planned_tensor *root = root_of(tensor), *joined = root_of(other);
    if (root == joined)
        return;
    joined->parent = root;
    root->range = range_union(root->range, joined->range);
}

static struct byte_scale prescribed_scale(int32_t code) {
    if (code == TFLITE_LOG_SOFTMAX)
        return (struct byte_scale){16.0F / 256, INT8_MAX};
    if (code == TFLITE_SOFTMAX || code == TFLITE_LOGISTIC)
        return (struct byte_scale){1.0F / 256, INT8_MIN};
    return (struct byte_scale){1.0F / 128, 0};
}

static bool has_one_prescribed_scale(const struct tflite_plan *plan, const struct tflite_operator *op) {
    struct byte_scale first = root_of(plan_input(plan, op, first_operand(op)))->scale;
    for (size_t i = 0; i < op->inputs.count; i++) {
        const struct planned_tensor *root = tflite_is_operand(op, i) ? root_of(plan_input(plan, op, i)) : NULL;
        if (root && (!root->is_prescribed || root->scale.scale != first.scale))
            return false;
    }
    return true;
}

/* Constants are quantised for each use, and a prescribed scale that cannot be kept is converted by a QUANTIZE. */
static void share_scale(struct tflite_plan *plan, const struct tflite_operator *op) {
    struct planned_tensor *result = plan_output(plan, op, 0);
    for (size_t i = 1; i < op->outputs.count; i++)
        join(result, plan_output(plan, op, i));
    if (has_one_prescribed_scale(plan, op)) {
        join(plan_input(plan, op, first_operand(op)), result);
        return;
    }
    for (size_t i = 0; i < op->inputs.count; i++) {
        struct planned_tensor *operand = plan_input(plan, op, i);
        if (!tflite_is_operand(op, i) || root_of(operand)->is_prescribed)
            continue;
        /* The samples will not have looked up every row of a table. */
        bool is_table = operand->is_constant && op->code != TFLITE_PADV2 && op->code != TFLITE_MAXIMUM &&
                        op->code != TFLITE_MINIMUM;
        if (is_table)
            root_of(result)->range = range_union(root_of(result)->range, operand->range);
        else if (!operand->is_constant)
            join(operand, result);
    }
}

/* ---- Limits ---- */

static float largest_weight_scale(const struct planned_tensor *weights) {
    const struct quantization *given = weights->value->type.quantization;
    float largest = weights->has_range ? magnitude(weights->range) / INT8_MAX : 0;
    for (size_t i = 0; given && i < given->count; i++)
        largest = fmaxf(largest, given->scales[i]);
    return largest;
}

/* Kernels refuse to magnify by 256 or more. They would have to where a result was next to zero on all samples. */
static void limit_magnification(struct tflite_plan *plan, const struct tflite_operator *op) {
    enum { MAX_MAGNIFICATION = 100 };
    float step = plan_operand_scale(plan, op, first_operand(op)).scale;
    if (form_of(op) == FORM_WEIGHTED)
        step *= largest_weight_scale(plan_input(plan, op, TFLITE_WEIGHTS));
    else if (op->code == TFLITE_MUL || op->code == TFLITE_BATCH_MATMUL)
        step *= plan_operand_scale(plan, op, 1).scale;
    else if (op->code == TFLITE_ADD || op->code == TFLITE_SUB)
        step = fmaxf(step, plan_operand_scale(plan, op, 1).scale);
    else if (op->code != TFLITE_HARD_SWISH)
        return;
    struct byte_scale *result = &root_of(plan_output(plan, op, 0))->scale;
    result->scale = fmaxf(result->scale, step / MAX_MAGNIFICATION);
}

/* The fixed-point exponential cannot scale its argument down. */
static void limit_softmax(struct tflite_plan *plan, const struct tflite_operator *op) {
    struct planned_tensor *root = root_of(plan_input(plan, op, 0));
    float beta = op->code == TFLITE_SOFTMAX ? op->options[0].real : 1;
    if (!root->is_prescribed && beta > 0)
        root->scale.scale = fmaxf(root->scale.scale, 0x1p-25F / beta);
}

void plan_scales(struct tflite_plan *plan) {
    const struct planned_operator *end = plan->operators + plan->subgraph->operators.count;
    narrow_ranges(plan);
    for (const struct planned_operator *planned = plan->operators; planned < end; planned++) {
        const struct tflite_operator *op = &planned->op;
        if (planned->treatment == BECOMES_INTEGER && keeps_scale(op))
            share_scale(plan, op);
        if (planned->treatment == BECOMES_INTEGER && form_of(op) == FORM_FIXED) {
            plan_output(plan, op, 0)->is_prescribed = true;
            plan_output(plan, op, 0)->scale = prescribed_scale(op->code);
        }
    }
    for (struct planned_tensor *tensor = plan->tensors; tensor < plan->tensors + plan->subgraph->tensors.count;
         tensor++)
        if (tensor->has_range && !tensor->parent && !tensor->is_prescribed)
            tensor->scale = scale_for_range(tensor->range);
    for (const struct planned_operator *planned = plan->operators; planned < end; planned++) {
        if (planned->treatment != BECOMES_INTEGER)
            continue;
        if (planned->op.code == TFLITE_SOFTMAX || planned->op.code == TFLITE_LOG_SOFTMAX)
            limit_softmax(plan, &planned->op);
        else
            limit_magnification(plan, &planned->op);
    }
}

struct byte_scale plan_tensor_scale(const struct tflite_plan *plan, int32_t tensor) {
    return root_of(&plan->tensors[tensor])->scale;
}

struct byte_scale plan_operand_scale(const struct tflite_plan *plan, const struct tflite_operator *op, size_t input) {
    const struct planned_tensor *operand = plan_input(plan, op, input);
    if (op->code == TFLITE_BATCH_MATMUL && input == TFLITE_WEIGHTS && operand->is_constant &&
        isnormal(magnitude(operand->range) / INT8_MAX))
        return (struct byte_scale){magnitude(operand->range) / INT8_MAX, 0};
    return plan_tensor_scale(plan, keeps_scale(op) ? op->outputs.items[0] : op->inputs.items[input]);
}
