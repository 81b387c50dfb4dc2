/* Runs pieces of a model in another runtime, as that has run the whole of it. */
#ifndef CLI_PIECE_RUNNER_H
#define CLI_PIECE_RUNNER_H

#include "runner.h"

struct piece_runner {
    const char *runner, *runtime;
    double seconds; /* that one may take */
    size_t runs, hangs;
};

struct piece_runner piece_runner_after(const struct runner_request *whole, const struct runner_reply *reply);
/* Its `user` is a struct piece_runner. */
assay_runner_fn run_piece;
/* The session has just run the model of the request. */
assay_status narrow_down(assay_session *session, const struct runner_request *request, const struct runner_reply *reply,
                         assay_narrowing **narrowing, assay_error *error);

/* "onnx", "tflite" or "circle": the one that a model, or a piece of it, is written in. */
const char *own_extension(const assay_model *model);

#endif
