/* The rewrites. A back end lists those that it wants, for the whole model and again for each input shape. */
#ifndef PASSES_PASSES_H
#define PASSES_PASSES_H

#include "passes/rewrite.h"

/* Copies nodes of `from` into the builder's graph, inferring the shapes that have become known and folding constants
 * as it goes. `values` maps ids in `from` to their copies, and must hold all that the nodes take from outside,
 * constants apart. A value of an imported graph becomes its copy's origin. If `settles_shape` is given, by value id,
 * work on large tensors is folded only where it is marked, and otherwise left to the kernels. If it is not,
 * all is folded but the dequantising of constants and the transposing of large matrices, which a pass may avoid. */
void specialize_nodes(struct builder *builder, struct node *const *nodes, size_t count, struct value **values,
                      const bool *settles_shape);
/* Marks, by id, the values on whose content a shape depends. */
void mark_shape_sources(const struct graph *graph, bool *settles_shape);
/* The copy of a value, made now if it is a constant. */
struct value *specialize_value(struct builder *builder, const struct value *value, struct value **values);
/* Declares `copy` to stand for `value`. */
void specialize_bind(struct builder *builder, const struct value *value, struct value *copy, struct value **values);

/* Drops nodes that change nothing, and moves zero padding into convolutions and a constant's transpose into matmul. */
extern const struct pass pass_simplify;
extern const struct pass pass_common_subexpressions;
/* Turns float nodes between dequantize and quantize into nodes on the integers. It must see weights undequantised. */
extern const struct pass pass_integer_nodes;
/* Folds what specialize_nodes has left. */
extern const struct pass pass_fold_constants;
/* Shortens the arithmetic on shapes that is left for each plan to do. */
extern const struct pass pass_take_dimensions;
/* Folds batch normalisation, and any other constant scale or shift per channel, into the weights and bias before it. */
extern const struct pass pass_fold_affine;
/* Recognises activations that were spelt out as several nodes. */
extern const struct pass pass_recognize_activations;
/* Likewise, layer, RMS and group normalisation. */
extern const struct pass pass_recognize_normalization;
/* Makes one node of attention, with the scaling, masking and rearranging around it. Needs shapes. */
extern const struct pass pass_fuse_attention;
/* Fuses a residual and an activation into the node that they follow. */
extern const struct pass pass_fuse_epilogue;
/* Makes one node of element-wise ones that feed only each other. No other pass knows that node, so it comes last. */
extern const struct pass pass_fuse_chains;
/* Puts convolution and pooling into channels-last layout, with as much around them as can follow. Needs shapes. */
extern const struct pass pass_channels_last;
/* The same, the other way. */
extern const struct pass pass_channels_first;
/* Lets an average pool go before the pointwise convolution that it follows. Needs channels last. */
extern const struct pass pass_pool_first;
/* Rids a graph of the transposes that a reshape or the weights of a matmul can do instead. Needs shapes. */
extern const struct pass pass_absorb_transposes;
/* Gives each output of the graph a node of its own to make it, as plans require. */
extern const struct pass pass_own_outputs;

#endif
