#include "graph/tensor.h"

#include "base/arithmetic.h"
#include "base/memory.h"
#include "graph/type.h"

#include <math.h>
#include <string.h>

struct owned_tensor {
    assay_tensor tensor;
    void *adopted; /* NULL where the data follows the struct in the same block */
    assay_allocator allocator;
};

size_t assay_tensor_count(const assay_tensor *tensor) {
    return shape_is_known(&tensor->shape) ? shape_count(&tensor->shape) : 0;
}

double assay_tensor_get(const assay_tensor *tensor, size_t index) {
    size_t size = assay_dtype_size(tensor->dtype);
    if (size == 0)
        return NAN;
    union cell cell;
    cells_load(tensor->dtype, (const char *)tensor->data + index * size, 1, &cell);
    return cell_to_real(tensor->dtype, cell);
}

assay_status assay_tensor_create(assay_dtype dtype, const assay_shape *shape, assay_tensor **tensor,
                                 assay_error *error) {
    *tensor = NULL;
    if (assay_dtype_size(dtype) == 0)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "%d is not an element type", (int)dtype);
    TRY(shape_check(shape, ASSAY_BAD_ARGUMENT, error));

    size_t header = round_up(sizeof(struct owned_tensor), CACHE_LINE);
    size_t bytes = shape_count(shape) * assay_dtype_size(dtype);
    struct owned_tensor *block = memory_allocate(&system_allocator, header + bytes);
    if (!block)
        return FAIL(error, ASSAY_NO_RESOURCES, "out of memory for a %s tensor of shape %s", assay_dtype_name(dtype),
                    shape_text(shape).text);
    *block = (struct owned_tensor){.tensor = {dtype, *shape, memset((char *)block + header, 0, bytes)}};
    *tensor = &block->tensor;
    return ASSAY_OK;
}

assay_tensor *tensor_adopt(const assay_tensor *view, const assay_allocator *allocator) {
    struct owned_tensor *owned = memory_allocate(&system_allocator, sizeof *owned);
    if (!owned)
        return NULL;
    *owned = (struct owned_tensor){*view, view->data, *allocator};
    return &owned->tensor;
}

void assay_tensor_free(assay_tensor *tensor) {
    const struct owned_tensor *owned = (struct owned_tensor *)tensor;
    if (owned)
        memory_release(&owned->allocator, owned->adopted);
    memory_release(&system_allocator, tensor);
}
