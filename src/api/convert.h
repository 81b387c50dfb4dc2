/* The graph that a writer is given. */
#ifndef API_CONVERT_H
#define API_CONVERT_H

#include "api/model.h"

#include <assay/convert.h>

/* The model's graph at the options' shapes, with constants and batch norm folded, in the layout of ONNX or of TFLite.
 */
MUST_USE assay_status model_graph_for_writing(const assay_model *model, bool is_onnx,
                                              const assay_write_options *options, struct arena *arena,
                                              const struct graph **graph, assay_error *error);

/* What assay_model_write would put at `path`. The bytes lie in the arena. */
MUST_USE assay_status model_encode(const assay_model *model, const char *path, const assay_write_options *options,
                                   struct arena *arena, struct bytes *file, assay_error *error);

#endif
