/* From a model to a file's bytes, which lie in `arena`. */
#ifndef FORMATS_EXPORT_H
#define FORMATS_EXPORT_H

#include "formats/import.h"
#include "formats/tflite/model.h"

/* `graph` is the model's graph after some passes, with the same inputs and outputs. It is NULL to ask for the model as
 * it was imported, which a writer of the same family alone can give. All refuse by name what they cannot express. */
MUST_USE assay_status onnx_export(const struct imported_model *model, const struct graph *graph, struct arena *arena,
                                  struct bytes *file, assay_error *error);
MUST_USE assay_status tflite_export(const struct imported_model *model, const struct graph *graph,
                                    enum tflite_dialect dialect, struct arena *arena, struct bytes *file,
                                    assay_error *error);

#endif
