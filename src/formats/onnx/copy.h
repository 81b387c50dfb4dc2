/* Gives an ONNX file back field by field, with its external data moved into it. */
#ifndef FORMATS_ONNX_COPY_H
#define FORMATS_ONNX_COPY_H

#include "formats/import.h"

MUST_USE assay_status onnx_copy(const struct imported_model *model, struct arena *arena, struct bytes *file,
                                assay_error *error);

#endif
