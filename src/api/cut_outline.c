/* Which nodes and tensors belong to a piece, whatever the format. */
#include "api/recording.h"

/* What a tensor is to the piece. */
enum { GIVEN = 1, WANTED = 2, READ_INSIDE = 4, READ_OUTSIDE = 8 };

struct outline {
    const assay_recording *recording;
    const assay_topology *topology;
    bool *is_chosen, *is_kept; /* by node */
    uint8_t *roles;            /* by tensor */
};

static uint8_t *role_of(const struct outline *outline, const struct recorded *tensor) {
    return &outline->roles[tensor - outline->recording->tensors.items];
}

static const struct source_node *source_at(const assay_topology *topology, size_t place) {
    return (const struct source_node *)topology->nodes[place]->node;
}

static bool runs_source(const struct node *node, const struct source_node *source) {
    bool found = node->source == source;
    for (size_t k = 0; k < MAX_SUBGRAPHS && node->subgraphs[k]; k++)
        for (size_t i = 0; i < node->subgraphs[k]->nodes.count && !found; i++)
            found = runs_source(node->subgraphs[k]->nodes.items[i], source);
    return found;
}

/* The node of the main graph that is or holds it. A function's nodes follow their call in the model's list. */
static const struct source_node *find_holder(const struct imported_model *model, const struct source_node *source) {
    for (size_t i = 0; i < model->graph->nodes.count; i++) {
        const struct node *node = model->graph->nodes.items[i];
        if (node->subgraphs[0] && node->source && runs_source(node, source)) {
            source = node->source;
            break;
        }
    }
    const struct source_node *holder = NULL;
    for (size_t i = 0; i < model->wiring.count; i++) {
        const struct source_node *outer = model->wiring.items[i].source;
        if (outer->index <= source->index && (!holder || outer->index > holder->index))
            holder = outer;
    }
    return holder;
}

static assay_status choose_nodes(struct outline *outline, const assay_cut_options *options, struct arena *arena,
                                 assay_error *error) {
    const assay_model *model = outline->recording->model;
    bool *is_named = ARENA_ARRAY(arena, bool, model->info.node_count);
    bool *is_outer = ARENA_ARRAY(arena, bool, model->info.node_count);
    if (!is_named || !is_outer)
        return fail_no_memory(error);
    for (size_t i = 0; i < model->imported.wiring.count; i++)
        is_outer[model->imported.wiring.items[i].source->index] = true;
    for (size_t i = 0; i < options->node_count; i++) {
        const struct source_node *source = options->nodes ? (const struct source_node *)options->nodes[i] : NULL;
        if (!source || source->index >= model->info.node_count || model->info.nodes[source->index] != &source->info)
            return FAIL(error, ASSAY_BAD_ARGUMENT, "node %zu of the piece is not one of the recorded model's", i);
        source = is_outer[source->index] ? source : find_holder(&model->imported, source);
        if (source)
            is_named[source->index] = true;
    }
    for (size_t n = 0; n < outline->topology->node_count; n++)
        outline->is_chosen[n] = options->node_count == 0 || is_named[source_at(outline->topology, n)->index];
    return ASSAY_OK;
}

static assay_status mark_named(struct outline *outline, const char *const *names, size_t count, uint8_t role,
                               assay_error *error) {
    for (size_t i = 0; i < count; i++) {
        const char *name = names && names[i] ? names[i] : "";
        const struct recorded *tensor = recording_find(outline->recording, name);
        if (!tensor)
            return FAIL(error, ASSAY_BAD_ARGUMENT, "the recording has no tensor named \"%s\"", name);
        if (role == WANTED &&
            (tensor->maker == NO_MAKER || !outline->is_chosen[tensor->maker] || *role_of(outline, tensor) & GIVEN))
            return FAIL(error, ASSAY_BAD_ARGUMENT, "no node of the piece makes its output \"%s\"", name);
        if (role == GIVEN && tensor->edge.tensor->dtype == ASSAY_LIST && tensor->maker != NO_MAKER)
            return FAIL(error, ASSAY_UNSUPPORTED, "a piece cannot start at \"%s\", which is no plain tensor", name);
        *role_of(outline, tensor) |= role;
    }
    return ASSAY_OK;
}

static bool is_made_list(const struct recorded *tensor) {
    return tensor->maker != NO_MAKER && tensor->edge.tensor->dtype == ASSAY_LIST;
}

/* A constant that the piece uses is no result of it, whoever else reads it. */
static void want_results(struct outline *outline) {
    const assay_recording *recording = outline->recording;
    for (size_t n = 0; n < outline->topology->node_count; n++) {
        const assay_node_links *node = outline->topology->nodes[n];
        for (size_t i = 0; i < node->input_count; i++) {
            const struct recorded *input = recording_find(recording, node->inputs[i]);
            outline->is_chosen[n] |= is_made_list(input) && outline->is_chosen[input->maker];
        }
        for (size_t i = 0; i < node->input_count; i++)
            *role_of(outline, recording_find(recording, node->inputs[i])) |=
                outline->is_chosen[n] ? READ_INSIDE : READ_OUTSIDE;
    }
    for (size_t i = 0; i < recording->tensors.count; i++) {
        const struct recorded *tensor = &recording->tensors.items[i];
        uint8_t role = outline->roles[i];
        bool is_own = tensor->maker != NO_MAKER && outline->is_chosen[tensor->maker] && !(role & GIVEN);
        bool is_used_constant =
            is_own && outline->topology->nodes[tensor->maker]->makes_constants && role & READ_INSIDE;
        bool is_result = is_own && (tensor->is_output || (role & READ_OUTSIDE && !is_used_constant));
        outline->roles[i] = (role & GIVEN) | (is_result ? WANTED : 0);
    }
}

static bool is_made_inside(const struct outline *outline, const struct recorded *tensor) {
    return tensor->maker != NO_MAKER && !(*role_of(outline, tensor) & GIVEN) &&
           (outline->is_chosen[tensor->maker] || outline->topology->nodes[tensor->maker]->makes_constants ||
            is_made_list(tensor));
}

static void keep_needed_nodes(struct outline *outline) {
    const assay_recording *recording = outline->recording;
    for (size_t i = 0; i < recording->tensors.count; i++)
        if (outline->roles[i] & WANTED)
            outline->is_kept[recording->tensors.items[i].maker] = true;
    for (size_t n = outline->topology->node_count; n-- > 0;) {
        const assay_node_links *node = outline->topology->nodes[n];
        for (size_t i = 0; outline->is_kept[n] && i < node->input_count; i++) {
            const struct recorded *input = recording_find(recording, node->inputs[i]);
            *role_of(outline, input) |= READ_INSIDE;
            if (is_made_inside(outline, input))
                outline->is_kept[input->maker] = true;
        }
    }
}

/* False if memory has run out. */
static bool list_parts(const struct outline *outline, const assay_cut_options *options, struct arena *arena,
                       struct cut *cut) {
    const assay_recording *recording = outline->recording;
    for (size_t n = 0; n < outline->topology->node_count; n++)
        if (outline->is_kept[n] &&
            !LIST_PUSH(arena, &cut->nodes, ((const struct topology_node *)outline->topology->nodes[n])->wired))
            return false;
    for (size_t i = 0; i < options->output_count; i++) {
        const struct recorded *output = recording_find(recording, options->outputs[i]);
        if (*role_of(outline, output) & WANTED && !LIST_PUSH(arena, &cut->outputs, output->edge))
            return false;
        *role_of(outline, output) &= (uint8_t)~WANTED;
    }
    for (size_t i = 0; i < recording->tensors.count; i++) {
        const struct recorded *tensor = &recording->tensors.items[i];
        uint8_t role = outline->roles[i];
        bool is_inner = tensor->maker != NO_MAKER && outline->is_kept[tensor->maker];
        struct cut_tensors *list = is_inner                              ? &cut->inner
                                   : tensor->is_fixed && !(role & GIVEN) ? &cut->frozen
                                                                         : &cut->inputs;
        if ((is_inner || role & READ_INSIDE) && !LIST_PUSH(arena, list, tensor->edge))
            return false;
        if (role & WANTED && !LIST_PUSH(arena, &cut->outputs, tensor->edge))
            return false;
    }
    return true;
}

assay_status cut_outline(const assay_recording *recording, const assay_cut_options *options, struct arena *arena,
                         struct cut *cut, assay_error *error) {
    const assay_topology *topology = &recording->model->topology;
    struct outline outline = {
        .recording = recording,
        .topology = topology,
        .is_chosen = ARENA_ARRAY(arena, bool, topology->node_count),
        .is_kept = ARENA_ARRAY(arena, bool, topology->node_count),
        .roles = ARENA_ARRAY(arena, uint8_t, recording->tensors.count),
    };
    if (!outline.is_chosen || !outline.is_kept || !outline.roles)
        return fail_no_memory(error);
    if (options->node_count == 0 && options->output_count == 0)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "a piece needs nodes or outputs");
    TRY(choose_nodes(&outline, options, arena, error));
    TRY(mark_named(&outline, options->inputs, options->input_count, GIVEN, error));
    TRY(mark_named(&outline, options->outputs, options->output_count, WANTED, error));
    if (options->output_count == 0)
        want_results(&outline);
    keep_needed_nodes(&outline);
    if (!list_parts(&outline, options, arena, cut))
        return fail_no_memory(error);
    return cut->outputs.count ? ASSAY_OK : FAIL(error, ASSAY_BAD_ARGUMENT, "the piece's nodes lead to no output");
}
