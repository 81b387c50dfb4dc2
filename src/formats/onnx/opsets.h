/* The version that a model or a function imports of each domain of operators. */
#ifndef FORMATS_ONNX_OPSETS_H
#define FORMATS_ONNX_OPSETS_H

#include "base/file.h"
#include "base/map.h"

bool onnx_is_default_domain(const char *domain);

/* Adds one import to the map. */
MUST_USE assay_status onnx_read_opset(struct bytes message, struct arena *arena, struct map *opsets,
                                      assay_error *error);
/* A domain that is not imported has version 1, as in the files from before there were opsets; but among other imports,
 * the default one has 0, which no operator accepts. */
int64_t onnx_opset_of(const struct map *opsets, const char *domain);

#endif
