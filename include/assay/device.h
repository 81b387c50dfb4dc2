/* The devices on which the back end "opencl" can run. */
#ifndef ASSAY_DEVICE_H
#define ASSAY_DEVICE_H

#include <assay/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Lives as long as the process, as do its strings. */
typedef struct assay_device_info {
    const char *name;
    const char *kind; /* "gpu", "accelerator", "cpu" or "other" */
    const char *platform, *version, *driver;
    uint64_t memory_bytes, largest_buffer_bytes;
    size_t compute_units;
    const char *obstacle; /* why Assay cannot use it, or NULL */
    bool is_default;      /* taken if neither the options nor ASSAY_DEVICE name one */
} assay_device_info;

/* Searches once for the process. ASSAY_UNSUPPORTED, with a message that says what is missing, if there is no device. */
ASSAY_API assay_status assay_device_count(size_t *count, assay_error *error);
/* NULL if there is no device of that number. */
ASSAY_API const assay_device_info *assay_device_describe(size_t number);

#ifdef __cplusplus
}
#endif

#endif
