/* The CPU back end: its passes, its kernels by operator, and the choice of an instruction set. */
#include "backends/backends.h"
#include "backends/cpu/lower.h"
#include "passes/passes.h"

#include <string.h>

static const struct pass *const MODEL_PASSES[] = {
    &pass_simplify, &pass_common_subexpressions, &pass_recognize_activations, &pass_fold_affine, NULL,
};

/* Some run again, for what they could not decide while ranks were open. */
static const struct pass *const PLAN_PASSES[] = {
    &pass_simplify,
    &pass_recognize_activations,
    &pass_fold_affine,
    &pass_fuse_epilogue,
    &pass_channels_last,
    &pass_common_subexpressions,
    NULL,
};

static const struct {
    const struct op *op;
    bool (*lower)(struct lowering *lowering);
} LOWERINGS[] = {
    {&op_conv, lower_conv},
    {&op_conv_transpose, lower_conv},
    {&op_matmul, lower_matmul},
    {&op_pool, lower_pool},
    {&op_unary, lower_unary},
    {&op_binary, lower_binary},
    {&op_reduce, lower_reduce},
    {&op_softmax, lower_softmax},
    {&op_batch_norm, lower_batch_norm},
    {&op_group_norm, lower_group_norm},
    {&op_layer_norm, lower_layer_norm},
    {&op_lrn, lower_lrn},
    {&op_resize, lower_resize},
    {&op_transpose, lower_transpose},
    {&op_slice, lower_slice},
    {&op_expand, lower_expand},
    {&op_tile, lower_expand},
    {&op_concat, lower_concat},
    {&op_split, lower_split},
    {&op_pad, lower_pad},
    {&op_depth_to_space, lower_blocks},
    {&op_space_to_depth, lower_blocks},
    {&op_gather, lower_gather},
};

/* Kernels that only move elements take any type; the others take float32. */
static bool suits_kernels(const struct node *node) {
    const struct type *x = &node->inputs[0]->type;
    bool is_float32 = x->dtype == ASSAY_FLOAT32 && node->outputs[0]->type.dtype == ASSAY_FLOAT32;
    return (is_float32 || node->op->moved_inputs) && (shape_count(&x->shape) > 0 || node->op == &op_concat);
}

static bool lower(struct lowering *lowering) {
    for (size_t i = 0; i < COUNT_OF(LOWERINGS); i++)
        if (LOWERINGS[i].op == lowering->node->op)
            return suits_kernels(lowering->node) && LOWERINGS[i].lower(lowering);
    return false;
}

enum { PEAK_ROUNDS = 1 << 19, PEAK_TRIALS = 12 };

static void saturate_task(void *context, size_t task, size_t thread) {
    (void)task, (void)thread;
    ((const struct cpu_kernels *)context)->saturate(PEAK_ROUNDS);
}

static double measure_peak(const struct backend *backend, struct thread_pool *pool) {
    const struct cpu_kernels *kernels = backend->kernels;
    double operations = kernels->saturate(PEAK_ROUNDS) * (double)pool_size(pool), best = 0;
    for (int trial = 0; trial < PEAK_TRIALS; trial++) {
        double start = monotonic_seconds();
        pool_run(pool, saturate_task, (void *)kernels, pool_size(pool));
        double rate = 1e-9 * operations / (monotonic_seconds() - start);
        best = rate > best ? rate : best;
    }
    return best;
}

#define CPU_BACKEND(isa_name, table)                                                                                   \
    { "cpu", isa_name, MODEL_PASSES, PLAN_PASSES, lower, measure_peak, &(table) }

/* Each includes the one before it. */
static const struct backend BACKENDS[] = {
    CPU_BACKEND("scalar", scalar_kernels),
#if defined(__x86_64__)
    CPU_BACKEND("avx2", avx2_kernels),
    CPU_BACKEND("avx512", avx512_kernels),
#elif defined(__aarch64__)
    CPU_BACKEND("neon", neon_kernels),
#endif
};

/* These built-ins also ask whether the operating system saves the wider registers. */
static size_t usable_backends(void) {
#if defined(__x86_64__)
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return 1;
    if (!__builtin_cpu_supports("avx512f"))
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
