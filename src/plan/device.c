#include "plan/device.h"

assay_status device_hold(struct device *device, size_t bytes, struct device_holding **list, struct arena *arena,
                         assay_error *error) {
    struct device_holding *holding = ARENA_NEW(arena, struct device_holding);
    if (!holding)
        return fail_no_memory(error);
    *holding = (struct device_holding){.device = device, .next = *list};
    TRY(device->allocate(device, bytes, &holding->buffer, error));
    *list = holding;
    return ASSAY_OK;
}

void device_release_all(struct device_holding **list) {
    for (; *list; *list = (*list)->next)
        (*list)->device->release((*list)->device, (*list)->buffer);
}
