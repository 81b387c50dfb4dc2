#include "backends/gpu/lower.h"

#include "backends/gpu/sources.h"
#include "base/arithmetic.h"

#include <string.h>

enum { FLAT_GROUP_SIZE = 256 };

struct grid flat_grid(const struct lowering *lowering, size_t items) {
    size_t size = min_size(FLAT_GROUP_SIZE, limits_of(lowering)->group_size);
    return (struct grid){{round_up(items, size) / size}, {size}};
}

/* Who keeps a buffer: the model, the plan, or a launch that runs at once. */
struct owner {
    struct device_holding **list;
    struct arena *arena;
};

static struct owner owner_of(const struct lowering *lowering, bool is_shared) {
    return is_shared ? (struct owner){&lowering->weights->on_devices, &lowering->weights->arena}
                     : (struct owner){lowering->on_device, lowering->arena};
}

static struct place place_in(struct device_buffer *buffer, size_t bytes, bool is_shared) {
    return (struct place){.space = SPACE_DEVICE, .address = buffer, .length = bytes, .is_shared = is_shared};
}

static assay_status upload(struct lowering *lowering, struct place *constant, struct owner owner) {
    struct device *device = lowering->backend->device;
    TRY(device_hold(device, constant->length, owner.list, owner.arena, lowering->error));
    struct device_buffer *buffer = (*owner.list)->buffer;
    TRY(device->write(device, (struct device_address){buffer, 0}, constant->address, constant->length,
                      lowering->error));
    weights_give_back(lowering->weights, (struct bytes){constant->address, constant->length});
    *constant = place_at(place_in(buffer, constant->length, constant->is_shared), constant->offset);
    return ASSAY_OK;
}

static assay_status remember(struct lowering *lowering, const void *key, size_t length, struct place made) {
    struct packed_weights *weights = lowering->weights;
    if (!map_put(&weights->device_buffers, &weights->arena, key, length, (void *)made.address))
        return fail_no_memory(lowering->error);
    weights->bytes += made.length;
    return ASSAY_OK;
}

static assay_status keep_on_device(struct lowering *lowering, struct place *constant) {
    if (!constant->is_shared)
        return upload(lowering, constant, owner_of(lowering, false));
    const uintptr_t key[] = {(uintptr_t)lowering->backend->device, (uintptr_t)constant->address, constant->length};
    struct device_buffer *buffer = map_get(&lowering->weights->device_buffers, key, sizeof key);
    if (buffer) {
        *constant = place_at(place_in(buffer, constant->length, true), constant->offset);
        return ASSAY_OK;
    }
    TRY(upload(lowering, constant, owner_of(lowering, true)));
    return remember(lowering, key, sizeof key, *constant);
}

/* The result still points into `given`. */
static assay_status prepare(struct lowering *lowering, const struct gpu_launch *given, struct launch *launch) {
    *launch = (struct launch){.params = given->params, .params_size = given->params_size, .grid = &given->grid};
    for (size_t i = 0; i < MAX_OPERANDS; i++)
        if (given->operands[i].space != SPACE_CONSTANT || given->operands[i].length > 0)
            launch->operands[i] = given->operands[i];
    struct device *device = lowering->backend->device;
    struct arena arena = {.allocator = lowering->arena->allocator};
    const char *text;
    assay_status status = gpu_text(&arena, given->prelude, given->file, &text, lowering->error);
    if (status == ASSAY_OK)
        status = device->find_kernel(device, text, given->entry, &launch->device_kernel, lowering->error);
    arena_release(&arena);
    TRY(status);
    lowering->group_is_too_large = items_in_group(launch->grid) > device->largest_group(device, launch->device_kernel);
    return lowering->group_is_too_large ? ASSAY_NO_RESOURCES : ASSAY_OK;
}

static assay_status add_launch(struct lowering *lowering, const struct gpu_launch *given) {
    struct launch launch;
    TRY(prepare(lowering, given, &launch));
    for (size_t i = 0; i < MAX_OPERANDS; i++)
        if (launch.operands[i].space == SPACE_CONSTANT)
            TRY(keep_on_device(lowering, &launch.operands[i]));
    if (!(launch.grid = arena_copy(lowering->arena, &given->grid, sizeof given->grid)))
        return fail_no_memory(lowering->error);
    lowering_launch(lowering, launch);
    return ASSAY_OK;
}

void gpu_launch(struct lowering *lowering, struct gpu_launch launch) {
    if (!lowering_has_failed(lowering))
        lowering->device_status = add_launch(lowering, &launch);
}

static assay_status run_now(struct lowering *lowering, struct launch *launch, struct place *result,
                            struct owner brief) {
    struct device *device = lowering->backend->device;
    struct owner owner = owner_of(lowering, result->is_shared);
    TRY(device_hold(device, result->length, owner.list, owner.arena, lowering->error));
    result->address = (*owner.list)->buffer;
    launch->operands[0] = *result;
    struct device_address addresses[MAX_OPERANDS];
    for (size_t i = 0; i < MAX_OPERANDS; i++) {
        struct place *operand = &launch->operands[i];
        if (operand->space == SPACE_CONSTANT)
            TRY(upload(lowering, operand, brief));
        addresses[i] = (struct device_address){(struct device_buffer *)operand->address, operand->offset};
    }
    TRY(device->launch(device, launch, addresses, lowering->error));
    return device->finish(device, lowering->error); /* a result is remembered only once it is known to be there */
}

/* All that decides what a launch on shared constants writes. The parameters follow it. */
struct recipe {
    const struct device *device;
    const struct device_kernel *kernel;
    const void *addresses[MAX_OPERANDS];
    size_t offsets[MAX_OPERANDS];
};

static assay_status derive_now(struct lowering *lowering, const struct gpu_launch *given, struct place *result,
                               struct owner brief) {
    struct launch launch;
    TRY(prepare(lowering, given, &launch));
    if (!result->is_shared)
        return run_now(lowering, &launch, result, brief);
    size_t length = sizeof(struct recipe) + launch.params_size;
    struct recipe *recipe = arena_array(brief.arena, 1, length);
    if (!recipe)
        return fail_no_memory(lowering->error);
    *recipe = (struct recipe){.device = lowering->backend->device, .kernel = launch.device_kernel};
    for (size_t i = 1; i < MAX_OPERANDS; i++) {
        recipe->addresses[i] = launch.operands[i].address;
        recipe->offsets[i] = launch.operands[i].offset;
    }
    memcpy(recipe + 1, launch.params, launch.params_size);
    if ((result->address = map_get(&lowering->weights->device_buffers, recipe, length)))
        return ASSAY_OK;
    TRY(run_now(lowering, &launch, result, brief));
    return remember(lowering, recipe, length, *result);
}

struct place gpu_derive(struct lowering *lowering, struct gpu_launch launch, size_t bytes) {
    bool is_constant = true, is_shared = true;
    for (size_t i = 1; i < MAX_OPERANDS; i++) {
        enum space space = launch.operands[i].space;
        is_constant &= space == SPACE_NONE || space == SPACE_CONSTANT || space == SPACE_DEVICE;
        is_shared &= space == SPACE_NONE || launch.operands[i].is_shared;
    }
    if (lowering_has_failed(lowering) || bytes == 0)
        return (struct place){.space = SPACE_NONE};
    if (!is_constant) {
        launch.operands[0] = lowering_scratch(lowering, bytes);
        gpu_launch(lowering, launch);
        return launch.operands[0];
    }
    struct arena arena = {.allocator = lowering->arena->allocator};
    struct device_holding *sources = NULL;
    struct place result = place_in(NULL, bytes, is_shared);
    lowering->device_status = derive_now(lowering, &launch, &result, (struct owner){&sources, &arena});
    device_release_all(&sources);
    arena_release(&arena);
    return result;
}
