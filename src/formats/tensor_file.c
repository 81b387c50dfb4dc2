/* Telling the kinds of tensor file apart, and reading those that have no signature. */
#include "base/path.h"
#include "formats/bools.h"
#include "formats/foreign.h"
#include "formats/idx.h"
#include "formats/inflate.h"
#include "formats/numpy/numpy.h"
#include "formats/onnx/tensor.h"

static assay_status copy_to_tensor(assay_dtype dtype, const assay_shape *shape, const void *data, assay_tensor **tensor,
                                   assay_error *error) {
    TRY(assay_tensor_create(dtype, shape, tensor, error));
    size_t bytes = shape_count(shape) * assay_dtype_size(dtype);
    if (bytes > 0)
        memcpy((*tensor)->data, data, bytes);
    return ASSAY_OK;
}

static assay_status read_proto(struct bytes file, assay_tensor **tensor, assay_error *error) {
    struct arena arena = {.allocator = &system_allocator};
    struct tensor read;
    assay_status status = onnx_read_tensor(file, &arena, &read, error);
    if (status == ASSAY_OK)
        status = copy_to_tensor(read.type.dtype, &read.type.shape, read.data, tensor, error);
    arena_release(&arena);
    return status;
}

/* The shape in which `length` raw bytes fill the options' type. */
static assay_status settle_raw_shape(size_t length, const assay_read_options *options, assay_shape *shape,
                                     assay_error *error) {
    size_t size = assay_dtype_size(options->dtype);
    if (size == 0 || !options->shape || options->shape->rank < 0)
        return FAIL(error, ASSAY_BAD_FILE,
                    "this is no .npy, .npz, IDX or .pb file, and raw bytes need a type and a shape");
    *shape = *options->shape;
    int open_axis = -1;
    for (int axis = 0; axis < shape->rank && axis < ASSAY_MAX_RANK; axis++) {
        if (shape->dims[axis] != ASSAY_OPEN)
            continue;
        if (open_axis >= 0)
            return FAIL(error, ASSAY_BAD_INPUT, "raw bytes cannot settle more than one open dimension of %s",
                        shape_text(options->shape).text);
        open_axis = axis;
        shape->dims[axis] = 1;
    }
    TRY(shape_check(shape, ASSAY_BAD_ARGUMENT, error));
    size_t unit = shape_count(shape) * size;
    if (open_axis < 0 || unit == 0 ? length != unit : length % unit != 0)
        return FAIL(error, ASSAY_BAD_INPUT, "read as raw bytes, the file has %zu, but %s %s takes %s%zu", length,
                    assay_dtype_name(options->dtype), shape_text(options->shape).text,
                    open_axis < 0 ? "" : "a multiple of ", unit);
    if (open_axis >= 0 && unit > 0)
        shape->dims[open_axis] = (int64_t)(length / unit);
    return ASSAY_OK;
}

/* Neither raw bytes nor a TensorProto has a signature, and IDX hardly. The exact length of a known shape decides for
 * the first; raw numbers are most unlikely to parse as the others. */
static assay_status read_unmarked(struct bytes file, const assay_read_options *options, assay_tensor **tensor,
                                  assay_error *error) {
    assay_shape shape;
    assay_status as_raw = settle_raw_shape(file.length, options, &shape, error);
    bool certainly_raw = as_raw == ASSAY_OK && shape_is_known(options->shape);
    if (starts_like_idx(file)) {
        assay_status as_idx = idx_read(file, tensor, error);
        if (as_idx != ASSAY_BAD_FILE || !certainly_raw)
            return as_idx;
    }
    assay_status as_proto = certainly_raw ? ASSAY_BAD_FILE : read_proto(file, tensor, NULL);
    if (as_proto == ASSAY_OK)
        return ASSAY_OK;
    if (as_proto == ASSAY_NO_RESOURCES)
        return fail_no_memory(error);
    TRY(as_raw);
    return copy_to_tensor(options->dtype, &shape, file.data, tensor, error);
}

static assay_status read_tensor(struct bytes file, const char *path, const assay_read_options *options,
                                assay_tensor **tensor, assay_error *error) {
    static const char *const signed_formats[] = {".npy", ".npz", ".png", ".jpg", ".jpeg", ".ppm", ".pgm"};
    static const char *const never_raw[] = {".csv", ".tsv", ".txt", ".json", ".bmp", ".tif", ".tiff", ".wav"};
    if (is_npz(file))
        return npz_read(file, options->name, options->dtype, tensor, error);
    if (options->name)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "this is no .npz archive, so it has no array \"%s\"", options->name);
    if (is_npy(file))
        return npy_read(file, options->dtype, tensor, error);
    if (is_gzip(file))
        return idx_read_gzipped(file, tensor, error);
    TRY(refuse_foreign(file, "a tensor", error));
    for (size_t i = 0; i < COUNT_OF(signed_formats); i++)
        if (has_extension(path, signed_formats[i]))
            return FAIL(error, ASSAY_BAD_FILE, "the file is truncated or misnamed: it does not start as %s files do",
                        signed_formats[i]);
    for (size_t i = 0; i < COUNT_OF(never_raw); i++)
        if (has_extension(path, never_raw[i]))
            return FAIL(error, ASSAY_BAD_FILE,
                        "%s files are not read: save numbers as .npy and pictures as PNG, or name raw bytes .bin",
                        never_raw[i]);
    return has_extension(path, ".pb") ? read_proto(file, tensor, error) : read_unmarked(file, options, tensor, error);
}

assay_status assay_tensor_read(const char *path, const assay_read_options *options, assay_tensor **tensor,
                               assay_error *error) {
    *tensor = NULL;
    assay_read_options ours;
    TRY(options_copy(&ours, sizeof ours, options, error));
    struct bytes file;
    assay_status status = file_map(path, &file, error);
    if (status == ASSAY_OK)
        status = read_tensor(file, path, &ours, tensor, error);
    file_unmap(&file);
    if (status != ASSAY_OK)
        error_prefix(error, "%s", path);
    else if (*tensor && (*tensor)->dtype == ASSAY_BOOL)
        copy_bools((*tensor)->data, (*tensor)->data, shape_count(&(*tensor)->shape));
    return status;
}

static assay_status write_proto(const char *path, const assay_tensor *tensor, assay_error *error) {
    struct arena arena = {.allocator = &system_allocator};
    struct protobuf_message message = {.arena = &arena};
    onnx_put_tensor(&message, &(struct type){.dtype = tensor->dtype, .shape = tensor->shape}, tensor->data);
    struct bytes file;
    assay_status status = protobuf_finish(&message, &file, error);
    if (status == ASSAY_OK)
        status = file_write(path, &file, 1, error);
    arena_release(&arena);
    return status;
}

assay_status assay_tensor_write(const char *path, const assay_tensor *tensor, assay_error *error) {
    if (assay_dtype_size(tensor->dtype) == 0)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "%d is not an element type", (int)tensor->dtype);
    TRY(shape_check(&tensor->shape, ASSAY_BAD_ARGUMENT, error));
    if (tensor->dtype == ASSAY_LIST)
        return FAIL(error, ASSAY_UNSUPPORTED, "%s: a list is no tensor; write its items", path);
    assay_status status =
        has_extension(path, ".pb") ? write_proto(path, tensor, error) : npy_write(path, tensor, error);
    if (status != ASSAY_OK)
        error_prefix(error, "%s", path);
    return status;
}
