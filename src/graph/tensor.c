/* Tensors that the user owns. */
#include "base/arithmetic.h"
#include "base/memory.h"
#include "graph/type.h"

#include <math.h>
#include <string.h>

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

    /* The data follows the struct in the same block. */
    size_t header = round_up(sizeof **tensor, CACHE_LINE), bytes = shape_count(shape) * assay_dtype_size(dtype);
    void *block = memory_allocate(&system_allocator, header + bytes);
    if (!block)
        return FAIL(error, ASSAY_NO_RESOURCES, "out of memory for a %s tensor of shape %s", assay_dtype_name(dtype),
                    shape_text(shape).text);
    *tensor = block;
    **tensor = (assay_tensor){.dtype = dtype, .shape = *shape, .data = memset((char *)block + header, 0, bytes)};
    return ASSAY_OK;
}

void assay_tensor_free(assay_tensor *tensor) {
    memory_release(&system_allocator, tensor);
}
