#include "backends/common/widened.h"

/* Makes `twin` the float32 form of an operand, and returns its place. A result is written to scratch memory. */
static struct place widen_operand(struct lowering *lowering, const struct widening *casts, struct value *twin,
                                  struct place place, bool is_input) {
    const struct type stored = twin->type;
    twin->type.dtype = ASSAY_FLOAT32;
    if (!is_input)
        return lowering_scratch(lowering, type_bytes(&twin->type));
    place = casts->widen(lowering, &stored, place);
    twin->data = place.space == SPACE_CONSTANT ? place.address : NULL;
    return place;
}

bool lower_widened(struct lowering *lowering, const struct widening *casts,
                   bool (*lower_float32)(struct lowering *lowering)) {
    const struct node *node = lowering->node;
    size_t count = node->input_count + node->output_count;
    struct value *twins = ARENA_ARRAY(lowering->arena, struct value, count);
    struct value **operands = ARENA_ARRAY(lowering->arena, struct value *, count);
    struct place *places = ARENA_ARRAY(lowering->arena, struct place, count);
    lowering->out_of_memory |= !twins || !operands || !places;
    for (size_t i = 0; i < count && !lowering->out_of_memory; i++) {
        bool is_input = i < node->input_count;
        if (is_input && !node->inputs[i])
            continue;
        twins[i] = is_input ? *node->inputs[i] : *node->outputs[i - node->input_count];
        operands[i] = &twins[i];
        struct place place = is_input ? lowering_input(lowering, i) : lowering_output(lowering, i - node->input_count);
        bool stays = !is_short_float(twins[i].type.dtype) || (is_input && input_set_has(node->op->shape_operands, i));
        places[i] = stays ? place : widen_operand(lowering, casts, &twins[i], place, is_input);
    }
    if (lowering->out_of_memory)
        return false;

    struct node twin = *node;
    twin.inputs = operands;
    twin.outputs = operands + node->input_count;
    lowering->node = &twin;
    lowering->stand_ins = places;
    bool is_lowered = lower_float32(lowering);
    lowering->node = node;
    lowering->stand_ins = NULL;
    lowering->step->overwritable = 0;
    if (lowering->step->kind == STEP_VIEW) { /* of the short floats themselves, so there is nothing to cast */
        lowering->step->launches.count = 0;
        return is_lowered;
    }
    for (size_t i = 0; is_lowered && i < node->output_count; i++)
        if (is_short_float(node->outputs[i]->type.dtype))
            casts->narrow(lowering, &node->outputs[i]->type, lowering_output(lowering, i),
                          places[node->input_count + i]);
    return is_lowered;
}
