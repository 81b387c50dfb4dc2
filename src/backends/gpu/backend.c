/* The back end for a device: its passes, and the way from a node to a kernel there or, failing that, on the host. */
#include "backends/gpu/backend.h"

#include "backends/cpu/backend.h"
#include "backends/gpu/lower.h"
#include "passes/passes.h"

static const struct pass *const PLAN_PASSES[] = {
    &pass_simplify,
    &pass_recognize_activations,
    &pass_recognize_normalization,
    &pass_fold_affine,
    &pass_fuse_attention,
    &pass_fuse_epilogue,
    &pass_channels_last,
    &pass_common_subexpressions,
    &pass_fuse_chains,
    NULL,
};

static const struct gpu_lowering *const TABLES[] = {
    GPU_INTEGERS, GPU_PRODUCTS, GPU_ELEMENTWISE, GPU_MOVEMENT, GPU_REDUCTIONS, GPU_TRAINING,
};

static bool can_be_indexed(struct value *const *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (values[i] && shape_count(&values[i]->type.shape) > MAX_DEVICE_ELEMENTS)
            return false;
    return true;
}

static bool lower_by_table(struct lowering *lowering) {
    for (size_t i = 0; i < COUNT_OF(TABLES); i++)
        for (const struct gpu_lowering *row = TABLES[i]; row->op; row++)
            if (row->op == lowering->node->op && row->lower(lowering))
                return true;
    return false;
}

/* A node on 16-bit floats that has no kernel of its own gets casts around that for float32. */
static bool lower_on_device(struct lowering *lowering) {
    const struct node *node = lowering->node;
    if (lower_by_table(lowering))
        return true;
    assay_dtype dtype = node_input(node, 0) ? node->inputs[0]->type.dtype : ASSAY_FLOAT32;
    bool keeps_type = node->outputs[0]->type.dtype == dtype || node->op == &op_arg_reduce;
    return is_short_float(dtype) && keeps_type && !node->op->moved_inputs &&
           lower_widened(lowering, &GPU_WIDENING, lower_by_table);
}

/* Only a compiled kernel tells how many items its registers leave room for. */
static bool lower_within_registers(struct lowering *lowering) {
    struct device_limits limits = lowering->backend->device->limits;
    for (; limits.group_size >= LEAST_GROUP_SIZE; limits.group_size /= 2) {
        *lowering->step = (struct step){.node = lowering->node};
        lowering->limits = &limits;
        bool is_lowered = lower_on_device(lowering);
        lowering->limits = NULL;
        if (!lowering->group_is_too_large)
            return is_lowered;
        lowering->group_is_too_large = false;
        lowering->device_status = ASSAY_OK;
    }
    return false;
}

static bool lower(struct lowering *lowering) {
    const struct node *node = lowering->node;
    struct step *step = lowering->step;
    bool is_lowered = can_be_indexed(node->inputs, node->input_count) &&
                      can_be_indexed(node->outputs, node->output_count) && lower_within_registers(lowering);
    if (!is_lowered) {
        *step = (struct step){.node = node, .is_on_host = true};
        is_lowered = cpu_lower(lowering);
    }
    /* Values are dense here, whatever a lowering has offered. */
    step->strided_inputs = 0;
    step->has_strided_outputs = false;
    return is_lowered;
}

struct backend gpu_backend(const char *name, struct device *device, const struct backend *host) {
    return (struct backend){.name = name,
                            .isa = host->isa,
                            .model_passes = host->model_passes,
                            .plan_passes = PLAN_PASSES,
                            .lower = lower,
                            .kernels = host->kernels,
                            .device = device};
}
