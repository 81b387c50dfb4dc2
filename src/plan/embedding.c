/* Joining and splitting along the last axis without copies: the pieces lie within the whole from the start. Each cell
 * of a whole is only ever given one value, so pieces that mean the same may share it. */
#include "ops/rules.h"
#include "plan/plan.h"

/* Kernels are faster on a dense copy of rows that are shorter than this. */
enum { SHORTEST_ROW_BYTES = 32 };
enum { MOST_PIECES_SEARCHED = 1024 };

struct embedder {
    struct embedding *embeddings; /* by value id; a whole may itself be embedded, until the end */
    bool *is_free;                /* by value id: every step that touches it takes a stride, and it has no place yet */
    bool has_embedded;
};

static void embed(struct embedder *embedder, const struct value *piece, const struct value *whole, size_t column) {
    if (!embedder->is_free[piece->id] || whole->data)
        return;
    embedder->embeddings[piece->id] = (struct embedding){whole, column};
    embedder->is_free[piece->id] = false;
    embedder->has_embedded = true;
}

static void embed_pieces(struct embedder *embedder, struct value *const *pieces, size_t count,
                         const struct value *whole) {
    for (size_t i = 0, column = 0; i < count; column += row_length(pieces[i++]))
        embed(embedder, pieces[i], whole, column);
}

/* If a later concatenation has taken these very pieces side by side, that is where their whole belongs. */
static void follow_pieces(struct embedder *embedder, struct value *const *pieces, size_t count,
                          const struct value *whole) {
    const struct node *later = NULL;
    for (size_t i = 0; i < count && !later; i++)
        later = value_made_by(embedder->embeddings[pieces[i]->id].whole, &op_concat);
    if (later && later->input_count > MOST_PIECES_SEARCHED)
        return;
    for (size_t first = 0, column = 0; later && first + count <= later->input_count; first++) {
        size_t matches = 0;
        while (matches < count && later->inputs[first + matches] == pieces[matches])
            matches++;
        if (matches == count)
            embed(embedder, whole, later->outputs[0], column);
        column += row_length(later->inputs[first]);
    }
}

static void embed_slice(struct embedder *embedder, const struct node *node) {
    const assay_shape *from = input_shape(node, SLICE_X), *to = output_shape(node, 0);
    int64_t starts[ASSAY_MAX_RANK], steps[ASSAY_MAX_RANK];
    slice_geometry(node, starts, steps);
    for (int i = 0; i < to->rank; i++)
        if (steps[i] != 1 || (i + 1 < to->rank && to->dims[i] != from->dims[i]))
            return;
    embed(embedder, node->outputs[0], node->inputs[SLICE_X], (size_t)starts[to->rank - 1]);
}

static bool works_on_last_axis(const struct node *node) {
    int rank = output_shape(node, 0)->rank;
    return resolve_axis(((const struct axis_attrs *)node->attrs)->axis, rank) == rank - 1;
}

static void embed_operands(struct embedder *embedder, const struct node *node) {
    if (node->op == &op_slice && embedder->is_free[node->outputs[0]->id]) {
        embed_slice(embedder, node);
    } else if (node->op == &op_concat && works_on_last_axis(node)) {
        follow_pieces(embedder, node->inputs, node->input_count, node->outputs[0]);
        embed_pieces(embedder, node->inputs, node->input_count, node->outputs[0]);
    } else if (node->op == &op_split && works_on_last_axis(node)) {
        follow_pieces(embedder, node->outputs, node->output_count, node->inputs[0]);
        embed_pieces(embedder, node->outputs, node->output_count, node->inputs[0]);
    }
}

static void find_free_values(const struct plan *plan, bool *is_free) {
    const struct graph *graph = plan->graph;
    for (const struct step *step = plan->steps; step < plan->steps + graph->nodes.count; step++) {
        const struct node *node = step->node;
        bool has_kernels = step->kind == STEP_KERNELS;
        for (size_t i = 0; i < node->input_count; i++)
            if (node->inputs[i] && !(has_kernels && input_set_has(step->strided_inputs, i)))
                is_free[node->inputs[i]->id] = false;
        for (size_t i = 0; i < node->output_count && has_kernels && step->has_strided_outputs; i++) {
            const struct value *output = node->outputs[i];
            is_free[output->id] = row_length(output) * assay_dtype_size(output->type.dtype) >= SHORTEST_ROW_BYTES;
        }
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        is_free[graph->outputs.items[i]->id] = false;
}

/* Each round halves the depth of what is nested. */
static void flatten(struct embedding *embeddings, size_t count) {
    for (bool is_nested = true; is_nested;) {
        is_nested = false;
        for (struct embedding *inner = embeddings; inner < embeddings + count; inner++)
            if (inner->whole && embeddings[inner->whole->id].whole) {
                const struct embedding *outer = &embeddings[inner->whole->id];
                *inner = (struct embedding){outer->whole, outer->column + inner->column};
                is_nested = true;
            }
    }
}

static bool joins_or_splits(const struct node *node) {
    return node->op == &op_concat || node->op == &op_split || node->op == &op_slice;
}

bool plan_embeddings(struct plan *plan) {
    const struct graph *graph = plan->graph;
    if (!graph_find_node(graph, joins_or_splits))
        return true;
    struct embedder embedder = {.embeddings = ARENA_ARRAY(&plan->arena, struct embedding, graph->values.count),
                                .is_free = ARENA_ARRAY(&plan->arena, bool, graph->values.count)};
    if (!embedder.embeddings || !embedder.is_free)
        return false;
    find_free_values(plan, embedder.is_free);
    /* Backwards, so that the last of a series of growing concatenations gets all the pieces. */
    for (size_t n = graph->nodes.count; n-- > 0;)
        if (plan->steps[n].kind == STEP_KERNELS && plan->steps[n].has_strided_outputs)
            embed_operands(&embedder, graph->nodes.items[n]);
    flatten(embedder.embeddings, graph->values.count);
    plan->embeddings = embedder.has_embedded ? embedder.embeddings : NULL;
    return true;
}
