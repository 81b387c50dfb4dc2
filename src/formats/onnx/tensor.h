/* ONNX's TensorProto. */
#ifndef FORMATS_ONNX_TENSOR_H
#define FORMATS_ONNX_TENSOR_H

#include "base/file.h"
#include "base/memory.h"
#include "formats/protobuf_writer.h"
#include "graph/type.h"

#include <assay/model.h>

struct external_files;

/* The data is read-only: it borrows from `message` if it lies there aligned, or may be misaligned as a constant's
 * may (graph/graph.h). Otherwise it is in the arena. */
MUST_USE assay_status onnx_read_tensor(struct bytes message, struct arena *arena, struct tensor *tensor,
                                       assay_error *error);
/* Likewise for a tensor of a model, whose data may lie in another file. */
MUST_USE assay_status onnx_read_model_tensor(struct bytes message, struct external_files *files, struct arena *arena,
                                             struct tensor *tensor, assay_error *error);
/* Makes a SparseTensorProto dense. */
MUST_USE assay_status onnx_read_sparse_tensor(struct bytes message, struct external_files *files, struct arena *arena,
                                              struct tensor *tensor, assay_error *error);

/* Adds a TensorProto's shape, type and data to `message`, which borrows `data`. */
void onnx_put_tensor(struct protobuf_message *message, const struct type *type, const void *data);
/* The data alone, packed where its elements have fewer than eight bits. */
void onnx_put_raw_data(struct protobuf_message *message, const struct type *type, const void *data);

/* Adds a plain tensor's ValueInfoProto to a graph, as that field. */
void onnx_put_declaration(struct protobuf_message *graph, uint32_t field, const assay_value_info *info);

/* From ONNX's number for an element type. One that Assay lacks is ASSAY_UNSUPPORTED, by its name. */
MUST_USE assay_status onnx_dtype(int64_t number, assay_dtype *dtype, assay_error *error);

#endif
