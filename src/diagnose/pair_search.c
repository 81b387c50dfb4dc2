/* Finds where two models part, once their values no longer match: feeds one of the follower's tensors with one of the
 * leader's, and sees whether the nodes behind it come back into step. */
#include "diagnose/pair.h"

#include <math.h>

enum { MOST_CANDIDATES = 6, UNREACHED = -1 };

/* A trial does better than the goal as it stands, or than a likelier trial, if it leaves this share of the error. */
static const double IMPROVEMENT = 0.8;

struct candidate {
    const struct value *value;
    int merit;
};

struct candidates {
    struct candidate items[MOST_CANDIDATES]; /* the best first */
    size_t count;
};

struct searcher {
    struct pair *pair;
    const struct fault_search *search;
    struct arena arena;
    int *products;    /* by the id of a value of the leader: since the links that the tried tensor comes from */
    bool *is_changed; /* by the id of a value of the follower */
};

static void offer(struct candidates *candidates, struct candidate candidate) {
    size_t place = candidates->count;
    while (place > 0 && candidates->items[place - 1].merit < candidate.merit)
        place--;
    if (place == MOST_CANDIDATES)
        return;
    candidates->count += candidates->count < MOST_CANDIDATES;
    memmove(&candidates->items[place + 1], &candidates->items[place],
            (candidates->count - 1 - place) * sizeof candidate);
    candidates->items[place] = candidate;
}

/* A likely counterpart has the same name, or comes from the same links through as many products. */
static void consider(const struct searcher *searcher, const struct value *leading, const struct value *following,
                     struct candidates *candidates) {
    const struct pair *pair = searcher->pair;
    const struct follower_value *state = &pair->values[following->id];
    if (!can_be_linked(pair->leader, leading) || !are_of_one_kind(leading, following) || leading == state->link.leading)
        return;
    const assay_shape *theirs = &leading_tensor(pair, leading)->type.shape;
    const assay_shape *ours = &following_tensor(pair, following)->type.shape;
    bool same_count = shape_count(theirs) == shape_count(ours), same_name = have_same_name(leading, following);
    bool same_op = following->producer && value_made_by(leading, following->producer->op);
    bool same_depth = searcher->products[leading->id] == state->products;
    if (!same_count && (theirs->rank != ours->rank || state->link.leading))
        return;
    if (same_depth || same_name || leading == state->resembles)
        offer(candidates, (struct candidate){leading, 16 * (leading == state->resembles) + 8 * same_depth +
                                                          4 * same_count + 2 * same_op + same_name});
}

static int products_before(const struct searcher *searcher, const struct node *node) {
    int products = UNREACHED;
    for (size_t i = 0; i < node->input_count && !node->op->reads_only_type; i++)
        if (node->inputs[i] && searcher->products[node->inputs[i]->id] > products)
            products = searcher->products[node->inputs[i]->id];
    return products;
}

static assay_status find_candidates(struct searcher *searcher, const struct value *following,
                                    struct candidates *candidates) {
    struct pair *pair = searcher->pair;
    const struct graph *graph = pair->leader->stepper.graph;
    struct segment segment;
    if (!find_segment(pair->follower, following, &searcher->arena, &segment))
        return fail_no_memory(pair->error);
    for (size_t i = 0; i < graph->values.count; i++)
        searcher->products[i] = UNREACHED;
    for (size_t i = 0; i < segment.inputs.count; i++) {
        const struct value *source = pair->values[segment.inputs.items[i]->id].link.leading;
        if (source)
            searcher->products[source->id] = 0;
    }
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const struct node *node = graph->nodes.items[n];
        int products = products_before(searcher, node);
        for (size_t i = 0; i < node->output_count && products != UNREACHED; i++) {
            const struct value *output = node->outputs[i];
            bool is_open = !is_settled(pair->leader, output);
            if (searcher->products[output->id] == UNREACHED && (is_open || only_conveys(node)))
                searcher->products[output->id] = products + is_product(node);
            if (is_open)
                consider(searcher, output, following, candidates);
        }
    }
    /* Or the follower has nodes that the leader lacks. */
    for (size_t i = 0; i < segment.inputs.count; i++)
        if (pair->values[segment.inputs.items[i]->id].link.leading)
            consider(searcher, pair->values[segment.inputs.items[i]->id].link.leading, following, candidates);
    return ASSAY_OK;
}

/* Whether a node that has run reads a changed tensor and has a loose result. If so, its results count as changed. */
static bool passes_change_on(struct searcher *searcher, const struct node *node, bool shape_changed) {
    const struct pair *pair = searcher->pair;
    bool reads_changed = false, is_loose = false;
    for (size_t i = 0; i < node->input_count && (shape_changed || !node->op->reads_only_type); i++)
        reads_changed |= node->inputs[i] && searcher->is_changed[node->inputs[i]->id];
    if (!reads_changed || !(pair->has_run[node->id] || node == searcher->search->failed))
        return false;
    for (size_t i = 0; i < node->output_count; i++)
        is_loose |= searcher->is_changed[node->outputs[i]->id] = !is_settled(pair->follower, node->outputs[i]);
    return is_loose;
}

static size_t start_change(struct searcher *searcher, const struct value *following) {
    memset(searcher->is_changed, 0, searcher->pair->follower->stepper.graph->values.count * sizeof(bool));
    searcher->is_changed[following->id] = true;
    return following->producer ? following->producer->id + 1 : 0;
}

static bool changes_shape(const struct pair *pair, const struct link *link) {
    return shape_count(&leading_tensor(pair, link->leading)->type.shape) !=
           shape_count(&following_tensor(pair, link->following)->type.shape);
}

struct trial {
    struct link fed;
    bool was_linked, shape_changed;
    double goal_distance;
    size_t end; /* of the nodes that are worth running */
    bool is_over, is_confirmed;
    struct link confirming;
    double residue; /* the distance that is left at the confirming link or the goal, relative to other trials */
};

static assay_status look_for_confirmation(struct searcher *searcher, struct trial *trial, const struct value *result) {
    struct pair *pair = searcher->pair;
    const struct judgement *goal = searcher->search->goal;
    double distance;
    if (goal) {
        trial->is_over = result == goal->link.following;
        trial->residue = trial->is_over ? link_distance(pair, &goal->link) / trial->goal_distance : 1;
        trial->is_confirmed = trial->residue < IMPROVEMENT;
        return ASSAY_OK;
    }
    if (only_conveys(result->producer) || !find_link(pair, result, &trial->confirming, &distance))
        return ASSAY_OK;
    if (is_settled(pair->leader, trial->confirming.leading) || trial->confirming.leading == trial->fed.leading) {
        /* The node lets the fed tensor through, as a leaky ReLU does a ReLU's result: its own result is to be tried. */
        trial->is_over = trial->was_linked && trial->confirming.leading == trial->fed.leading;
        return ASSAY_OK;
    }
    struct judgement judgement;
    assay_status status = judge_link(pair, &trial->confirming, &judgement);
    trial->is_over = trial->is_confirmed = status == ASSAY_OK && judgement.difference.agrees;
    trial->residue = distance / tensor_spread(following_tensor(pair, result));
    arena_release(&judgement.arena);
    return status;
}

static assay_status run_behind(struct searcher *searcher, struct trial *trial, int most_products) {
    struct pair *pair = searcher->pair;
    const struct node_list *nodes = &pair->follower->stepper.graph->nodes;
    for (size_t n = start_change(searcher, trial->fed.following); n < trial->end && !trial->is_over; n++) {
        const struct node *node = nodes->items[n];
        if (pair->values[node->outputs[0]->id].products > most_products ||
            !passes_change_on(searcher, node, trial->shape_changed))
            continue;
        if (is_product(node) && pair->trial_budget == 0)
            break;
        pair->trial_budget -= is_product(node);
        assay_status status = stepper_run(&pair->follower->stepper, node, NULL);
        if (status != ASSAY_OK)
            return ends_all_work(status) ? status : ASSAY_OK;
        for (size_t i = 0; i < node->output_count && !trial->is_over; i++)
            if (searcher->is_changed[node->outputs[i]->id])
                TRY(look_for_confirmation(searcher, trial, node->outputs[i]));
    }
    return ASSAY_OK;
}

/* Links the two for a while, and leaves all as it was. */
static assay_status run_trial(struct searcher *searcher, struct trial *trial) {
    struct pair *pair = searcher->pair;
    size_t ours = trial->fed.following->id, theirs = trial->fed.leading->id;
    struct follower_value state = pair->values[ours];
    uint8_t held[] = {pair->follower->trace.held[ours], pair->leader->trace.held[theirs]};
    struct detour detour;
    detour_start(&pair->follower->stepper, &detour);
    pair->leader->trace.held[theirs] = KNOW_DATA;
    assay_status status = make_link(pair, &trial->fed, 0);
    if (status == ASSAY_OK)
        status = run_behind(searcher, trial, searcher->search->goal ? INT32_MAX : state.products + 1);
    detour_end(&pair->follower->stepper);
    pair->values[ours] = state;
    pair->follower->trace.held[ours] = held[0];
    pair->leader->trace.held[theirs] = held[1];
    return status;
}

static size_t count_readers(const struct pair_side *side, const struct value *value) {
    const struct node_list *nodes = &side->stepper.graph->nodes;
    size_t count = 0;
    for (size_t n = 0; n < nodes->count; n++)
        for (size_t i = 0; i < nodes->items[n]->input_count && !nodes->items[n]->op->reads_only_type; i++)
            count += nodes->items[n]->inputs[i] == value && side->is_live[n];
    return count;
}

/* Runs the follower's way from the fed tensor to the one that confirmed it, and links that. */
static assay_status link_confirming(struct pair *pair, const struct link *confirming, struct arena *arena) {
    struct segment segment;
    if (!find_segment(pair->follower, confirming->following, arena, &segment))
        return fail_no_memory(pair->error);
    for (size_t i = 0; i < segment.nodes.count; i++)
        TRY(stepper_run(&pair->follower->stepper, segment.nodes.items[i], NULL));
    return settle_link(pair, confirming);
}

static assay_status adopt(struct searcher *searcher, struct trial *trial) {
    struct pair *pair = searcher->pair;
    struct link former = pair->values[trial->fed.following->id].link;
    if (!move_to_first_fault(pair, &trial->fed, &searcher->arena))
        return fail_no_memory(pair->error);
    TRY(settle_link(pair, &trial->fed));
    const struct node_list *nodes = &pair->follower->stepper.graph->nodes;
    size_t first = start_change(searcher, trial->fed.following);
    for (size_t n = first; n < nodes->count; n++)
        if (passes_change_on(searcher, nodes->items[n], trial->shape_changed))
            pair->has_run[n] = false;
    for (size_t i = 0; i < pair->follower->stepper.graph->values.count; i++)
        pair->values[i].was_fed = false;
    pair->next_node = first < pair->next_node ? first : pair->next_node;
    if (searcher->search->goal || !trial->was_linked)
        return ASSAY_OK;
    /* The leader's extra nodes may lie on one branch alone, and then the others need the tensor as it was. */
    TRY(link_confirming(pair, &trial->confirming, &searcher->arena));
    return count_readers(pair->leader, former.leading) > 1 ? make_link(pair, &former, 0) : ASSAY_OK;
}

/* Near misses may be confirmed too: under quantisation noise, or later on by a node that is blind to the miss. */
static bool is_better(const struct trial *trial, const struct trial *other) {
    const struct value *ours = trial->confirming.following, *theirs = other->confirming.following;
    return ours != theirs ? ours->producer->id < theirs->producer->id : trial->residue < IMPROVEMENT * other->residue;
}

static assay_status try_candidate(struct searcher *searcher, const struct value *leading, const struct value *following,
                                  struct trial *best) {
    struct pair *pair = searcher->pair;
    const struct judgement *goal = searcher->search->goal;
    const struct tensor *ours = following_tensor(pair, following);
    struct trial trial = {.fed = guess_link(pair, leading, following),
                          .was_linked = is_settled(pair->follower, following),
                          .goal_distance = goal ? link_distance(pair, &goal->link) : 0};
    trial.end = best->is_confirmed && !goal ? best->confirming.following->producer->id + 1
                                            : pair->follower->stepper.graph->nodes.count;
    trial.shape_changed = changes_shape(pair, &trial.fed);
    if (leading == pair->values[following->id].resembles)
        find_arrangement(leading_tensor(pair, leading), ours, tensor_spread(ours) / 2, &trial.fed.arrangement);
    /* Feeding a tensor with what it holds already shows nothing. */
    if (link_distance(pair, &trial.fed) > 0)
        TRY(run_trial(searcher, &trial));
    if (trial.is_confirmed && (!best->is_confirmed || is_better(&trial, best)))
        *best = trial;
    return ASSAY_OK;
}

static assay_status try_value(struct searcher *searcher, const struct value *following, bool *found) {
    struct pair *pair = searcher->pair;
    struct follower_value *state = &pair->values[following->id];
    const struct judgement *goal = searcher->search->goal;
    if (!can_be_linked(pair->follower, following) || state->products > searcher->search->most_products ||
        state->was_fed || awaits_bias(pair, following) || pair->trial_budget == 0)
        return ASSAY_OK;
    if (goal && (following == goal->link.following || state->link.leading ||
                 !(state->resembles || (pair->is_coarse && !only_conveys(following->producer)))))
        return ASSAY_OK;
    struct candidates candidates = {0};
    TRY(find_candidates(searcher, following, &candidates));
    struct trial best = {0};
    for (size_t i = 0; i < candidates.count; i++)
        if (!goal || candidates.items[i].value != goal->link.leading)
            TRY(try_candidate(searcher, candidates.items[i].value, following, &best));
    *found = best.is_confirmed;
    state->was_fed = !*found && !goal && !state->link.leading;
    return *found ? adopt(searcher, &best) : ASSAY_OK;
}

/* In the graph's order, so that the smallest explanation comes first. */
static assay_status try_segment(struct searcher *searcher, const struct value *end, bool *found) {
    struct segment segment;
    if (!find_segment(searcher->pair->follower, end, &searcher->arena, &segment))
        return fail_no_memory(searcher->pair->error);
    for (size_t i = 0; i < segment.inputs.count && !*found; i++)
        TRY(try_value(searcher, segment.inputs.items[i], found));
    for (size_t n = 0; n < segment.nodes.count; n++)
        for (size_t i = 0; i < segment.nodes.items[n]->output_count && !*found; i++)
            if (!is_settled(searcher->pair->follower, segment.nodes.items[n]->outputs[i]))
                TRY(try_value(searcher, segment.nodes.items[n]->outputs[i], found));
    return ASSAY_OK;
}

assay_status search_fault(struct pair *pair, const struct fault_search *search, bool *found) {
    struct searcher searcher = {.pair = pair, .search = search, .arena = {.allocator = pair->arena->allocator}};
    searcher.products = ARENA_ARRAY(&searcher.arena, int, pair->leader->stepper.graph->values.count);
    searcher.is_changed = ARENA_ARRAY(&searcher.arena, bool, pair->follower->stepper.graph->values.count);
    assay_status status = searcher.products && searcher.is_changed ? ASSAY_OK : fail_no_memory(pair->error);
    *found = false;
    for (size_t i = 0; i < search->value_count && status == ASSAY_OK && !*found; i++)
        if (search->values[i] && !is_fixed(pair->follower, search->values[i]))
            status = try_segment(&searcher, search->values[i], found);
    arena_release(&searcher.arena);
    return status;
}
