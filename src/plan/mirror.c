#include "plan/mirror.h"

#include <string.h>

assay_status mirror_create(struct device *device, void *host, size_t bytes, struct arena *arena, struct mirror **list,
                           assay_error *error) {
    struct mirror *mirror = ARENA_NEW(arena, struct mirror);
    if (!mirror)
        return fail_no_memory(error);
    *mirror = (struct mirror){.host = host, .bytes = bytes, .device = device, .next = *list};
    if (device && bytes)
        TRY(device->allocate(device, bytes, &mirror->buffer, error));
    mirror->device_is_stale = mirror->buffer != NULL;
    *list = mirror;
    return ASSAY_OK;
}

void mirrors_release(struct mirror *list) {
    for (struct mirror *mirror = list; mirror; mirror = mirror->next)
        if (mirror->buffer)
            mirror->device->release(mirror->device, mirror->buffer);
}

struct mirror *mirror_holding(struct mirror *list, const void *host) {
    while (list && (uintptr_t)host - (uintptr_t)list->host >= list->bytes)
        list = list->next;
    return list;
}

assay_status mirror_host_reads(struct mirror *mirror, assay_error *error) {
    if (mirror->host_is_stale)
        TRY(mirror->device->read(mirror->device, mirror->host, mirror_address(mirror, mirror->host), mirror->bytes,
                                 error));
    mirror->host_is_stale = false;
    return ASSAY_OK;
}

assay_status mirror_host_writes(struct mirror *mirror, assay_error *error) {
    TRY(mirror_host_reads(mirror, error));
    mirror->device_is_stale = mirror->buffer != NULL;
    return ASSAY_OK;
}

assay_status mirror_device_reads(struct mirror *mirror, assay_error *error) {
    if (mirror->device_is_stale)
        TRY(mirror->device->write(mirror->device, mirror_address(mirror, mirror->host), mirror->host, mirror->bytes,
                                  error));
    mirror->device_is_stale = false;
    return ASSAY_OK;
}

assay_status mirror_device_writes(struct mirror *mirror, assay_error *error) {
    TRY(mirror_device_reads(mirror, error));
    mirror->host_is_stale = true;
    return ASSAY_OK;
}

assay_status mirror_assign(struct mirror *to, struct mirror *from, size_t offset, assay_error *error) {
    const char *source = (const char *)from->host + offset;
    if (!to->buffer) {
        memcpy(to->host, source, to->bytes);
        return ASSAY_OK;
    }
    TRY(mirror_device_reads(from, error));
    TRY(to->device->copy(to->device, mirror_address(to, to->host), mirror_address(from, source), to->bytes, error));
    to->device_is_stale = false;
    to->host_is_stale = true;
    return ASSAY_OK;
}
