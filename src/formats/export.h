/* From a model to a file's bytes, which lie in `arena`. */
#ifndef FORMATS_EXPORT_H
#define FORMATS_EXPORT_H

#include "formats/import.h"
#include "formats/tflite/model.h"

/* A model of the same family as it was imported, but for `weights`: constants of its graph that have new values. ONNX
 * leaves the file without data if one of them has no place of its own there, as in a function that is called twice. */
MUST_USE assay_status onnx_copy(const struct imported_model *model, const struct value_list *weights,
                                struct arena *arena, struct bytes *file, assay_error *error);
MUST_USE assay_status tflite_copy(const struct imported_model *model, const struct value_list *weights,
                                  enum tflite_dialect dialect, struct arena *arena, struct bytes *file,
                                  assay_error *error);

/* `graph` is the model's graph after some passes, with the same inputs and outputs. All refuse by name what they cannot
 * express. */
MUST_USE assay_status onnx_export(const struct imported_model *model, const struct graph *graph, struct arena *arena,
                                  struct bytes *file, assay_error *error);
MUST_USE assay_status tflite_export(const struct imported_model *model, const struct graph *graph,
                                    enum tflite_dialect dialect, struct arena *arena, struct bytes *file,
                                    assay_error *error);

#endif
