/* Memory planning: which values share a block, how long each block lives, and so where each operand lies. */
#include "base/arithmetic.h"
#include "plan/blocks.h"
#include "plan/plan.h"

struct planner {
    struct plan *plan;
    struct arena arena;
    struct block **of_value;   /* by value id */
    struct block **of_scratch; /* by step */
    size_t *last_use;          /* by value id */
    struct block_list blocks;
};

static struct block *new_block(struct planner *planner, struct place place, size_t bytes, size_t step) {
    struct block *block = ARENA_NEW(&planner->arena, struct block);
    if (!block || !LIST_PUSH(&planner->arena, &planner->blocks, block))
        return NULL;
    *block = (struct block){place, round_up(bytes, CACHE_LINE), step, step, NULL};
    return block;
}

static struct block *block_of(const struct planner *planner, const struct value *value) {
    return value && !value->data ? planner->of_value[value->id] : NULL;
}

/* Whether the step reads the block only through inputs that it is allowed to overwrite. */
static bool may_overwrite(const struct planner *planner, const struct step *step, const struct block *block) {
    for (size_t i = 0; i < step->node->input_count; i++)
        if (block_of(planner, step->node->inputs[i]) == block && !input_set_has(step->overwritable, i))
            return false;
    return true;
}

/* An input's block that can hold the step's first output as well. */
static struct block *reusable_block(const struct planner *planner, size_t position) {
    const struct step *step = &planner->plan->steps[position];
    const struct node *node = step->node;
    bool is_output = planner->plan->output_number[node->outputs[0]->id] != 0;
    if (step->kind == STEP_VIEW) {
        struct block *block = block_of(planner, node->inputs[0]);
        return block && (!is_output || block->place.space == SPACE_ARENA) ? block : NULL;
    }
    for (size_t i = 0; i < node->input_count && step->overwritable && !is_output; i++) {
        struct block *block = block_of(planner, node->inputs[i]);
        if (block && block->place.space == SPACE_ARENA && block->last_step == position &&
            holder_of(planner->plan->embeddings, node->inputs[i]) == node->inputs[i] &&
            may_overwrite(planner, step, block))
            return block;
    }
    return NULL;
}

static bool assign_blocks(struct planner *planner, size_t position) {
    const struct step *step = &planner->plan->steps[position];
    const struct place in_arena = {.space = SPACE_ARENA};
    for (size_t i = 0; i < step->node->output_count; i++) {
        const struct value *value = step->node->outputs[i], *holder = holder_of(planner->plan->embeddings, value);
        struct block *block = planner->of_value[holder->id];
        if (!block && i == 0 && holder == value)
            block = reusable_block(planner, position);
        size_t bytes = step->is_absorbed ? 0 : type_bytes(&holder->type);
        if (!block && !(block = new_block(planner, in_arena, bytes, position)))
            return false;
        block->last_step = max_size(block->last_step, max_size(planner->last_use[value->id], position));
        if (planner->plan->output_number[value->id])
            block->place = (struct place){.space = SPACE_OUTPUT, .index = planner->plan->output_number[value->id] - 1};
        planner->of_value[value->id] = planner->of_value[holder->id] = block;
    }
    planner->of_scratch[position] = new_block(planner, in_arena, step->scratch_bytes, position);
    return planner->of_scratch[position] != NULL;
}

static bool find_blocks(struct planner *planner) {
    const struct graph *graph = planner->plan->graph;
    for (size_t n = 0; n < graph->nodes.count; n++)
        for (size_t i = 0; i < graph->nodes.items[n]->input_count; i++)
            if (graph->nodes.items[n]->inputs[i])
                planner->last_use[graph->nodes.items[n]->inputs[i]->id] = n + planner->plan->steps[n].is_absorbed;
    for (size_t i = 0; i < graph->outputs.count; i++)
        planner->plan->output_number[graph->outputs.items[i]->id] = i + 1;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        struct block *block = new_block(planner, (struct place){.space = SPACE_INPUT, .index = i}, 0, 0);
        if (!block)
            return false;
        planner->of_value[graph->inputs.items[i]->id] = block;
    }
    for (size_t n = 0; n < graph->nodes.count; n++)
        if (!assign_blocks(planner, n))
            return false;
    return true;
}

static void place_absorbed(const struct planner *planner) {
    struct plan *plan = planner->plan;
    for (const struct step *step = plan->steps; step < plan->steps + plan->graph->nodes.count; step++)
        if (step->is_absorbed) {
            planner->of_value[step->node->outputs[0]->id]->place.offset = plan->arena_bytes;
            plan->absorbed_bytes = max_size(plan->absorbed_bytes, type_bytes(&step->node->outputs[0]->type));
        }
}

static struct place settle(const struct planner *planner, size_t position, struct place place) {
    if (place.space == SPACE_VALUE)
        return place_at(planner->of_value[place.index]->place, place.offset);
    return place.space == SPACE_SCRATCH ? place_at(planner->of_scratch[position]->place, place.offset) : place;
}

static bool settle_step(const struct planner *planner, size_t position) {
    struct step *step = &planner->plan->steps[position];
    const struct node *node = step->node;
    step->places = ARENA_ARRAY(&planner->plan->arena, struct place, node->input_count + node->output_count);
    if (!step->places)
        return false;
    const struct lowering lowering = {.node = node, .embeddings = planner->plan->embeddings};
    for (size_t i = 0; i < node->input_count; i++)
        step->places[i] = settle(planner, position, lowering_input(&lowering, i));
    for (size_t i = 0; i < node->output_count; i++)
        step->places[node->input_count + i] = settle(planner, position, lowering_output(&lowering, i));
    planner->plan->host_needs_arena |=
        step->is_on_host || (step->indices.extent && step->places[step->indices.input].space == SPACE_ARENA);
    step->scratch = planner->of_scratch[position]->place;
    for (size_t i = 0; i < step->launches.count; i++)
        for (size_t j = 0; j < MAX_OPERANDS; j++)
            step->launches.items[i].operands[j] = settle(planner, position, step->launches.items[i].operands[j]);
    return true;
}

bool plan_memory(struct plan *plan) {
    size_t values = plan->graph->values.count, steps = plan->graph->nodes.count;
    struct planner planner = {.plan = plan, .arena = {.allocator = plan->arena.allocator}};
    planner.of_value = ARENA_ARRAY(&planner.arena, struct block *, values);
    planner.of_scratch = ARENA_ARRAY(&planner.arena, struct block *, steps);
    planner.last_use = ARENA_ARRAY(&planner.arena, size_t, values);
    plan->output_number = ARENA_ARRAY(&plan->arena, size_t, values);
    bool succeeded = planner.of_value && planner.of_scratch && planner.last_use && plan->output_number &&
                     find_blocks(&planner) && blocks_place(planner.blocks, steps, &planner.arena, &plan->arena_bytes);
    if (succeeded)
        place_absorbed(&planner);
    for (size_t i = 0; i < steps && succeeded; i++)
        succeeded = settle_step(&planner, i);
    arena_release(&planner.arena);
    return succeeded;
}
