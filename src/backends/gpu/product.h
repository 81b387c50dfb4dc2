/* The float product that convolutions, matmul, attention and recurrent cells share. */
#ifndef BACKENDS_GPU_PRODUCT_H
#define BACKENDS_GPU_PRODUCT_H

#include "backends/gpu/lower.h"
#include "ops/window.h"

#include "backends/gpu/kernels/products/product_params.h"

/* Weights where they lie. `packing` is given up to its strides and taps. */
struct weight_source {
    struct place parts[MOST_PACKED_PARTS];
    struct packing_params packing;
};

struct product_tile;

struct product {
    struct product_params params; /* given up to its epilogue, with the weights' strides in elements */
    const struct product_tile *tile;
    int32_t panel_width;
    struct place weights, partial_sums, zeros;
};

struct product_operands {
    struct place y, x, bias, residual;
};

/* Whether the node is of float32, has no empty input, and has an activation, if any, that the kernels know. */
bool is_float_product(const struct node *node, const struct unary_attrs *activation);
struct product dense_product(size_t rows, size_t columns, size_t terms);
/* Adds a loop outside the others. False if there are too many. */
bool add_batch_loop(struct product_params *params, struct batch_loop loop);
struct epilogue epilogue_of(const struct unary_attrs *activation, struct product_operands operands);
/* Those of a node with the inputs of a convolution. */
struct product_operands linear_operands(const struct lowering *lowering);

/* Chooses a tile, divides the work and packs the weights. The product may then be launched any number of times. */
void product_prepare(struct lowering *lowering, struct product *product, struct weight_source source);
/* The same without packing, for a caller that brings packed weights. */
void product_divide(struct lowering *lowering, struct product *product);
void product_launch(struct lowering *lowering, const struct product *product, struct product_operands operands);

/* For a `packing` that is complete but for its panels and its present parts. */
struct place pack_panels(struct lowering *lowering, struct weight_source source);

/* The floats in a vector of kernels/common/lanes.cl, and a prelude that says so. */
int32_t vector_lanes(const struct lowering *lowering);
struct prelude {
    char text[192];
};
struct prelude lanes_prelude(const struct lowering *lowering);

bool gpu_lower_conv(struct lowering *lowering);
/* False, having done nothing, unless the algorithm suits the convolution. */
bool gpu_lower_winograd(struct lowering *lowering, const struct window_geometry *geometry);
bool gpu_lower_attention(struct lowering *lowering);
bool gpu_lower_cell(struct lowering *lowering);

#endif
