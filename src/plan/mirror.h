/* Host memory that has a copy on a device. An executor that knows of it reads and writes the copy where it lies, so
 * what passes from one run to the next does not cross to the host. Without a device it is plain memory. */
#ifndef PLAN_MIRROR_H
#define PLAN_MIRROR_H

#include "plan/device.h"

struct mirror {
    void *host;
    size_t bytes;
    struct device *device;
    struct device_buffer *buffer; /* NULL without a device, or without bytes */
    bool host_is_stale, device_is_stale;
    struct mirror *next;
};

/* Adds a mirror, whose content is the host's. `device` may be NULL. */
MUST_USE assay_status mirror_create(struct device *device, void *host, size_t bytes, struct arena *arena,
                                    struct mirror **list, assay_error *error);
void mirrors_release(struct mirror *list);
/* The one that holds this byte, or NULL. */
struct mirror *mirror_holding(struct mirror *list, const void *host);

/* One of these comes before the host reads any of the memory, or writes to it. */
MUST_USE assay_status mirror_host_reads(struct mirror *mirror, assay_error *error);
MUST_USE assay_status mirror_host_writes(struct mirror *mirror, assay_error *error);
/* Likewise for the device. */
MUST_USE assay_status mirror_device_reads(struct mirror *mirror, assay_error *error);
MUST_USE assay_status mirror_device_writes(struct mirror *mirror, assay_error *error);

static inline struct device_address mirror_address(const struct mirror *mirror, const void *host) {
    return (struct device_address){mirror->buffer, (size_t)((const char *)host - (const char *)mirror->host)};
}

/* Fills all of `to` from the bytes of `from` that start at `offset`, on the device if there is one. */
MUST_USE assay_status mirror_assign(struct mirror *to, struct mirror *from, size_t offset, assay_error *error);

#endif
