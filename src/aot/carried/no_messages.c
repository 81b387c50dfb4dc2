/* A compiled model fails with a status alone. */
#include "graph/graph.h"

void error_set(assay_error *error, assay_status status, const char *format, ...) {
    (void)error, (void)status, (void)format;
}

void error_prefix(assay_error *error, const char *format, ...) {
    (void)error, (void)format;
}

void error_append(assay_error *error, const char *format, ...) {
    (void)error, (void)format;
}

struct shape_text shape_text(const assay_shape *shape) {
    (void)shape;
    return (struct shape_text){""};
}
