/* Keeping what has been judged. */
#include "diagnose/pair.h"

assay_status make_link(struct pair *pair, const struct link *link, double error) {
    pair->values[link->following->id] =
        (struct follower_value){.link = *link, .error = error, .depth = pair->depths[link->leading->id]};
    pair->follower->trace.held[link->following->id] = KNOW_DATA;
    return feed_follower(pair, link);
}

static bool works_on_shapes(const struct pair_side *side, const struct node *node) {
    const struct value *result = node->outputs[0];
    return is_fixed(side, result) && !dtype_is_float(result->type.dtype) && !result->type.quantization;
}

struct node *first_reader(const struct pair_side *side, const struct value *value) {
    const struct node_list *nodes = &side->stepper.graph->nodes;
    for (size_t n = value->producer ? value->producer->id + 1 : 0; n < nodes->count; n++)
        for (size_t i = 0; i < nodes->items[n]->input_count; i++)
            if (nodes->items[n]->inputs[i] == value && side->is_live[n] && !works_on_shapes(side, nodes->items[n]))
                return nodes->items[n];
    return NULL;
}

static bool fill_half(struct arena *arena, struct pair_side *side, const struct segment *segment, bool is_fault,
                      struct step_half *half) {
    half->shape = stepper_tensor(&side->stepper, half->value)->type.shape;
    for (size_t i = 0; i < segment->nodes.count; i++) {
        struct node *node = segment->nodes.items[i];
        if (!side->is_covered[node->id] && !works_on_shapes(side, node) && !LIST_PUSH(arena, &half->nodes, node))
            return false;
        side->is_covered[node->id] = true;
    }
    if (half->nodes.count > 0 || !is_fault)
        return true;
    half->is_gap = true;
    struct node *before = half->value->producer, *after = first_reader(side, half->value);
    return (!before || LIST_PUSH(arena, &half->nodes, before)) && (!after || LIST_PUSH(arena, &half->nodes, after));
}

assay_status record_step(struct pair *pair, const struct judgement *judgement) {
    struct pair_step *step = ARENA_NEW(pair->arena, struct pair_step);
    if (!step || !LIST_PUSH(pair->arena, &pair->steps, step))
        return fail_no_memory(pair->error);
    step->link = judgement->link;
    step->difference = judgement->difference;
    bool is_fault = !step->difference.agrees;
    pair->may_clip |= is_fault;
    for (size_t i = 0; i < 2; i++) {
        step->halves[i].value = &pair->sides[i] == pair->leader ? step->link.leading : step->link.following;
        if (!fill_half(pair->arena, &pair->sides[i], &judgement->segments[i], is_fault, &step->halves[i]))
            return fail_no_memory(pair->error);
    }
    if (is_fault && !explain_fault(pair, judgement, step))
        return fail_no_memory(pair->error);

    const struct node_list *nodes = &judgement->segments[pair->leader - pair->sides].nodes;
    for (size_t n = 0; n < nodes->count; n++)
        if (nodes->items[n]->output_count == 1 && !is_fixed(pair->leader, nodes->items[n]->outputs[0]))
            pair->leader->trace.held[nodes->items[n]->outputs[0]->id] = KNOW_DATA;
    pair->leader->trace.held[step->link.leading->id] = KNOW_DATA;
    if (pair->options.progress)
        pair->options.progress(pair->options.user, "steps judged", pair->steps.count, 0);
    return ASSAY_OK;
}

assay_status settle_link(struct pair *pair, const struct link *link) {
    struct judgement judgement;
    assay_status status = judge_link(pair, link, &judgement);
    status = status == ASSAY_OK ? record_step(pair, &judgement) : status;
    arena_release(&judgement.arena);
    return status == ASSAY_OK ? make_link(pair, link, 0) : status;
}
