/* Choosing a kernel for a node, and dividing its work. Each lower_ function is a backend's `lower` for some nodes. */
#ifndef BACKENDS_CPU_LOWER_H
#define BACKENDS_CPU_LOWER_H

#include "backends/common/copies.h"
#include "backends/common/node_shapes.h"
#include "backends/common/widened.h"
#include "backends/cpu/kernels/integer/table.h"
#include "backends/cpu/kernels/table.h"
#include "ops/rules.h"
#include "ops/window.h"
#include "plan/backend.h"

bool lower_conv(struct lowering *lowering);
bool lower_matmul(struct lowering *lowering);
bool lower_attention(struct lowering *lowering);
bool lower_pool(struct lowering *lowering);
bool lower_pooled_conv(struct lowering *lowering);

/* A backend's `absorb`, for a pointwise convolution before a depthwise one. */
bool absorb_expansion(struct lowering *lowering, const struct launch *first);

bool lower_rnn(struct lowering *lowering);
bool lower_gru(struct lowering *lowering);
bool lower_lstm(struct lowering *lowering);

bool lower_unary(struct lowering *lowering);
bool lower_binary(struct lowering *lowering);
bool lower_cast(struct lowering *lowering);
bool lower_select(struct lowering *lowering);
bool lower_predicate(struct lowering *lowering); /* a binary operator that gives bool */
bool lower_negation(struct lowering *lowering);

extern const struct widening CPU_WIDENING;

bool lower_reduce(struct lowering *lowering);
bool lower_arg_reduce(struct lowering *lowering);
bool lower_softmax(struct lowering *lowering);
bool lower_batch_norm(struct lowering *lowering);
bool lower_group_norm(struct lowering *lowering);
bool lower_layer_norm(struct lowering *lowering);
bool lower_lrn(struct lowering *lowering);

bool lower_copies(struct lowering *lowering);
bool lower_pad(struct lowering *lowering);
bool lower_gather(struct lowering *lowering);
bool lower_resize(struct lowering *lowering);

/* ---- Shared among them ---- */

/* A CPU back end's `kernels`. */
struct kernel_set {
    const struct cpu_kernels *floats;
    const struct integer_kernels *integers;
};

static inline const struct cpu_kernels *kernels_of(const struct lowering *lowering) {
    return ((const struct kernel_set *)lowering->backend->kernels)->floats;
}

/* A launch of `kernel`, whose operands follow. */
#define LAUNCH(function, parameters, task_count, ...)                                                                  \
    ((struct launch){.kernel = (function),                                                                             \
                     .params = &(parameters),                                                                          \
                     .params_size = sizeof(parameters),                                                                \
                     .tasks = (task_count),                                                                            \
                     .operands = {__VA_ARGS__}})

static const struct place NO_OPERAND = {.space = SPACE_NONE};

/* How many of `items`, each of which costs about `item_cost` vector instructions, make a task. */
size_t items_per_task(const struct lowering *lowering, size_t items, size_t item_cost);
size_t most_items_per_task(size_t item_cost);
/* Of an item whose cost can outgrow its tensors. Such a node goes to a slower way, on which a run can be stopped. */
bool is_too_long_for_a_task(double cost);

/* False if there is no kernel for the function. */
bool find_function(const struct unary_attrs *attrs, struct function *function);

/* Adds a loop inside the others, merging it with the last where the strides allow. */
void nest_add(struct loop_nest *nest, size_t extent, ptrdiff_t stride0, ptrdiff_t stride1, ptrdiff_t stride2);
/* Adds loops of one iteration outside until there are two. */
void nest_deepen(struct loop_nest *nest);
size_t nest_iterations(const struct loop_nest *nest, size_t depth);

struct loop_nest broadcast_nest(const assay_shape *y, const assay_shape *a, const assay_shape *b);
/* Completes a division that has its nest, and returns the number of tasks. */
size_t divide_rows(const struct lowering *lowering, struct row_division *rows, size_t lanes, size_t vector_cost,
                   size_t most_elements);

/* The size of the fewest equal parts of `count` that are each at most `limit`. */
static inline size_t even_part(size_t count, size_t limit) {
    return divide_up(count, divide_up(count, max_size(limit, 1)));
}

/* Over the nest, whose strides are those of y, a and b. */
void launch_binary(struct lowering *lowering, struct binary_params params, const struct place operands[5]);

/* to [columns][rows] = from [rows][columns], of the result's type. */
void launch_transposition(struct lowering *lowering, struct place to, struct place from, size_t rows, size_t columns);

/* y [columns] = the sum of x [rows][columns]. */
void launch_sum_of_rows(struct lowering *lowering, struct place y, struct place x, size_t rows, size_t columns);

/* Whether every window meets the input. What an empty one gives is left to the reference. */
bool windows_meet_input(const struct window_geometry *geometry);
/* The distance between a convolution's output pixels, for a kernel that walks the residual in step with them. */
size_t conv_output_stride(struct lowering *lowering);
/* Whether the node is a transposed convolution that runs as a plain one, on a flipped filter. */
bool flips_filter(const struct node *node);
void find_slides(const struct window_geometry *geometry, struct slide axes[WINDOW_AXES]);

/* The input with as much padding as its windows meet. */
static inline size_t padded_extent(const struct slide *axis) {
    return (size_t)max_int(axis->pad_begin + axis->input,
                           (axis->output - 1) * axis->stride + (axis->size - 1) * axis->dilation + 1);
}

/* The node's weights, in panels as wide as the register tile. */
struct place pack_weights(struct lowering *lowering, struct pack_params packing, size_t groups);
/* Completes a product that is described up to its strides with its blocks and tasks, and returns how many tasks. */
size_t divide_gemm(const struct lowering *lowering, struct gemm_params *params);
/* Packs the weights, divides the product into blocks and tasks, and launches it. `params` describes the product up to
 * its strides; `offsets` is the last operand. */
void launch_gemm(struct lowering *lowering, struct gemm_params params, struct pack_params packing, size_t weight_groups,
                 struct place offsets);

/* False, having done nothing, unless the convolution is one of few channels. */
bool lower_banded(struct lowering *lowering, const struct window_geometry *geometry, struct pack_params packing,
                  struct function activation);

/* Likewise, unless the depthwise convolution is one over two axes with a short stride. */
bool lower_depthwise_ring(struct lowering *lowering, const struct window_geometry *geometry, struct pack_params packing,
                          struct function activation);

/* False, having done nothing, unless the node is a transposed convolution whose filter is one or two strides long. */
bool lower_phases(struct lowering *lowering, const struct window_geometry *geometry, struct function activation);

/* Of float32, with channels last and an activation that has a kernel. `y` is scratch memory or the node's result. */
struct plain_conv {
    struct conv_attrs attrs;
    assay_shape x_shape, filter_shape;
    struct place x, filter, bias, y;
};
void launch_plain_conv(struct lowering *lowering, const struct plain_conv *conv);

/* The Winograd tile that is cheapest for the convolution, or 0 if a direct sum is. */
size_t choose_winograd_tile(const struct cpu_kernels *kernels, const struct window_geometry *geometry,
                            bool is_constant);
void launch_winograd(struct lowering *lowering, const struct window_geometry *geometry, size_t tile,
                     struct function activation);

#endif
