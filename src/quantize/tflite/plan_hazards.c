/* What stays in float because 256 even steps cannot serve it: attention masks, and the divisors of normalisations. */
#include "quantize/tflite/plan.h"

static bool is_one_of(const struct tflite_operator *op, const int32_t *codes, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (codes[i] == op->code)
            return true;
    return false;
}

/* ---- Masks. Samples without padding would show nothing but their zeros. ---- */

static bool makes_mask(const struct tflite_operator *op, const struct planned_tensor *operand) {
    static const int32_t MAKERS[] = {TFLITE_MUL, TFLITE_SELECT, TFLITE_SELECT_V2};
    static const float USUAL_HIGHEST = -10000;
    return is_one_of(op, MAKERS, COUNT_OF(MAKERS)) && operand->is_constant && operand->range.high <= USUAL_HIGHEST;
}

static void follow_masks(const struct tflite_plan *plan, struct planned_operator *planned) {
    static const int32_t CARRIERS[] = {TFLITE_ADD, TFLITE_SUB, TFLITE_MUL, TFLITE_DIV};
    const struct tflite_operator *op = &planned->op;
    bool carries = form_of(op) == FORM_SELECTS || is_one_of(op, CARRIERS, COUNT_OF(CARRIERS));
    for (size_t i = 0; i < op->inputs.count; i++) {
        const struct planned_tensor *operand = plan_input(plan, op, i);
        if (!tflite_is_operand(op, i) || !(operand->is_mask || makes_mask(op, operand)))
            continue;
        planned->is_eligible = false;
        for (size_t k = 0; carries && k < op->outputs.count; k++)
            plan_output(plan, op, k)->is_mask = true;
    }
}

/* ---- Divisors. A value is delicate if its relative error matters, and it may be only a few steps from zero. ---- */

static bool is_uneven(const struct planned_tensor *tensor) {
    enum { FEWEST_STEPS = 16 };
    return tensor->range.low * UINT8_MAX < tensor->range.high * FEWEST_STEPS;
}

static struct planned_tensor *divisor_of(const struct tflite_plan *plan, const struct tflite_operator *op) {
    static const int32_t STEEP_AT_ZERO[] = {TFLITE_SQRT, TFLITE_RSQRT, TFLITE_LOG};
    if (op->code == TFLITE_DIV)
        return plan_input(plan, op, 1);
    return is_one_of(op, STEEP_AT_ZERO, COUNT_OF(STEEP_AT_ZERO)) ? plan_input(plan, op, 0) : NULL;
}

/* The tensor of which the operator takes a sum, or to which it adds an epsilon; otherwise NULL. */
static struct planned_tensor *summand_of(const struct tflite_plan *plan, const struct tflite_operator *op) {
    static const int32_t OF_ONE[] = {TFLITE_MEAN, TFLITE_SUM, TFLITE_RESHAPE, TFLITE_SQRT};
    static const int32_t WITH_CONSTANT[] = {TFLITE_ADD, TFLITE_MAXIMUM, TFLITE_MUL, TFLITE_DIV};
    struct planned_tensor *first = plan_input(plan, op, 0), *second = plan_input(plan, op, 1);
    if (is_one_of(op, WITH_CONSTANT, COUNT_OF(WITH_CONSTANT)) && first->is_constant != second->is_constant)
        return first->is_constant ? second : first;
    return is_one_of(op, OF_ONE, COUNT_OF(OF_ONE)) ? first : NULL;
}

static void follow_divisors(const struct tflite_plan *plan, struct planned_operator *planned) {
    const struct tflite_operator *op = &planned->op;
    struct planned_tensor *divisor = divisor_of(plan, op), *summand = summand_of(plan, op);
    /* Most squares would round to zero, however even their mean is. */
    bool is_variance = divisor && divisor->writer && (op->code == TFLITE_SQRT || op->code == TFLITE_RSQRT);
    if (is_variance || (divisor && !divisor->is_constant && is_uneven(divisor))) {
        divisor->is_delicate = true;
        planned->is_eligible = false;
    }
    if (!plan_output(plan, op, 0)->is_delicate || form_of(op) == FORM_WEIGHTED)
        return;
    planned->is_eligible = false;
    if (summand)
        summand->is_delicate = true;
}

/* The reciprocal of a delicate value is as uneven. */
static bool takes_delicate_reciprocal(const struct tflite_plan *plan, const struct tflite_operator *op) {
    for (size_t i = 0; op->code == TFLITE_MUL && i < op->inputs.count; i++) {
        const struct planned_operator *writer = plan_input(plan, op, i)->writer;
        if (writer && writer->op.code == TFLITE_RSQRT && plan_input(plan, &writer->op, 0)->is_delicate)
            return true;
    }
    return false;
}

void avoid_hazards(struct tflite_plan *plan) {
    size_t count = plan->subgraph->operators.count;
    for (size_t i = count; i-- > 0;)
        follow_divisors(plan, &plan->operators[i]);
    for (size_t i = 0; i < count; i++) {
        follow_masks(plan, &plan->operators[i]);
        plan->operators[i].is_eligible &= !takes_delicate_reciprocal(plan, &plan->operators[i].op);
    }
}
