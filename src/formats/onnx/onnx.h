/* The ONNX importer's entry points. */
#ifndef FORMATS_ONNX_ONNX_H
#define FORMATS_ONNX_ONNX_H

#include "formats/import.h"

/* Whether the bytes are an ONNX model, or the start of one. */
bool onnx_recognise(struct bytes file);

/* As import_model, but `error` may not be NULL, and may be written to even on success. */
MUST_USE assay_status onnx_import(struct bytes file, const char *path, struct imported_model *model,
                                  assay_error *error);

/* In older files each initializer must be an input too. */
bool onnx_takes_new_initializers(struct bytes file);

#endif
