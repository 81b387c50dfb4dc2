/* A file that holds some of the nodes of another. */
#ifndef FORMATS_CUT_H
#define FORMATS_CUT_H

#include "formats/import.h"

/* A tensor at the edge of a piece. */
struct cut_tensor {
    const char *name;
    const struct value *value; /* in the model's graph */
    const assay_tensor *tensor;
};

struct cut_tensors LIST_OF(struct cut_tensor);

struct cut {
    struct LIST_OF(const struct wired_node *) nodes; /* producers first */
    struct cut_tensors inputs, outputs;
    struct cut_tensors inner;  /* all that the nodes make */
    struct cut_tensors frozen; /* made outside the piece, and constants in it */
    bool leaves_sizes_open;    /* only ranks are declared */
};

/* The shape that the piece declares. */
static inline assay_shape cut_shape(const struct cut *cut, const struct cut_tensor *edge) {
    assay_shape shape = edge->tensor->shape;
    for (int axis = 0; cut->leaves_sizes_open && axis < shape.rank; axis++)
        shape.dims[axis] = ASSAY_OPEN;
    return shape;
}

/* The file lies in `arena`, and needs no other. */
MUST_USE assay_status onnx_cut(const struct imported_model *model, const struct cut *cut, struct arena *arena,
                               struct bytes *file, assay_error *error);
MUST_USE assay_status tflite_cut(const struct imported_model *model, const struct cut *cut, struct arena *arena,
                                 struct bytes *file, assay_error *error);

#endif
