/* Finding a file's tensors again by the names of their constants, to give them other values. */
#ifndef FORMATS_TFLITE_WEIGHTS_H
#define FORMATS_TFLITE_WEIGHTS_H

#include "formats/tflite/model.h"
#include "graph/graph.h"

/* By tensor of the subgraph: its name, with its place added if it has none or an earlier tensor has the same. NULL if
 * memory has run out. */
const char **tflite_distinct_names(const struct tflite_model *model, size_t subgraph, struct arena *arena);

/* Gives the subgraph's tensors of those distinct names the constants' data, which is borrowed. The lists that change
 * are copied to the arena first. */
MUST_USE assay_status tflite_put_weights(struct tflite_model *model, size_t subgraph, const struct value_list *weights,
                                         struct arena *arena, assay_error *error);

/* Tensors may share a buffer, so a new weight gets its own, and an old one goes here if nothing uses it any more. The
 * list of buffers must be the model's own. False if memory has run out. */
MUST_USE bool tflite_empty_unused_buffers(struct tflite_model *model, struct arena *arena);

#endif
