/* A processor with memory of its own, as its driver presents it. A device that has been opened lives as long as the
 * process, and any thread may use it. It does its work in the order in which that was given. */
#ifndef PLAN_DEVICE_H
#define PLAN_DEVICE_H

#include "plan/step.h"

/* The driver's own. */
struct device_buffer;

struct device_address {
    struct device_buffer *buffer; /* NULL for an operand that is absent */
    size_t offset;                /* in bytes */
};

/* What every device allows. */
enum { LEAST_GROUP_SIZE = 64, LEAST_LOCAL_BYTES = 16 * 1024 };

struct device_limits {
    size_t group_size;    /* the most items in a group */
    size_t local_bytes;   /* of the memory that a group shares */
    size_t units;         /* how many groups it takes to keep the device busy, at least */
    size_t vector_floats; /* how many floats its own vectors hold */
    bool is_cpu;          /* a group is then a loop on one core, and local memory the cache */
    bool keeps_denormals;
    bool divides_exactly; /* a quotient and a square root are rounded correctly */
};

struct device {
    const char *name;
    struct device_limits limits;

    /* Running out of the device's memory is ASSAY_NO_RESOURCES, from whichever call the driver reports it in. */
    assay_status (*allocate)(struct device *device, size_t bytes, struct device_buffer **buffer, assay_error *error);
    /* Work that has been given may still use the buffer. */
    void (*release)(struct device *device, struct device_buffer *buffer);
    /* These two return once they are done with the host's memory. No transfer is of zero bytes. */
    assay_status (*write)(struct device *device, struct device_address to, const void *from, size_t bytes,
                          assay_error *error);
    assay_status (*read)(struct device *device, void *to, struct device_address from, size_t bytes, assay_error *error);
    /* The two do not overlap. */
    assay_status (*copy)(struct device *device, struct device_address to, struct device_address from, size_t bytes,
                         assay_error *error);

    /* The kernel `entry` of a text in the kernels' dialect, which the driver defines. A text is built once. */
    assay_status (*find_kernel)(struct device *device, const char *text, const char *entry,
                                const struct device_kernel **kernel, assay_error *error);
    /* A kernel that takes many registers may allow fewer items in a group than the device does. */
    size_t (*largest_group)(struct device *device, const struct device_kernel *kernel);
    /* Does not wait for it. */
    assay_status (*launch)(struct device *device, const struct launch *launch,
                           const struct device_address operands[MAX_OPERANDS], assay_error *error);
    assay_status (*finish)(struct device *device, assay_error *error);
};

/* Buffers that are released together. All zeros is an empty list. */
struct device_holding {
    struct device *device;
    struct device_buffer *buffer;
    struct device_holding *next;
};

/* Allocates a buffer and adds it to the list, whose entries lie in `arena`. */
MUST_USE assay_status device_hold(struct device *device, size_t bytes, struct device_holding **list,
                                  struct arena *arena, assay_error *error);
void device_release_all(struct device_holding **list);

#endif
