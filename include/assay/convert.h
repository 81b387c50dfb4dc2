/* Writing a model, in its own format or in another. */
#ifndef ASSAY_CONVERT_H
#define ASSAY_CONVERT_H

#include <assay/model.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct assay_write_options {
    size_t size;
    const char *format; /* "onnx", "tflite" or "circle"; by default, the one that the path's extension names */
    bool optimize;      /* fold constants and batch norm, and drop what changes nothing */
    /* Shapes for the model's inputs; the array and each entry may be NULL. Writing TFLite or Circle anew, and changing
     * the layout, need them settled: an open first dimension then becomes 1, and any other is refused. */
    const assay_shape *const *input_shapes;
} assay_write_options;

/* Within a family (ONNX; TFLite and Circle) the same operators, names, quantisation, signatures and metadata come back.
 * What the format cannot express is refused by name. The file is written whole or not at all. */
ASSAY_API assay_status assay_model_write(const assay_model *model, const char *path, const assay_write_options *options,
                                         assay_error *error);

#ifdef __cplusplus
}
#endif

#endif
