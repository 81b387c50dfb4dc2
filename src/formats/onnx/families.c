/* Every table of ONNX operators. */
#include "formats/onnx/node.h"

#include <string.h>

/* Each ends with a row of zeros. */
extern const struct onnx_operator ONNX_CASTS[];
extern const struct onnx_operator ONNX_CONTROL[];
extern const struct onnx_operator ONNX_ELEMENTWISE[];
extern const struct onnx_operator ONNX_EINSUM[];
extern const struct onnx_operator ONNX_INDEXING[];
extern const struct onnx_operator ONNX_LOSSES[];
extern const struct onnx_operator ONNX_PATCHES[];
extern const struct onnx_operator ONNX_SELECTIONS[];
extern const struct onnx_operator ONNX_FEATURES[];
extern const struct onnx_operator ONNX_RANDOM[];
extern const struct onnx_operator ONNX_LAYERS[];
extern const struct onnx_operator ONNX_MOVEMENTS[];
extern const struct onnx_operator ONNX_NORMALIZATIONS[];
extern const struct onnx_operator ONNX_BLOCK_WEIGHTS[];
extern const struct onnx_operator ONNX_QLINEAR_LAYERS[];
extern const struct onnx_operator ONNX_QLINEAR_PRODUCTS[];
extern const struct onnx_operator ONNX_QLINEAR_TRANSFORMERS[];
extern const struct onnx_operator ONNX_QUANTIZERS[];
extern const struct onnx_operator ONNX_REDUCTIONS[];
extern const struct onnx_operator ONNX_RESIZERS[];
extern const struct onnx_operator ONNX_SCAN[];
extern const struct onnx_operator ONNX_SEQUENCES[];
extern const struct onnx_operator ONNX_SPECTRAL[];
extern const struct onnx_operator ONNX_SAMPLERS[];
extern const struct onnx_operator ONNX_TRANSFORMERS[];
extern const struct onnx_operator ONNX_LINEAR_ATTENTION[];
extern const struct onnx_operator ONNX_MICROSOFT_ATTENTION[];
extern const struct onnx_operator ONNX_MICROSOFT_LAYERS[];
extern const struct onnx_operator ONNX_RECURRENT[];

static const struct onnx_operator *const FAMILIES[] = {
    ONNX_TRANSFORMERS,
    ONNX_LINEAR_ATTENTION,
    ONNX_MICROSOFT_ATTENTION,
    ONNX_MICROSOFT_LAYERS,
    ONNX_LAYERS,
    ONNX_ELEMENTWISE,
    ONNX_MOVEMENTS,
    ONNX_NORMALIZATIONS,
    ONNX_REDUCTIONS,
    ONNX_RESIZERS,
    ONNX_RANDOM,
    ONNX_FEATURES,
    ONNX_SPECTRAL,
    ONNX_SAMPLERS,
    ONNX_SELECTIONS,
    ONNX_PATCHES,
    ONNX_LOSSES,
    ONNX_RECURRENT,
    ONNX_INDEXING,
    ONNX_EINSUM,
    ONNX_QUANTIZERS,
    ONNX_QLINEAR_PRODUCTS,
    ONNX_QLINEAR_LAYERS,
    ONNX_QLINEAR_TRANSFORMERS,
    ONNX_BLOCK_WEIGHTS,
    ONNX_CASTS,
    ONNX_CONTROL,
    ONNX_SCAN,
    ONNX_SEQUENCES,
};

const struct onnx_operator *onnx_find_operator(const char *op_type) {
    for (size_t i = 0; i < COUNT_OF(FAMILIES); i++)
        for (const struct onnx_operator *row = FAMILIES[i]; row->name; row++)
            if (strcmp(row->name, op_type) == 0)
                return row;
    return NULL;
}
