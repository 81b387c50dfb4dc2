/* An .npy file is a signature, a version, a Python dictionary that describes the array, and the elements. */
#include "formats/numpy/numpy.h"

#include "base/arithmetic.h"
#include "formats/byte_order.h"
#include "formats/foreign.h"
#include "graph/type.h"

#include <inttypes.h>
#include <stdio.h>

static const char MAGIC[] = "\x93NUMPY";
enum { MAGIC_LENGTH = sizeof MAGIC - 1, LENGTH_OFFSET = MAGIC_LENGTH + 2, HEADER_ALIGNMENT = 64 };
static const char NATIVE_ORDER = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? '>' : '<';

/* NumPy has no bfloat16 of its own: it saves the one from ml_dtypes as two opaque bytes. */
static const char *const TYPE_CODES[] = {
    [ASSAY_FLOAT16] = "f2",  [ASSAY_FLOAT32] = "f4", [ASSAY_FLOAT64] = "f8", [ASSAY_INT8] = "i1",
    [ASSAY_INT16] = "i2",    [ASSAY_INT32] = "i4",   [ASSAY_INT64] = "i8",   [ASSAY_UINT8] = "u1",
    [ASSAY_UINT16] = "u2",   [ASSAY_UINT32] = "u4",  [ASSAY_UINT64] = "u8",  [ASSAY_BOOL] = "b1",
    [ASSAY_BFLOAT16] = "V2",
};

struct array_header {
    assay_dtype dtype, opaque_dtype;
    assay_shape shape;
    bool swapped, fortran_order;
};

struct scanner {
    const char *next, *end;
};

static bool take(struct scanner *scanner, const char *token) {
    while (scanner->next < scanner->end && (*scanner->next == ' ' || *scanner->next == '\n'))
        scanner->next++;
    size_t length = strlen(token);
    if ((size_t)(scanner->end - scanner->next) < length || memcmp(scanner->next, token, length) != 0)
        return false;
    scanner->next += length;
    return true;
}

static bool take_string(struct scanner *scanner, char *text, size_t capacity) {
    if (!take(scanner, "'") && !take(scanner, "\""))
        return false;
    const char *close = memchr(scanner->next, scanner->next[-1], (size_t)(scanner->end - scanner->next));
    if (!close || (size_t)(close - scanner->next) >= capacity)
        return false;
    memcpy(text, scanner->next, (size_t)(close - scanner->next));
    text[close - scanner->next] = '\0';
    scanner->next = close + 1;
    return true;
}

static bool take_dimension(struct scanner *scanner, int64_t *dim) {
    const char *start = scanner->next;
    for (*dim = 0; scanner->next < scanner->end && *scanner->next >= '0' && *scanner->next <= '9'; scanner->next++) {
        if (*dim > MAX_ELEMENTS)
            return false;
        *dim = *dim * 10 + (*scanner->next - '0');
    }
    bool found = scanner->next > start;
    take(scanner, "L"); /* Python 2 wrote long integers so */
    return found;
}

static assay_status fail_header(assay_error *error) {
    return FAIL(error, ASSAY_BAD_FILE, "the .npy header is damaged");
}

static assay_status parse_shape(struct scanner *scanner, assay_shape *shape, assay_error *error) {
    if (!take(scanner, "("))
        return fail_header(error);
    for (shape->rank = 0; !take(scanner, ")"); take(scanner, ",")) {
        if (shape->rank == ASSAY_MAX_RANK)
            return FAIL(error, ASSAY_UNSUPPORTED, "the array has more than %d axes", ASSAY_MAX_RANK);
        if (!take_dimension(scanner, &shape->dims[shape->rank++]))
            return fail_header(error);
    }
    return shape_check(shape, ASSAY_BAD_FILE, error);
}

static assay_status parse_type(struct scanner *scanner, struct array_header *header, assay_error *error) {
    char descriptor[32];
    if (take(scanner, "["))
        return FAIL(error, ASSAY_UNSUPPORTED, "the array holds records, not numbers");
    if (!take_string(scanner, descriptor, sizeof descriptor) || !descriptor[0])
        return fail_header(error);
    const char *code = descriptor + (strchr("<>|=", descriptor[0]) != NULL);
    header->swapped = strchr("<>", descriptor[0]) && descriptor[0] != NATIVE_ORDER;
    for (size_t dtype = 0; dtype < COUNT_OF(TYPE_CODES); dtype++) {
        if (TYPE_CODES[dtype] && strcmp(code, TYPE_CODES[dtype]) == 0) {
            header->dtype = (assay_dtype)dtype;
            return ASSAY_OK;
        }
    }
    if (strcmp(code, "V1") == 0 || strcmp(code, "f1") == 0) {
        header->dtype = header->opaque_dtype;
        if (dtype_is_narrow(header->dtype))
            return ASSAY_OK;
        return FAIL(error, ASSAY_UNSUPPORTED,
                    "the array holds opaque bytes, but no type of 8 bits or fewer that NumPy lacks is expected");
    }
    if (code[0] == 'O')
        return FAIL(error, ASSAY_UNSUPPORTED, "the array holds pickled Python objects, not numbers");
    return FAIL(error, ASSAY_UNSUPPORTED, "the array's type '%s' is not a real number, an integer or a bool",
                descriptor);
}

static assay_status parse_header(struct scanner scanner, struct array_header *header, assay_error *error) {
    if (!take(&scanner, "{"))
        return fail_header(error);
    for (; !take(&scanner, "}"); take(&scanner, ",")) {
        char key[16];
        if (!take_string(&scanner, key, sizeof key) || !take(&scanner, ":"))
            return fail_header(error);
        if (strcmp(key, "descr") == 0)
            TRY(parse_type(&scanner, header, error));
        else if (strcmp(key, "shape") == 0)
            TRY(parse_shape(&scanner, &header->shape, error));
        else if (strcmp(key, "fortran_order") == 0 && take(&scanner, "True"))
            header->fortran_order = true;
        else if (strcmp(key, "fortran_order") != 0 || !take(&scanner, "False"))
            return fail_header(error);
    }
    return header->dtype == ASSAY_NO_DTYPE || header->shape.rank < 0 ? fail_header(error) : ASSAY_OK;
}

static void copy_from_fortran_order(const uint8_t *elements, assay_tensor *tensor) {
    const assay_shape *shape = &tensor->shape;
    int64_t strides[ASSAY_MAX_RANK], index[ASSAY_MAX_RANK] = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        strides[axis] = (int64_t)shape_span(shape, 0, axis);
    size_t size = assay_dtype_size(tensor->dtype), count = shape_count(shape);
    for (size_t i = 0; i < count; i++, shape_next_index(shape, index))
        memcpy((uint8_t *)tensor->data + i * size, elements + index_offset(shape->rank, index, strides) * size, size);
}

static void swap_bytes(assay_tensor *tensor) {
    size_t size = assay_dtype_size(tensor->dtype), count = shape_count(&tensor->shape);
    for (uint8_t *element = tensor->data; count > 0; count--, element += size) {
        for (size_t i = 0; i < size / 2; i++) {
            uint8_t low = element[i];
            element[i] = element[size - 1 - i];
            element[size - 1 - i] = low;
        }
    }
}

bool is_npy(struct bytes file) {
    return bytes_start_with(file, MAGIC, MAGIC_LENGTH);
}

assay_status npy_read(struct bytes file, assay_dtype opaque_dtype, assay_tensor **tensor, assay_error *error) {
    unsigned version = file.length > MAGIC_LENGTH ? file.data[MAGIC_LENGTH] : 1;
    if (version < 1 || version > 3)
        return FAIL(error, ASSAY_UNSUPPORTED, "version %u of the .npy format is unknown", version);
    size_t width = version == 1 ? 2 : 4, start = LENGTH_OFFSET + width;
    size_t end = file.length < start ? start : start + load_little_endian(file.data + LENGTH_OFFSET, width);
    if (end > file.length)
        return FAIL(error, ASSAY_BAD_FILE, "the file is truncated: it ends within the .npy header");

    struct array_header header = {.opaque_dtype = opaque_dtype, .shape = OPEN_SHAPE};
    TRY(parse_header((struct scanner){(const char *)file.data + start, (const char *)file.data + end}, &header, error));
    size_t needed = shape_count(&header.shape) * assay_dtype_size(header.dtype), present = file.length - end;
    if (present != needed)
        return FAIL(error, ASSAY_BAD_FILE, "the file is %s: %s %s takes %zu bytes, but %zu follow the header",
                    present < needed ? "truncated" : "too long", assay_dtype_name(header.dtype),
                    shape_text(&header.shape).text, needed, present);

    TRY(assay_tensor_create(header.dtype, &header.shape, tensor, error));
    if (header.fortran_order)
        copy_from_fortran_order(file.data + end, *tensor);
    else
        memcpy((*tensor)->data, file.data + end, needed);
    if (header.swapped)
        swap_bytes(*tensor);
    return ASSAY_OK;
}

assay_status npy_write(const char *path, const assay_tensor *tensor, assay_error *error) {
    if (dtype_is_narrow(tensor->dtype))
        return FAIL(error, ASSAY_UNSUPPORTED, "an .npy file cannot name the type %s, but a .pb file can",
                    assay_dtype_name(tensor->dtype));
    enum { START = LENGTH_OFFSET + 2 };
    char header[512] = {[MAGIC_LENGTH] = 1}; /* version 1.0; the longest shape fills under half of this */
    memcpy(header, MAGIC, MAGIC_LENGTH);
    size_t size = assay_dtype_size(tensor->dtype), used = START;
    used +=
        (size_t)snprintf(header + used, sizeof header - used, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                         size == 1 ? '|' : NATIVE_ORDER, TYPE_CODES[tensor->dtype]);
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        used += (size_t)snprintf(header + used, sizeof header - used, "%" PRId64 ", ", tensor->shape.dims[axis]);
    used += (size_t)snprintf(header + used, sizeof header - used, ")}");

    size_t length = round_up(used + 1, HEADER_ALIGNMENT);
    memset(header + used, ' ', length - used);
    header[length - 1] = '\n';
    header[LENGTH_OFFSET] = (char)((length - START) & 0xff);
    header[LENGTH_OFFSET + 1] = (char)((length - START) >> 8);
    struct bytes pieces[] = {{(const uint8_t *)header, length}, {tensor->data, shape_count(&tensor->shape) * size}};
    return file_write(path, pieces, COUNT_OF(pieces), error);
}
