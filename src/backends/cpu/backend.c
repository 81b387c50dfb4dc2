/* The CPU back end: its passes, its kernels by operator, and the choice of an instruction set. */
#include "backends/cpu/backend.h"
#include "backends/cpu/cross.h"
#include "backends/cpu/kernels/processor.h"
#include "backends/cpu/lower_gradients.h"
#include "backends/cpu/lower_integer.h"
#include "ops/attention.h"
#include "ops/gradients.h"
#include "ops/pooled_conv.h"
#include "ops/recurrent.h"
#include "passes/passes.h"

#include <string.h>

static const struct pass *const MODEL_PASSES[] = {
    &pass_simplify,
    &pass_integer_nodes,
    &pass_fold_constants,
    &pass_take_dimensions,
    &pass_common_subexpressions,
    &pass_recognize_activations,
    &pass_recognize_normalization,
    &pass_fold_affine,
    NULL,
};

/* Some run again, for what they could not decide while ranks were open. */
static const struct pass *const PLAN_PASSES[] = {
    &pass_simplify,
    &pass_recognize_activations,
    &pass_recognize_normalization,
    &pass_fold_affine,
    &pass_fuse_attention,
    &pass_fuse_epilogue,
    &pass_channels_last,
    &pass_pool_first,
    &pass_common_subexpressions,
    NULL,
};

static const struct {
    const struct op *op;
    bool (*floats)(struct lowering *lowering);   /* for float32, or for any type if the operator only moves elements */
    bool (*integers)(struct lowering *lowering); /* for a node with a rounding, or with a quantised side */
} LOWERINGS[] = {
    {&op_conv, lower_conv, lower_integer_conv},
    {&op_conv_transpose, lower_conv, NULL},
    {&op_matmul, lower_matmul, lower_integer_matmul},
    {&op_attention, lower_attention, NULL},
    {&op_pool, lower_pool, lower_integer_pool},
    {&op_pooled_conv, lower_pooled_conv, NULL},
    {&op_unary, lower_unary, lower_look_up},
    {&op_binary, lower_binary, lower_integer_binary},
    {&op_reduce, lower_reduce, lower_integer_mean},
    {&op_integer_conv, NULL, lower_integer_conv},
    {&op_integer_matmul, NULL, lower_integer_matmul},
    {&op_look_up, NULL, lower_given_table},
    {&op_quantize, NULL, lower_quantize},
    {&op_dynamic_quantize, NULL, lower_dynamic_quantize},
    {&op_dequantize, NULL, lower_dequantize},
    {&op_rnn, lower_rnn, NULL},
    {&op_gru, lower_gru, NULL},
    {&op_lstm, lower_lstm, NULL},
    {&op_softmax, lower_softmax, lower_integer_softmax},
    {&op_batch_norm, lower_batch_norm, NULL},
    {&op_group_norm, lower_group_norm, NULL},
    {&op_layer_norm, lower_layer_norm, NULL},
    {&op_lrn, lower_lrn, NULL},
    {&op_resize, lower_resize, NULL},
    {&op_transpose, lower_copies, NULL},
    {&op_slice, lower_copies, NULL},
    {&op_expand, lower_copies, NULL},
    {&op_tile, lower_copies, NULL},
    {&op_concat, lower_copies, NULL},
    {&op_split, lower_copies, NULL},
    {&op_pad, lower_pad, NULL},
    {&op_depth_to_space, lower_copies, NULL},
    {&op_space_to_depth, lower_copies, NULL},
    {&op_gather, lower_gather, NULL},
    {&op_filter_gradient, lower_filter_gradient, NULL},
    {&op_pool_gradient, lower_pool_gradient, NULL},
    {&op_clip_gradient, lower_clip_gradient, NULL},
    {&op_sgd, lower_descent, NULL},
    {&op_adamw, lower_descent, NULL},
};

/* These look at the types for themselves. */
static const struct {
    const struct op *op;
    bool (*lower)(struct lowering *lowering);
} MIXED_LOWERINGS[] = {
    {&op_cast, lower_cast},      {&op_select, lower_select},         {&op_binary, lower_predicate},
    {&op_unary, lower_negation}, {&op_arg_reduce, lower_arg_reduce},
};

bool cpu_lower(struct lowering *lowering) {
    const struct node *node = lowering->node;
    for (size_t i = 0; i < COUNT_OF(MIXED_LOWERINGS) && !node->rounding; i++)
        if (MIXED_LOWERINGS[i].op == node->op && MIXED_LOWERINGS[i].lower(lowering))
            return true;
    for (size_t i = 0; i < COUNT_OF(LOWERINGS); i++) {
        if (LOWERINGS[i].op != node->op)
            continue;
        const struct type *x = &node->inputs[0]->type;
        if (shape_count(&x->shape) == 0 && node->op != &op_concat)
            return false;
        if (node->rounding || !LOWERINGS[i].floats || (node->op == &op_pool && dtype_is_byte(x->dtype)))
            return LOWERINGS[i].integers && LOWERINGS[i].integers(lowering);
        if (is_short_float(x->dtype) && node->outputs[0]->type.dtype == x->dtype && !node->op->moved_inputs)
            return lower_widened(lowering, &CPU_WIDENING, LOWERINGS[i].floats);
        bool is_float32 = x->dtype == ASSAY_FLOAT32 && node->outputs[0]->type.dtype == ASSAY_FLOAT32;
        return (is_float32 || node->op->moved_inputs) && LOWERINGS[i].floats(lowering);
    }
    return false;
}

enum { PEAK_ROUNDS = 1 << 19, PEAK_TRIALS = 12 };

static void saturate_task(void *context, size_t task, size_t thread) {
    (void)task, (void)thread;
    ((const struct cpu_kernels *)context)->saturate(PEAK_ROUNDS);
}

static double measure_peak(const struct backend *backend, struct thread_pool *pool) {
    const struct cpu_kernels *kernels = ((const struct kernel_set *)backend->kernels)->floats;
    double operations = kernels->saturate(PEAK_ROUNDS) * (double)pool_size(pool), best = 0;
    for (int trial = 0; trial < PEAK_TRIALS; trial++) {
        double start = monotonic_seconds();
        pool_run(pool, saturate_task, (void *)kernels, pool_size(pool));
        double rate = 1e-9 * operations / (monotonic_seconds() - start);
        best = rate > best ? rate : best;
    }
    return best;
}

#define CPU_BACKEND(isa_name, floats, integers)                                                                        \
    {                                                                                                                  \
        "cpu", isa_name, MODEL_PASSES, PLAN_PASSES, cpu_lower, measure_peak,                                           \
            &(const struct kernel_set){&(floats), &(integers)}, absorb_expansion, NULL                                 \
    }

/* Each includes the one before it. Two that differ only in their 8-bit dot product share a name. */
static const struct backend BACKENDS[] = {
    CPU_BACKEND("scalar", scalar_kernels, scalar_integer_kernels),
#if defined(__x86_64__)
    CPU_BACKEND("avx2", avx2_kernels, avx2_integer_kernels),
    CPU_BACKEND("avx512", avx512_kernels, avx2_integer_kernels),
    CPU_BACKEND("avx512", avx512_kernels, vnni_integer_kernels),
#elif defined(__aarch64__)
    CPU_BACKEND("neon", neon_kernels, neon_integer_kernels),
    CPU_BACKEND("neon", neon_kernels, neon_dot_integer_kernels),
#endif
};

static size_t usable_backends(void) {
#if defined(__x86_64__)
    if (!processor_has_avx2())
        return 1;
    if (!processor_has_avx512())
        return 2;
    if (!processor_has_vnni())
        return 3;
#elif defined(__aarch64__)
    if (!processor_has_sdot())
        return 2;
#endif
    return COUNT_OF(BACKENDS);
}

static bool is_known_isa(const char *name) {
    static const char *const NAMES[] = {"scalar", "avx2", "avx512", "neon"};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        if (strcmp(name, NAMES[i]) == 0)
            return true;
    return false;
}

assay_status cpu_backend_select(const char *isa_cap, const struct backend **backend, assay_error *error) {
    if (isa_cap && !is_known_isa(isa_cap))
        return FAIL(error, ASSAY_BAD_ARGUMENT,
                    "\"%s\" is no instruction set: ASSAY_ISA may be scalar, avx2, avx512 or neon", isa_cap);
    size_t allowed = isa_cap ? 1 : COUNT_OF(BACKENDS); /* another family's cap leaves only what both have */
    for (size_t i = 0; isa_cap && i < COUNT_OF(BACKENDS); i++)
        if (strcmp(isa_cap, BACKENDS[i].isa) == 0)
            allowed = i + 1;
    *backend = &BACKENDS[min_size(allowed, usable_backends()) - 1];
    return ASSAY_OK;
}

void cross_backend_init(struct cross_backend *cross, const char *isa, struct kernel_set kernels) {
    *cross =
        (struct cross_backend){BACKENDS[0], {&cross->floats, &cross->integers}, scalar_kernels, scalar_integer_kernels};
    cross->backend.isa = isa;
    cross->backend.kernels = &cross->kernels;
    cross->floats.source = kernels.floats->source;
    cross->floats.lanes = kernels.floats->lanes;
    cross->floats.panel_width = kernels.floats->panel_width;
    if (kernels.integers->dsp_gemm) /* these run on any machine */
        cross->integers = *kernels.integers;
    cross->integers.source = kernels.integers->source;
    cross->integers.layout = kernels.integers->layout;
}
