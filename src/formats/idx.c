#include "formats/idx.h"

#include "base/memory.h"
#include "formats/byte_order.h"
#include "formats/inflate.h"
#include "formats/limits.h"
#include "graph/tensor.h"
#include "graph/type.h"

#include <string.h>

enum { SIGNATURE = 4, DIMENSION = 4, LONGEST_HEADER = SIGNATURE + DIMENSION * ASSAY_MAX_RANK };

static const assay_dtype DTYPES[] = {[0x08] = ASSAY_UINT8, [0x09] = ASSAY_INT8,    [0x0b] = ASSAY_INT16,
                                     [0x0c] = ASSAY_INT32, [0x0d] = ASSAY_FLOAT32, [0x0e] = ASSAY_FLOAT64};

struct header {
    assay_tensor view; /* without data */
    size_t length, data_length;
};

bool starts_like_idx(struct bytes file) {
    const uint8_t *start = file.data;
    return file.length >= SIGNATURE && start[0] == 0 && start[1] == 0 && start[2] < COUNT_OF(DTYPES) &&
           DTYPES[start[2]] != ASSAY_NO_DTYPE && start[3] >= 1 && start[3] <= ASSAY_MAX_RANK;
}

static assay_status read_header(struct bytes file, struct header *header, assay_error *error) {
    *header = (struct header){.view = {.dtype = DTYPES[file.data[2]], .shape.rank = file.data[3]},
                              .length = SIGNATURE + DIMENSION * (size_t)file.data[3]};
    if (file.length < header->length)
        return FAIL(error, ASSAY_BAD_FILE, "the file is truncated within its IDX header");
    assay_shape *shape = &header->view.shape;
    for (int axis = 0; axis < shape->rank; axis++)
        shape->dims[axis] = (int64_t)load_big_endian(file.data + SIGNATURE + DIMENSION * (size_t)axis, DIMENSION);
    TRY(shape_check(shape, ASSAY_BAD_FILE, error));
    header->data_length = shape_count(shape) * assay_dtype_size(header->view.dtype);
    return ASSAY_OK;
}

static assay_status fail_length(const struct header *header, bool is_short, assay_error *error) {
    return FAIL(error, ASSAY_BAD_FILE, "the file is %s: its IDX header promises %s %s, which takes %zu bytes",
                is_short ? "truncated" : "too long", assay_dtype_name(header->view.dtype),
                shape_text(&header->view.shape).text, header->data_length);
}

/* `to` may lie at or before `from` in the same memory. */
static void take_elements(const struct header *header, const uint8_t *from, uint8_t *to) {
    size_t size = assay_dtype_size(header->view.dtype);
    if (size == 1 && header->data_length > 0)
        memmove(to, from, header->data_length);
    for (size_t at = 0; size > 1 && at < header->data_length; at += size)
        store_little_endian(to + at, load_big_endian(from + at, size), size);
}

assay_status idx_read(struct bytes file, assay_tensor **tensor, assay_error *error) {
    struct header header;
    TRY(read_header(file, &header, error));
    if (file.length - header.length != header.data_length)
        return fail_length(&header, file.length - header.length < header.data_length, error);
    TRY(assay_tensor_create(header.view.dtype, &header.view.shape, tensor, error));
    take_elements(&header, file.data + header.length, (*tensor)->data);
    return ASSAY_OK;
}

static assay_status check_intact(struct inflated inflated, assay_error *error) {
    if (inflated.outcome == INFLATED_TRUNCATED || inflated.outcome == INFLATED_DAMAGED)
        return FAIL(error, ASSAY_BAD_FILE, "the gzip file is %s",
                    inflated.outcome == INFLATED_TRUNCATED ? "truncated" : "damaged");
    return ASSAY_OK;
}

static assay_status unpack_header(struct bytes file, struct header *header, assay_error *error) {
    uint8_t start[LONGEST_HEADER];
    struct inflated inflated;
    TRY(inflate_bytes(file, GZIP, start, sizeof start, &inflated, error));
    TRY(check_intact(inflated, error));
    if (!starts_like_idx((struct bytes){start, inflated.length}))
        return FAIL(error, ASSAY_BAD_FILE, "this is a gzip file that holds no IDX array: unpack it first");
    TRY(read_header((struct bytes){start, inflated.length}, header, error));
    return header->data_length / BEST_DEFLATE_RATIO > file.length ? fail_length(header, true, error)
                                                                  : check_unpacked_size(header->data_length, error);
}

static assay_status unpack_elements(struct bytes file, const struct header *header, assay_error *error) {
    uint8_t *contents = header->view.data;
    size_t length = header->length + header->data_length;
    struct inflated inflated;
    TRY(inflate_bytes(file, GZIP, contents, length, &inflated, error));
    TRY(check_intact(inflated, error));
    if (inflated.outcome == INFLATED_HAS_MORE || inflated.length < length)
        return fail_length(header, inflated.length < length, error);
    take_elements(header, contents + header->length, contents);
    return ASSAY_OK;
}

assay_status idx_read_gzipped(struct bytes file, assay_tensor **tensor, assay_error *error) {
    struct header header;
    TRY(unpack_header(file, &header, error));
    header.view.data = memory_allocate(&system_allocator, header.length + header.data_length);
    assay_status status = header.view.data ? unpack_elements(file, &header, error) : fail_no_memory(error);
    if (status == ASSAY_OK) {
        *tensor = tensor_adopt(&header.view, &system_allocator);
        status = *tensor ? ASSAY_OK : fail_no_memory(error);
    }
    if (status != ASSAY_OK)
        memory_release(&system_allocator, header.view.data);
    return status;
}
