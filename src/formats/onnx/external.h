/* The files beside a model that hold its tensors' data. */
#ifndef FORMATS_ONNX_EXTERNAL_H
#define FORMATS_ONNX_EXTERNAL_H

#include "base/map.h"
#include "formats/import.h"

struct external_files {
    struct imported_model *model; /* owns the mappings */
    const char *model_path;       /* NULL for a model in memory */
    struct map by_location;       /* struct bytes: each file is mapped once */
};

/* Finds the `length` bytes that the external_data entries of a TensorProto point to. */
MUST_USE assay_status external_data_find(struct external_files *files, struct bytes tensor, size_t length,
                                         struct bytes *data, assay_error *error);

#endif
