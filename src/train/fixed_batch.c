#include "train/fixed_batch.h"

#include "formats/compose.h"
#include "ops/rules.h"

#include <inttypes.h>

enum { MAX_PARTS = 1024 };

/* ---- Whether one pass can take the whole batch ---- */

/* The copies of the source's values on a batch of that size, for their shapes. NULL if they cannot be built. */
static struct value **try_batch(const struct forward_pass *pass, int64_t batch, struct arena *scratch) {
    assay_error unheeded;
    struct builder builder = builder_start(scratch, &unheeded);
    struct imported_model model = {.arena = scratch};
    const struct value_list *sources = &pass->source->values;
    struct value **values = builder_allocate(&builder, sources->count, sizeof(struct value *));
    for (size_t i = 0; values && i < sources->count; i++) {
        if (!pass->values[i])
            continue;
        struct type type = pass->values[i]->type;
        if (!sources->items[i]->data) /* an input, not a weight */
            type.shape.dims[0] = batch;
        values[i] = builder_input(&builder, NULL, &type);
    }
    struct forward_pass trial = {
        .model = &model, .builder = &builder, .source = pass->source, .values = values, .batch = batch};
    if (builder.status == ASSAY_OK && forward_build(&trial))
        return values;
    if (builder.status == ASSAY_NO_RESOURCES)
        builder_fail(pass->builder, ASSAY_NO_RESOURCES, "%s", unheeded.message);
    return NULL;
}

static bool works_along_first_axis(const struct node *node, const struct value *x) {
    const int32_t *axis = node_attr(node, ATTR_AXIS);
    return axis && resolve_axis(*axis, x->type.shape.rank) == 0;
}

static bool grows_in_first_axis(assay_shape shape, int64_t from, const assay_shape *grown, int64_t to) {
    if (shape.rank == 0 || shape.dims[0] % from != 0)
        return false;
    shape.dims[0] = shape.dims[0] / from * to;
    return shape_equal(&shape, grown);
}

/* Samples stay apart as long as they follow each other along the first axis of all that depends on them. */
static bool keeps_samples_apart(const struct forward_pass *pass, int64_t fixed, struct arena *scratch) {
    const struct graph *source = pass->source;
    struct value **given = try_batch(pass, fixed, scratch), **wanted = try_batch(pass, pass->batch, scratch);
    bool *has_samples = builder_allocate(pass->builder, source->values.count, sizeof *has_samples);
    if (!given || !has_samples)
        return true; /* building it will tell what is wrong */
    for (size_t i = 0; i < source->inputs.count; i++)
        has_samples[source->inputs.items[i]->id] = true;
    for (size_t n = 0; wanted && n < source->nodes.count; n++) {
        const struct node *node = source->nodes.items[n];
        const struct value *result = given[node->outputs[0]->id];
        if (!result || result->data)
            continue;
        bool takes_samples = false;
        for (size_t i = 0; i < node->input_count; i++)
            takes_samples |= node->inputs[i] && has_samples[node->inputs[i]->id];
        if (!takes_samples)
            continue;
        const struct value *x = node->inputs[0];
        bool is_table = x && node->op == &op_gather && !has_samples[x->id];
        if ((x && !is_table && works_along_first_axis(node, given[x->id])) ||
            !grows_in_first_axis(result->type.shape, fixed, &wanted[node->outputs[0]->id]->type.shape, pass->batch))
            return false;
        for (size_t i = 0; i < node->output_count; i++)
            has_samples[node->outputs[i]->id] = true;
    }
    return wanted != NULL;
}

/* ---- A pass for each part of the batch ---- */

static void check_parts(const struct forward_pass *pass, int64_t fixed) {
    static const char CAUSE[] = "the model runs only on its file's own batch size";
    if (pass->batch % fixed != 0 || pass->batch / fixed > MAX_PARTS)
        builder_fail(pass->builder, ASSAY_BAD_INPUT, "%s, so a batch must be 1 to %d times %" PRId64, CAUSE, MAX_PARTS,
                     fixed);
    for (size_t i = 0; pass->step && i < pass->source->values.count; i++)
        if (pass->is_gathered[i])
            builder_fail(pass->builder, ASSAY_UNSUPPORTED,
                         "%s, so it cannot gather \"%s\" over a larger batch\nhint: freeze the running statistics",
                         CAUSE, pass->source->values.items[i]->name);
}

/* A softmax at their end goes after the join, where the loss looks for it. */
static struct value *join_outputs(struct builder *builder, struct value **outputs, size_t count, int64_t fixed) {
    const struct node *softmax = forward_final_softmax(outputs[0]);
    const assay_shape *shape = softmax ? input_shape(softmax, 0) : &outputs[0]->type.shape;
    struct softmax_attrs attrs = softmax ? *(const struct softmax_attrs *)softmax->attrs : (struct softmax_attrs){0};
    attrs.axis = resolve_axis(attrs.axis, shape->rank) - shape->rank;
    bool has_batch_axis = shape->rank > 0 && shape->dims[0] == fixed && !(softmax && attrs.axis == -shape->rank);
    for (size_t i = 0; i < count; i++) {
        struct value *part = softmax ? forward_final_softmax(outputs[i])->inputs[0] : outputs[i];
        outputs[i] = has_batch_axis ? part : BUILD(builder, &op_unsqueeze, NULL, part, INTEGERS(builder, 0));
    }
    struct value *joined = builder_apply(builder, &op_concat, NULL, outputs, count);
    return softmax ? BUILD(builder, &op_softmax, &attrs, joined) : joined;
}

static struct value *build_in_parts(const struct forward_pass *pass, int64_t fixed) {
    struct builder *builder = pass->builder;
    const struct value_list *inputs = &pass->source->inputs;
    check_parts(pass, fixed);
    size_t count = (size_t)(pass->batch / fixed);
    struct value **outputs = builder_allocate(builder, count, sizeof(struct value *));
    struct value **whole = builder_allocate(builder, inputs->count, sizeof(struct value *));
    if (!outputs || !whole)
        return NULL;
    for (size_t i = 0; i < inputs->count; i++)
        whole[i] = pass->values[inputs->items[i]->id];
    struct forward_pass part = *pass;
    part.batch = fixed;
    for (size_t n = 0; n < count; n++) {
        int64_t first = (int64_t)n * fixed;
        built_add_source(pass->model, builder, "part of the batch", "Slice");
        for (size_t i = 0; i < inputs->count; i++)
            pass->values[inputs->items[i]->id] = BUILD(builder, &op_slice, NULL, whole[i], INTEGERS(builder, first),
                                                       INTEGERS(builder, first + fixed), INTEGERS(builder, 0));
        part.seed = (int32_t)((uint32_t)pass->seed * MAX_PARTS + (uint32_t)n); /* each part drops other elements */
        outputs[n] = forward_build(&part);
        if (!outputs[n])
            return NULL;
    }
    built_add_source(pass->model, builder, "whole batch", "Concat");
    return join_outputs(builder, outputs, count, fixed);
}

struct value *forward_build_any_batch(const struct forward_pass *pass) {
    const assay_shape *declared = &pass->source->inputs.items[0]->type.shape;
    int64_t fixed = declared->rank > 0 ? declared->dims[0] : ASSAY_OPEN;
    if (fixed <= 0 || fixed == pass->batch || pass->builder->status != ASSAY_OK)
        return forward_build(pass);
    struct arena scratch = {.allocator = pass->builder->arena->allocator};
    bool takes_whole_batch = keeps_samples_apart(pass, fixed, &scratch);
    arena_release(&scratch);
    return takes_whole_batch ? forward_build(pass) : build_in_parts(pass, fixed);
}
