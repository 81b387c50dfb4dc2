#include "diagnose/pair.h"

#include <math.h>
#include <stdlib.h>

enum {
    /* Honest rewrites keep tensors apart for no more products in a row than this: equalised layers, fused attention. */
    MOST_LOOSE_PRODUCTS = 3,
    DEVIATIONS_FORGIVEN = 4,
    TRIALS_PER_PRODUCT = 8,
    SPARE_TRIALS = 128
};

enum grain { FINE, HALF_FLOATS, QUANTIZED_WEIGHTS, QUANTIZED };

static enum grain grain_of(const struct imported_model *model) {
    enum grain grain = model->roundings_flip ? HALF_FLOATS : FINE;
    for (size_t i = 0; i < model->graph->values.count; i++) {
        const struct value *value = model->graph->values.items[i];
        size_t size = assay_dtype_size(value->type.dtype);
        bool has_codes = value->type.quantization ||
                         (value->data && size == 1 && value->type.shape.rank > 1 && value->type.dtype != ASSAY_BOOL);
        enum grain own = has_codes ? (model->roundings_flip ? QUANTIZED : QUANTIZED_WEIGHTS)
                         : dtype_is_float(value->type.dtype) && size < sizeof(float) ? HALF_FLOATS
                                                                                     : FINE;
        grain = own > grain ? own : grain;
    }
    return grain;
}

static assay_status start_side(struct pair *pair, struct pair_side *side) {
    const struct graph *graph = side->model->graph;
    TRY(stepper_start(&side->stepper, graph, pair->arena->allocator, pair->pool, pair->error));
    struct arena *arena = &side->stepper.arena;
    side->is_live = ARENA_ARRAY(arena, bool, graph->nodes.count);
    side->is_covered = ARENA_ARRAY(arena, bool, graph->nodes.count);
    if (!side->is_live || !side->is_covered || !trace_start(&side->trace, arena, graph))
        return fail_no_memory(pair->error);
    for (size_t i = 0; i < side->model->outputs.count; i++)
        if (!trace_value(&side->trace, graph->outputs.items[i]))
            return fail_no_memory(pair->error);
    for (size_t i = 0; i < side->trace.nodes.count; i++)
        side->is_live[side->trace.nodes.items[i]->id] = true;
    trace_clear(&side->trace);
    return ASSAY_OK;
}

static assay_status name_side(const struct pair *pair, const struct pair_side *side, assay_status status) {
    if (status != ASSAY_OK && status != ASSAY_NO_RESOURCES)
        error_prefix(pair->error, "in the %s model", side == &pair->sides[0] ? "first" : "second");
    return status;
}

static assay_status run_leader(struct pair *pair) {
    const struct node_list *nodes = &pair->leader->stepper.graph->nodes;
    for (size_t n = 0; n < nodes->count; n++)
        if (pair->leader->is_live[n])
            TRY(name_side(pair, pair->leader, stepper_run(&pair->leader->stepper, nodes->items[n], NULL)));
    return list_landmarks(pair) ? ASSAY_OK : fail_no_memory(pair->error);
}

/* The state in which a node of the follower leaves its results. */
static struct follower_value loose_result_of(const struct pair *pair, const struct node *node) {
    struct follower_value result = {0};
    if (is_fixed(pair->follower, node->outputs[0]))
        return result;
    for (size_t i = 0; i < node->input_count; i++) {
        const struct follower_value *input = node->inputs[i] ? &pair->values[node->inputs[i]->id] : &result;
        result.products = input->products > result.products ? input->products : result.products;
        result.depth = input->depth > result.depth ? input->depth : result.depth;
    }
    result.products += is_product(node);
    result.depth += is_product(node);
    return result;
}

static void measure_depths(struct pair *pair) {
    const struct node_list *nodes = &pair->leader->stepper.graph->nodes;
    for (size_t n = 0; n < nodes->count; n++) {
        const struct node *node = nodes->items[n];
        int depth = 0;
        for (size_t i = 0; i < node->input_count; i++)
            if (node->inputs[i] && pair->depths[node->inputs[i]->id] > depth)
                depth = pair->depths[node->inputs[i]->id];
        for (size_t i = 0; i < node->output_count && !is_fixed(pair->leader, node->outputs[0]); i++)
            pair->depths[node->outputs[i]->id] = depth + is_product(node);
    }
}

static assay_status accept_unless_diluted(struct pair *pair, const struct judgement *judgement, struct value *result) {
    bool found = false;
    if (judgement->needed_noise)
        TRY(search_fault(pair, &(struct fault_search){&result, 1, INT32_MAX, NULL, judgement}, &found));
    if (found)
        return ASSAY_OK;
    struct link masked;
    if (find_other_epsilon(pair, &judgement->link, &masked))
        return settle_link(pair, &masked);
    if (find_masked_fault(pair, judgement, &masked))
        TRY(settle_link(pair, &masked));
    TRY(record_step(pair, judgement));
    double error = judgement->difference.max_error;
    if (error > 0) /* less what a few clipped outliers add */
        error = fmin(error, DEVIATIONS_FORGIVEN * link_distance(pair, &judgement->link));
    return make_link(pair, &judgement->link, error);
}

static assay_status try_to_link(struct pair *pair, struct value *result) {
    struct link link;
    double distance;
    if (is_settled(pair->follower, result))
        return feed_follower(pair, &pair->values[result->id].link);
    if (awaits_bias(pair, result) || !find_link(pair, result, &link, &distance))
        return ASSAY_OK;
    const struct link *former = link_before_recoding(pair, result);
    struct judgement judgement;
    assay_status status = judge_link(pair, &link, &judgement);
    if (status == ASSAY_OK && judgement.difference.agrees)
        status = accept_unless_diluted(pair, &judgement, result);
    else if (status == ASSAY_OK && former && former->leading == link.leading && result->type.quantization)
        status = settle_link(pair, &link); /* nothing but its range can be at fault */
    else
        pair->values[result->id].resembles = link.leading;
    arena_release(&judgement.arena);
    return status;
}

/* A fault that changes a shape may leave a later node unable to run. */
static assay_status get_past_failure(struct pair *pair, const struct node *node, assay_status failure) {
    assay_error first = pair->error ? *pair->error : (assay_error){0};
    bool found = false;
    if (!ends_all_work(failure))
        TRY(search_fault(pair, &(struct fault_search){node->inputs, node->input_count, INT32_MAX, node, NULL}, &found));
    if (pair->error)
        *pair->error = first;
    return found ? ASSAY_OK : name_side(pair, pair->follower, failure);
}

/* Runs the next node, unless a fault turns up before it. */
static assay_status follow(struct pair *pair, const struct node *node) {
    struct follower_value loose = loose_result_of(pair, node);
    bool found = false;
    if (is_product(node) && loose.products > MOST_LOOSE_PRODUCTS)
        TRY(search_fault(pair, &(struct fault_search){node->inputs, node->input_count, loose.products - 2, NULL, NULL},
                         &found));
    if (found)
        return ASSAY_OK;
    for (size_t i = 0; i < node->output_count; i++)
        if (!is_settled(pair->follower, node->outputs[i]))
            pair->values[node->outputs[i]->id] = loose;
    assay_status status = stepper_run(&pair->follower->stepper, node, NULL);
    if (status != ASSAY_OK)
        return get_past_failure(pair, node, status);
    pair->has_run[node->id] = true;
    for (size_t i = 0; i < node->output_count && pair->has_run[node->id]; i++)
        TRY(try_to_link(pair, node->outputs[i]));
    return ASSAY_OK;
}

static assay_status run_follower(struct pair *pair) {
    const struct node_list *nodes = &pair->follower->stepper.graph->nodes;
    pair->trial_budget = SPARE_TRIALS;
    for (size_t n = 0; n < nodes->count; n++)
        pair->trial_budget += is_product(nodes->items[n]) ? TRIALS_PER_PRODUCT : 0;
    size_t steps_before;
    do {
        while (pair->next_node < nodes->count)
            if (pair->has_run[pair->next_node] || !pair->follower->is_live[pair->next_node])
                pair->next_node++;
            else
                TRY(follow(pair, nodes->items[pair->next_node]));
        steps_before = pair->steps.count;
        TRY(link_outputs(pair));
    } while (pair->next_node < nodes->count && pair->steps.count > steps_before);
    return ASSAY_OK;
}

static int by_place_in_first_model(const void *a, const void *b) {
    const struct step_half *first = (*(struct pair_step *const *)a)->halves;
    const struct step_half *second = (*(struct pair_step *const *)b)->halves;
    for (size_t i = 0; i < 2; i++) {
        size_t places[] = {first[i].value->producer ? first[i].value->producer->id + 1 : 0,
                           second[i].value->producer ? second[i].value->producer->id + 1 : 0};
        if (places[0] != places[1])
            return places[0] < places[1] ? -1 : 1;
    }
    return (first->value->id > second->value->id) - (first->value->id < second->value->id);
}

assay_status pair_compare(struct pair *pair, const struct tensor *inputs) {
    enum grain grains[] = {grain_of(pair->sides[0].model), grain_of(pair->sides[1].model)};
    pair->leader = &pair->sides[grains[1] < grains[0]];
    pair->follower = &pair->sides[grains[1] >= grains[0]];
    pair->is_coarse = grains[0] != FINE || grains[1] != FINE;
    for (size_t i = 0; i < 2; i++)
        TRY(start_side(pair, &pair->sides[i]));
    struct stepper *stepper = &pair->follower->stepper;
    pair->values = ARENA_ARRAY(&stepper->arena, struct follower_value, stepper->graph->values.count);
    pair->has_run = ARENA_ARRAY(&stepper->arena, bool, stepper->graph->nodes.count);
    pair->depths = ARENA_ARRAY(&stepper->arena, int, pair->leader->stepper.graph->values.count);
    if (!pair->values || !pair->has_run || !pair->depths)
        return fail_no_memory(pair->error);
    measure_depths(pair);
    TRY(link_inputs(pair, inputs));
    TRY(run_leader(pair));
    TRY(run_follower(pair));
    if (pair->steps.count > 1)
        qsort(pair->steps.items, pair->steps.count, sizeof(struct pair_step *), by_place_in_first_model);
    return ASSAY_OK;
}

void pair_release(struct pair *pair) {
    for (size_t i = 0; i < 2; i++)
        stepper_release(&pair->sides[i].stepper);
}
