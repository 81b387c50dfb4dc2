#include "quantize/ranking/scheme.h"

#include "base/arithmetic.h"
#include "passes/passes.h"

#include <stdlib.h>

/* Copies the graph with its constants folded. `values` gets the copies, by id. */
static void copy_graph(struct builder *builder, const assay_model *model, struct value ***values) {
    const struct graph *graph = model->imported.graph;
    *values = builder_allocate(builder, graph->values.count, sizeof(struct value *));
    if (!*values)
        return;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const struct value *input = graph->inputs.items[i];
        specialize_bind(builder, input, builder_input(builder, input->name, &input->type), *values);
    }
    specialize_nodes(builder, graph->nodes.items, graph->nodes.count, *values, NULL);
    for (size_t i = 0; i < model->info.output_count; i++)
        builder_output(builder, specialize_value(builder, graph->outputs.items[i], *values));
}

/* The rounded results are outputs while batch norm is folded, so that it stays wherever the quantiser has left it.
 * Gives their copies, in order. */
static assay_status fold_float_graph(const assay_model *model, const struct stored_values *results, struct arena *arena,
                                     struct scheme *scheme, struct value *const **copies, assay_error *error) {
    static const struct pass *const PASSES[] = {&pass_simplify, &pass_fold_constants, &pass_fold_affine, NULL};
    struct builder builder = builder_start(arena, error);
    builder.shares_data = true; /* or scales would not be folded into weights */
    struct value **values;
    copy_graph(&builder, model, &values);
    for (size_t i = 0; i < results->count && builder.status == ASSAY_OK; i++)
        builder_output(&builder, specialize_value(&builder, results->items[i].value, values));
    TRY(builder.status);
    remove_dead_code(builder.graph);
    TRY(passes_run(&builder, PASSES));
    builder.graph->outputs.count = model->info.output_count;
    *copies = builder.graph->outputs.items + model->info.output_count;
    remove_dead_code(builder.graph);
    scheme->graph = builder.graph;
    return ASSAY_OK;
}

static assay_status add_weights(const assay_model *quantized, struct arena *arena, struct scheme *scheme,
                                assay_error *error) {
    struct builder builder = builder_start(arena, error);
    struct value **values;
    copy_graph(&builder, quantized, &values);
    TRY(builder.status);
    remove_dead_code(builder.graph);
    return scheme_find_weights(scheme, builder.graph, arena) ? ASSAY_OK : fail_no_memory(error);
}

/* ---- Results that share a grid ---- */

static bool is_clip(const struct node *node) {
    return node->op == &op_unary && ((const struct unary_attrs *)node->attrs)->kind == UNARY_CLIP;
}

/* The inputs that the node picks its results from. */
static input_set picked_inputs(const struct node *node) {
    if (is_clip(node) || (node->op == &op_pool && ((const struct pool_attrs *)node->attrs)->kind == POOL_MAX))
        return INPUT(0);
    return node->op->moved_inputs;
}

static bool have_same_steps(const struct integer_grid *a, const struct integer_grid *b) {
    return a->stored.dtype == b->stored.dtype && quantization_equal(a->stored.quantization, b->stored.quantization);
}

/* The grid of a value, or of the one that floats were merely picked from to make it. */
static struct integer_grid *grid_behind(const struct value *value, struct integer_grid *const *grid_of) {
    while (!grid_of[value->id] && value->producer && picked_inputs(value->producer) == INPUT(0))
        value = value->producer->inputs[0];
    return grid_of[value->id];
}

/* Leaves `from` empty. */
static bool merge_grids(struct integer_grid *into, struct integer_grid *from, struct integer_grid **grid_of,
                        struct arena *arena) {
    for (size_t i = 0; i < from->values.count; i++) {
        grid_of[from->values.items[i]->id] = into;
        if (!LIST_PUSH(arena, &into->values, from->values.items[i]))
            return false;
    }
    for (size_t i = 0; i < from->bypassers.count; i++)
        if (!node_info_list_add(&into->bypassers, from->bypassers.items[i], arena))
            return false;
    from->values.count = 0;
    return true;
}

/* A concatenation forces one scale on its parts, and so takes the blame from those that made them. */
static bool join_picked_inputs(const struct value *value, struct integer_grid **grid_of, struct arena *arena) {
    const struct node *node = value->producer;
    for (size_t i = 0; i < node->input_count && grid_of[value->id]; i++) {
        const struct value *input = input_set_has(picked_inputs(node), i) ? node->inputs[i] : NULL;
        struct integer_grid *own = grid_of[value->id], *earlier = input ? grid_behind(input, grid_of) : NULL;
        if (!earlier || earlier == own || !have_same_steps(own, earlier))
            continue;
        if (node->op == &op_concat)
            earlier->subject = value;
        if (!merge_grids(earlier, own, grid_of, arena))
            return false;
    }
    return true;
}

static bool add_results(struct scheme *scheme, const struct stored_values *results, struct value *const *copies,
                        struct integer_grid **grid_of, struct arena *arena) {
    for (size_t i = 0; i < results->count; i++) {
        struct value *value = copies[i];
        if (value->data || value->use_count == 0 || grid_of[value->id])
            continue;
        struct integer_grid *grid = grid_of[value->id] = ARENA_NEW(arena, struct integer_grid);
        if (!grid || !LIST_PUSH(arena, &grid->values, value) || !LIST_PUSH(arena, &scheme->grids, grid))
            return false;
        grid->stored = results->items[i].stored;
        grid->bypassers = results->items[i].bypassers;
        grid->subject = value;
        value->name = results->items[i].value->name;
    }
    const struct node_list *nodes = &scheme->graph->nodes;
    for (size_t n = 0; n < nodes->count; n++)
        for (size_t i = 0; i < nodes->items[n]->output_count; i++)
            if (!join_picked_inputs(nodes->items[n]->outputs[i], grid_of, arena))
                return false;
    size_t kept = 0;
    for (size_t i = 0; i < scheme->grids.count; i++)
        if (scheme->grids.items[i]->values.count)
            scheme->grids.items[kept++] = scheme->grids.items[i];
    scheme->grids.count = kept;
    return true;
}

/* ---- The nodes of a grid ---- */

const char INPUT_LAYER[] = "input";

bool node_info_list_add(struct node_info_list *list, const assay_node_info *node, struct arena *arena) {
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i] == node)
            return true;
    return LIST_PUSH(arena, list, node);
}

bool grid_is_bypassed(const struct integer_grid *grid, const struct node *reader) {
    for (size_t i = 0; i < grid->bypassers.count && reader->source; i++)
        if (strcmp(grid->bypassers.items[i]->name, reader->source->info.name) == 0)
            return true;
    return false;
}

static bool add_reader(struct integer_grid *grid, const struct node *node, struct arena *arena) {
    return !node->source || node_info_list_add(&grid->readers, &node->source->info, arena);
}

/* The node before this one, if the two make one layer: nothing is rounded before a bias or a ReLU. */
static const struct node *earlier_in_layer(const struct node *node, struct integer_grid *const *grid_of) {
    bool has_constant = node->op == &op_binary && (node->inputs[0]->data || node->inputs[1]->data);
    if (!has_constant && !is_clip(node))
        return NULL;
    const struct value *input = node->inputs[node->inputs[0]->data && has_constant ? 1 : 0];
    const struct node *earlier = input->use_count == 1 && !grid_of[input->id] ? input->producer : NULL;
    return earlier && !picked_inputs(earlier) ? earlier : NULL;
}

static const struct node *first_in_layer(const struct node *node, struct integer_grid *const *grid_of) {
    while (earlier_in_layer(node, grid_of) && earlier_in_layer(node, grid_of)->source)
        node = earlier_in_layer(node, grid_of);
    return node;
}

static bool reads_rounded_values(const struct node *node, struct integer_grid *const *grid_of) {
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && grid_of[node->inputs[i]->id] && !grid_is_bypassed(grid_of[node->inputs[i]->id], node))
            return true;
    return false;
}

/* What a float layer makes is rounded only for the sake of its readers, so the blame is left to them. */
static bool add_writers(const struct graph *graph, struct integer_grid *grid, const struct value *value,
                        struct integer_grid *const *grid_of, struct arena *arena) {
    grid->start = min_size(grid->start, value_birth(value));
    if (!value->producer && value == grid->subject) {
        assay_node_info input = {.name = value->name ? value->name : "", .op_type = INPUT_LAYER};
        return (grid->layer = arena_copy(arena, &input, sizeof input)) != NULL;
    }
    const struct node *first = value->producer ? first_in_layer(value->producer, grid_of) : NULL;
    if (!first || !first->source)
        return true;
    bool has_readers_to_blame = first->op != &op_concat && !graph_has_output(graph, value);
    if (has_readers_to_blame && !reads_rounded_values(first, grid_of))
        return true;
    if (value == grid->subject)
        grid->layer = &first->source->info;
    for (const struct node *node = value->producer; node; node = earlier_in_layer(node, grid_of))
        if (!add_reader(grid, node, arena))
            return false;
    return true;
}

static bool add_readers(const struct node *node, struct integer_grid *const *grid_of, struct arena *arena) {
    for (size_t i = 0; i < node->input_count && !node->op->reads_only_type && node->source; i++) {
        struct integer_grid *grid = node->inputs[i] ? grid_of[node->inputs[i]->id] : NULL;
        if (!grid || grid_is_bypassed(grid, node))
            continue;
        if (!add_reader(grid, node, arena))
            return false;
        if (!grid->layer)
            grid->layer = &first_in_layer(node, grid_of)->source->info;
        grid->start = min_size(grid->start, node->id);
    }
    return true;
}

static int compare_starts(const void *left, const void *right) {
    const struct integer_grid *a = *(struct integer_grid *const *)left, *b = *(struct integer_grid *const *)right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->subject->id > b->subject->id) - (a->subject->id < b->subject->id);
}

static bool find_nodes(struct scheme *scheme, struct integer_grid **grid_of, struct arena *arena) {
    for (size_t g = 0; g < scheme->grids.count; g++)
        grid_of[scheme->grids.items[g]->subject->id] = scheme->grids.items[g];
    for (size_t g = 0; g < scheme->grids.count; g++) {
        struct integer_grid *grid = scheme->grids.items[g];
        grid->start = scheme->graph->nodes.count;
        for (size_t i = 0; i < grid->values.count && !is_of_weights(grid); i++)
            if (!add_writers(scheme->graph, grid, grid->values.items[i], grid_of, arena))
                return false;
    }
    for (size_t n = 0; n < scheme->graph->nodes.count; n++)
        if (!add_readers(scheme->graph->nodes.items[n], grid_of, arena))
            return false;
    size_t kept = 0;
    for (size_t g = 0; g < scheme->grids.count; g++)
        if (scheme->grids.items[g]->layer)
            scheme->grids.items[kept++] = scheme->grids.items[g];
    scheme->grids.count = kept;
    if (kept)
        qsort(scheme->grids.items, kept, sizeof(struct integer_grid *), compare_starts);
    return true;
}

assay_status scheme_read(const assay_model *model, const assay_model *quantized, const struct stored_values *results,
                         struct arena *arena, struct scheme *scheme, assay_error *error) {
    struct value *const *copies;
    TRY(fold_float_graph(model, results, arena, scheme, &copies, error));
    struct integer_grid **grid_of = ARENA_ARRAY(arena, struct integer_grid *, scheme->graph->values.count);
    if (!grid_of || !add_results(scheme, results, copies, grid_of, arena))
        return fail_no_memory(error);
    TRY(add_weights(quantized, arena, scheme, error));
    return find_nodes(scheme, grid_of, arena) ? ASSAY_OK : fail_no_memory(error);
}
