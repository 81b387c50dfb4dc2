#include "support/check.h"

#include "graph/type.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

assay_error test_error;

void fail_at(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _fail(file, line);
    abort();
}

void check_contains(const char *file, int line, const char *text, const char *part) {
    if (!strstr(text, part))
        fail_at(file, line, "\"%s\" does not contain \"%s\"", text, part);
}

void check_message(const char *file, int line, assay_status status, const char *part) {
    check_status(file, line, test_error.status, status);
    check_contains(file, line, test_error.message, part);
    test_error = (assay_error){0};
}

void check_values(const char *file, int line, const assay_tensor *tensor, const double *expected, size_t count) {
    if (!tensor)
        fail_at(file, line, "there is no tensor");
    if (assay_tensor_count(tensor) != count)
        fail_at(file, line, "the tensor has %zu elements in place of %zu", assay_tensor_count(tensor), count);
    for (size_t i = 0; i < count; i++)
        if (assay_tensor_get(tensor, i) != expected[i])
            fail_at(file, line, "element %zu is %.9g in place of %.9g", i, assay_tensor_get(tensor, i), expected[i]);
}

bool same_bits(const assay_tensor *a, const assay_tensor *b) {
    return a && b && a->dtype == b->dtype && shape_equal(&a->shape, &b->shape) &&
           memcmp(a->data, b->data, assay_tensor_count(a) * assay_dtype_size(a->dtype)) == 0;
}
