/* Operators of your own, which assay_model_options gives to a model of any format. */
#ifndef ASSAY_CUSTOM_H
#define ASSAY_CUSTOM_H

#include <assay/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { ASSAY_CUSTOM_MAX_OPERANDS = 64 }; /* the most inputs, and the most outputs, of a node */

/* An ONNX attribute, or an entry of a TFLite operator's FlexBuffer options. Integers and bools are int64; floats are
 * float32 in ONNX and float64 in TFLite; lists are vectors. A string is a vector of uint8, with a zero after its end;
 * several strings are a list (list.h) of such vectors, without the zeros. */
typedef struct assay_attribute {
    const char *name;
    assay_tensor value;
} assay_attribute;

/* One node of the model. The attributes last as long as the model; the rest is valid during a call. */
typedef struct assay_custom_call {
    void *user;
    size_t input_count;
    const assay_tensor *inputs; /* read-only; one that is left out has ASSAY_NO_DTYPE */
    size_t output_count;
    assay_tensor *outputs;
    size_t attribute_count;
    const assay_attribute *attributes;
    const void *options; /* a TFLite operator's options as they are in the file */
    size_t options_length;
} assay_custom_call;

/* On failure, write error->message and return the status; Assay adds the node's name. `error` is never NULL. */
typedef assay_status assay_custom_fn(const assay_custom_call *call, assay_error *error);

/* The functions may be called from several threads at once, and their results must depend on the call alone: a node
 * with constant inputs is worked out once, and a verification runs each node again. */
typedef struct assay_custom_operator {
    size_t size;
    const char *name; /* ONNX: "domain.Type", or "Type" in the default domain. TFLite and Circle: the custom code. */
    /* Sets the outputs' shapes, whenever a plan is made. Inputs have no data, except those in `shape_inputs`. */
    assay_custom_fn *infer_shapes;
    /* Fills the outputs' data. It is not called if they are all empty. */
    assay_custom_fn *run;
    void *user;
    /* May be NULL. Called for each node when the model is opened, with the inputs' dtypes alone. It may refuse the
     * node, or change the outputs' dtypes, which start as a TFLite file declares them, and in ONNX as that of input 0.
     */
    assay_custom_fn *infer_dtypes;
    uint32_t shape_inputs; /* bit i: the outputs' shapes depend on the values of input i */
} assay_custom_operator;

/* NULL if the node has no attribute of that name. */
ASSAY_API const assay_tensor *assay_custom_attribute(const assay_custom_call *call, const char *name);
/* The attribute's value if it is a scalar, and otherwise `fallback`. */
ASSAY_API double assay_custom_number(const assay_custom_call *call, const char *name, double fallback);

#ifdef __cplusplus
}
#endif

#endif
