#include "formats/caffe2/blobs.h"

#include "base/map.h"

#include <string.h>

/* NULL if memory has run out, as for the next. */
static struct blob *write_blob(struct workspace *workspace, struct map *held, const char *name, struct step *writer) {
    struct arena *scratch = workspace->scratch;
    struct blob *blob =
        arena_copy(scratch, &(struct blob){.name = name, .writer = writer, .rank = ASSAY_OPEN}, sizeof *blob);
    return blob && map_put(held, scratch, name, strlen(name), blob) && LIST_PUSH(scratch, &workspace->blobs, blob)
               ? blob
               : NULL;
}

static struct blob *read_blob(struct workspace *workspace, struct map *held, const char *name) {
    struct blob *blob = map_get(held, name, strlen(name));
    return blob ? blob : write_blob(workspace, held, name, NULL);
}

static bool link_step(struct workspace *workspace, struct map *held, struct step *step) {
    const struct caffe2_op *op = step->op;
    step->inputs = ARENA_ARRAY(workspace->scratch, struct blob *, op->inputs.count);
    step->outputs = ARENA_ARRAY(workspace->scratch, struct blob *, op->outputs.count);
    if (!step->inputs || !step->outputs)
        return false;
    for (size_t i = 0; i < op->inputs.count; i++) {
        struct blob *blob = step->inputs[i] = read_blob(workspace, held, op->inputs.items[i]);
        if (!blob)
            return false;
        if (!step->in_init_net && !blob->reader) {
            blob->reader = step;
            blob->operand = i;
        }
    }
    for (size_t i = 0; i < op->outputs.count; i++) {
        step->outputs[i] = write_blob(workspace, held, op->outputs.items[i], step);
        if (!step->outputs[i])
            return false;
    }
    return true;
}

static assay_status link_outputs(struct workspace *workspace, struct map *held) {
    const struct caffe2_net *net = &workspace->predict_net;
    for (size_t i = 0; i < net->external_outputs.count; i++) {
        const char *name = net->external_outputs.items[i];
        if (!map_get(held, name, strlen(name)) && !caffe2_declares_input(net, name))
            return FAIL(workspace->error, ASSAY_BAD_MODEL, "no operator writes the output \"%s\"", name);
        struct blob *blob = read_blob(workspace, held, name);
        if (!blob || !LIST_PUSH(workspace->scratch, &workspace->outputs, blob))
            return fail_no_memory(workspace->error);
        blob->is_read = true;
    }
    return ASSAY_OK;
}

bool caffe2_step_runs(const struct step *step) {
    bool runs = !step->in_init_net;
    for (size_t i = 0; i < step->op->outputs.count; i++)
        runs |= step->outputs[i]->is_read && !step->outputs[i]->is_input;
    return runs;
}

assay_status caffe2_link_blobs(struct workspace *workspace) {
    size_t init_count = workspace->init_net.ops.count;
    workspace->step_count = init_count + workspace->predict_net.ops.count;
    workspace->steps = ARENA_ARRAY(workspace->scratch, struct step, workspace->step_count);
    if (!workspace->steps)
        return fail_no_memory(workspace->error);
    struct map held = {0};
    for (size_t n = 0; n < workspace->step_count; n++) {
        struct step *step = &workspace->steps[n];
        step->in_init_net = n < init_count;
        step->op =
            n < init_count ? &workspace->init_net.ops.items[n] : &workspace->predict_net.ops.items[n - init_count];
        if (!link_step(workspace, &held, step))
            return fail_no_memory(workspace->error);
    }
    TRY(link_outputs(workspace, &held));
    for (size_t n = workspace->step_count; n-- > 0;) {
        const struct step *step = &workspace->steps[n];
        bool runs = caffe2_step_runs(step);
        for (size_t i = 0; i < step->op->inputs.count; i++)
            step->inputs[i]->is_read |= runs;
    }
    return ASSAY_OK;
}

/* `taken` maps each name that is in use to the count of those derived from it. */
static bool claim_name(struct workspace *workspace, struct map *taken, struct blob *blob, const char *name) {
    if (!name)
        return false;
    if (blob->unique_name || map_get(taken, name, strlen(name)))
        return true;
    size_t *derived = ARENA_NEW(workspace->scratch, size_t);
    blob->unique_name = arena_string(workspace->model->arena, name, strlen(name));
    return derived && blob->unique_name && map_put(taken, workspace->scratch, name, strlen(name), derived);
}

assay_status caffe2_name_blobs(struct workspace *workspace) {
    const struct blob_list *inputs = &workspace->inputs, *blobs = &workspace->blobs;
    struct map taken = {0};
    bool has_memory = true;
    for (size_t i = 0; i < inputs->count && has_memory; i++)
        has_memory = claim_name(workspace, &taken, inputs->items[i], inputs->items[i]->name);
    for (size_t i = blobs->count; i-- > 0 && has_memory;)
        has_memory = claim_name(workspace, &taken, blobs->items[i], blobs->items[i]->name);
    for (size_t i = 0; i < blobs->count && has_memory; i++) {
        struct blob *blob = blobs->items[i];
        size_t *derived = map_get(&taken, blob->name, strlen(blob->name));
        while (!blob->unique_name && has_memory)
            has_memory =
                claim_name(workspace, &taken, blob, arena_format(workspace->scratch, "%s#%zu", blob->name, ++*derived));
    }
    return has_memory ? ASSAY_OK : fail_no_memory(workspace->error);
}
