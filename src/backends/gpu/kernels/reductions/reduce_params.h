#ifndef BACKENDS_GPU_KERNELS_REDUCTIONS_REDUCE_PARAMS_H
#define BACKENDS_GPU_KERNELS_REDUCTIONS_REDUCE_PARAMS_H

#include "backends/gpu/kernels/reductions/lines_params.h"

enum reducer { REDUCER_SUM, REDUCER_MAX, REDUCER_MIN, REDUCER_PRODUCT, REDUCER_EXPONENTIALS };
enum reduced_ending { ENDING_NONE, ENDING_QUOTIENT, ENDING_ROOT, ENDING_LOGARITHM };

/* How to read a tensor whose type is left to the parameters. */
struct stored_type {
    int32_t bytes, is_signed, is_float;
};

/* One of a reduction's launches. Operands: y, with an element for each team, and x. Between launches, integers are
 * int64, and a product or a sum of exponentials is a pair of floats. */
struct reduce_params {
    struct lines lines;
    int32_t reducer, term, ending;
    int32_t is_first, is_last;
    int32_t divisor;
    struct stored_type type; /* of the first x and the last y */
};

#endif
