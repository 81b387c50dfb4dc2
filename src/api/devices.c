#include "backends/gpu/opencl/survey.h"

assay_status assay_device_count(size_t *count, assay_error *error) {
    if (!count)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "count is NULL");
    *count = 0;
    const struct opencl_candidates *candidates;
    TRY(opencl_survey(&candidates, error));
    *count = candidates->count;
    return ASSAY_OK;
}

const assay_device_info *assay_device_describe(size_t number) {
    const struct opencl_candidates *candidates;
    if (opencl_survey(&candidates, NULL) != ASSAY_OK || number >= candidates->count)
        return NULL;
    return &candidates->items[number].info;
}
