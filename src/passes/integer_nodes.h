/* What the rewrites from dequantised floats to integer nodes share. */
#ifndef PASSES_INTEGER_NODES_H
#define PASSES_INTEGER_NODES_H

#include "passes/rewrite.h"

/* The bytes with one safe scale that the value was dequantised from, to float32; otherwise NULL. */
struct value *activation_behind(const struct value *value);

/* The recipe that gives `value`, clipped, as bytes of type `result`, if that is a convolution or a matmul of
 * dequantised bytes with constant weights, perhaps with a bias added; otherwise NULL. */
struct value *build_linear_recipe(struct builder *builder, const struct value *value, const struct unary_attrs *clip,
                                  const struct type *result);
/* Turns a convolution or a matmul of dequantised bytes into an integer product that gives floats. */
void become_integer_product(struct builder *builder, struct node *node);
/* If the node scales the sums of an integer product, or adds a bias to the scaled ones, it takes the product over. */
void fuse_integer_epilogue(struct builder *builder, struct node *node);

#endif
