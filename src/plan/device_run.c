#include "plan/device_run.h"

#include "base/arithmetic.h"

static struct device_address address_of(const struct device_run *run, const struct place *place) {
    const struct device_address *edges = run->edges.data;
    struct device_address address = {0};
    if (place->space == SPACE_ARENA)
        address.buffer = run->arena;
    else if (place->space == SPACE_DEVICE)
        address.buffer = (struct device_buffer *)place->address;
    else if (place->space == SPACE_INPUT)
        address = edges[place->index];
    else if (place->space == SPACE_OUTPUT)
        address = edges[run->plan->graph->inputs.count + place->index];
    address.offset += place->offset;
    return address;
}

/* An input that the plan has taken by its content is a constant to the steps. */
static size_t edge_bytes(const struct graph *graph, size_t edge) {
    if (edge >= graph->inputs.count)
        return type_bytes(&graph->outputs.items[edge - graph->inputs.count]->type);
    return graph->inputs.items[edge]->data ? 0 : type_bytes(&graph->inputs.items[edge]->type);
}

static void *edge_on_host(const struct device_run *run, size_t edge) {
    size_t inputs = run->plan->graph->inputs.count;
    struct place place = {.space = edge < inputs ? SPACE_INPUT : SPACE_OUTPUT,
                          .index = edge < inputs ? edge : edge - inputs};
    return place_resolve(&place, run->host);
}

static struct mirror *mirror_of(const struct device_run *run, size_t edge) {
    return run->mirrors ? mirror_holding(run->mirrors, edge_on_host(run, edge)) : NULL;
}

static void release_arena(struct device_run *run) {
    if (run->arena)
        run->device->release(run->device, run->arena);
    run->arena = NULL;
    run->capacity = 0;
}

static assay_status place_edges(struct device_run *run, assay_error *error) {
    const struct graph *graph = run->plan->graph;
    size_t count = graph->inputs.count + graph->outputs.count, end = run->plan->arena_bytes;
    if (!buffer_reserve(&run->edges, run->plan->arena.allocator, count * sizeof(struct device_address), 0))
        return fail_no_memory(error);
    struct device_address *edges = run->edges.data;
    for (size_t i = 0; i < count; i++) {
        edges[i].offset = end;
        end += mirror_of(run, i) ? 0 : round_up(edge_bytes(graph, i), CACHE_LINE);
    }
    if (end > run->capacity) {
        release_arena(run);
        struct device_buffer *larger;
        TRY(run->device->allocate(run->device, end, &larger, error));
        run->arena = larger;
        run->capacity = end;
    }
    for (size_t i = 0; i < count; i++) {
        const struct mirror *mirror = mirror_of(run, i);
        edges[i] = mirror ? mirror_address(mirror, edge_on_host(run, i))
                          : (struct device_address){run->arena, edges[i].offset};
    }
    return ASSAY_OK;
}

static assay_status send(struct device_run *run, const struct place *place, size_t bytes, assay_error *error) {
    if (bytes == 0)
        return ASSAY_OK;
    return run->device->write(run->device, address_of(run, place), place_resolve(place, run->host), bytes, error);
}

static bool host_has(const struct device_run *run, const struct place *place) {
    const struct mirror *mirror = place->space == SPACE_INPUT ? mirror_of(run, place->index) : NULL;
    return mirror ? !mirror->host_is_stale : place->space != SPACE_ARENA && place->space != SPACE_OUTPUT;
}

static assay_status fetch(struct device_run *run, const struct place *place, size_t bytes, assay_error *error) {
    if (bytes == 0 || host_has(run, place))
        return ASSAY_OK;
    return run->device->read(run->device, place_resolve(place, run->host), address_of(run, place), bytes, error);
}

assay_status device_run_begin(struct device_run *run, const struct plan *plan, const struct run_memory *host,
                              assay_error *error) {
    run->plan = plan;
    run->host = host;
    run->queued_work = 0;
    TRY(place_edges(run, error));
    size_t inputs = plan->graph->inputs.count;
    for (size_t i = 0; i < inputs + plan->graph->outputs.count; i++) {
        struct mirror *mirror = mirror_of(run, i);
        if (mirror)
            TRY((i < inputs ? mirror_device_reads : mirror_device_writes)(mirror, error));
        else if (i < inputs)
            TRY(send(run, &(struct place){.space = SPACE_INPUT, .index = i}, edge_bytes(plan->graph, i), error));
    }
    return ASSAY_OK;
}

assay_status device_run_end(struct device_run *run, assay_error *error) {
    const struct graph *graph = run->plan->graph;
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (!mirror_of(run, graph->inputs.count + i))
            TRY(fetch(run, &(struct place){.space = SPACE_OUTPUT, .index = i},
                      edge_bytes(graph, graph->inputs.count + i), error));
    return run->device->finish(run->device, error);
}

void device_run_release(struct device_run *run, const assay_allocator *allocator) {
    release_arena(run);
    buffer_release(&run->edges, allocator);
}

static assay_status run_view(struct device_run *run, const struct step *step, assay_error *error) {
    const struct place *source = &step->places[0];
    struct device_address from = address_of(run, source), to = address_of(run, &step->places[step->node->input_count]);
    size_t bytes = type_bytes(&step->node->outputs[0]->type);
    if (bytes == 0 || (from.buffer == to.buffer && from.offset == to.offset))
        return ASSAY_OK;
    if (source->space == SPACE_CONSTANT)
        return run->device->write(run->device, to, place_resolve(source, run->host), bytes, error);
    return run->device->copy(run->device, to, from, bytes, error);
}

/* A device cannot be stopped, so it is never given more than it does in a fraction of a second, but for one step. */
static assay_status limit_queue(struct device_run *run, const struct node *node, assay_error *error) {
    const double most_per_unit = 0x1p32, per_result = 32; /* in operations; moving an element is worth many */
    run->queued_work += per_result * (double)shape_count(&node->outputs[0]->type.shape);
    run->queued_work += node->op->flops ? node->op->flops(node) : 0;
    if (run->queued_work < most_per_unit * (double)run->device->limits.units)
        return ASSAY_OK;
    run->queued_work = 0;
    return run->device->finish(run->device, error);
}

assay_status device_run_step(struct device_run *run, const struct step *step, assay_error *error) {
    if (step->kind == STEP_VIEW)
        return run_view(run, step, error);
    for (size_t i = 0; i < step->launches.count; i++) {
        const struct launch *launch = &step->launches.items[i];
        struct device_address operands[MAX_OPERANDS];
        for (size_t j = 0; j < MAX_OPERANDS; j++)
            operands[j] = address_of(run, &launch->operands[j]);
        TRY(run->device->launch(run->device, launch, operands, error));
    }
    return step->launches.count ? limit_queue(run, step->node, error) : ASSAY_OK;
}

static size_t operand_bytes(const struct node *node, size_t index) {
    const struct value *value =
        index < node->input_count ? node->inputs[index] : node->outputs[index - node->input_count];
    return value ? type_bytes(&value->type) : 0;
}

assay_status device_run_fetch(struct device_run *run, const struct step *step, size_t first, size_t end,
                              assay_error *error) {
    for (size_t i = first; i < end; i++)
        TRY(fetch(run, &step->places[i], operand_bytes(step->node, i), error));
    return ASSAY_OK;
}

assay_status device_run_send(struct device_run *run, const struct step *step, size_t first, size_t end,
                             assay_error *error) {
    for (size_t i = first; i < end; i++)
        TRY(send(run, &step->places[i], operand_bytes(step->node, i), error));
    return ASSAY_OK;
}
