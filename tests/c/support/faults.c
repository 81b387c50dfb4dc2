/* A faulty step first computes its healthy result and sets that aside, which lets it measure its own fault. */
#include "support/faults.h"
#include "support/sessions.h"

#include "ops/matmul.h"
#include "passes/linear.h"
#include "verify/journal.h"

#include <math.h>
#include <string.h>

/* Each tampers with a private copy of the node, and returns false if the node lacks the part. */
typedef bool tamper_fn(struct builder *builder, struct node *node, const struct fault *fault);

static bool is_linear(const struct node *node) {
    return node->op == &op_conv || node->op == &op_matmul;
}

static float *own_constant(struct builder *builder, struct node *node, size_t index) {
    const struct value *original = is_linear(node) ? node_input(node, index) : NULL;
    void *data = NULL;
    if (original && original->data)
        node->inputs[index] = builder_new_constant(builder, &original->type, &data);
    return data ? memcpy(data, original->data, type_bytes(&original->type)) : NULL;
}

static void *own_attribute(struct builder *builder, struct node *node, enum attr_kind kind) {
    const struct attr_field *field = op_find_field(node->op, kind);
    char *attrs = field ? node_copy_attrs(builder, node) : NULL;
    if (!attrs)
        return NULL;
    node->attrs = attrs;
    return attrs + field->offset;
}

static bool drop_weight(struct builder *builder, struct node *node, const struct fault *fault) {
    float *weights = own_constant(builder, node, LINEAR_WEIGHTS);
    if (!weights)
        return false;
    size_t channel = (size_t)fault->at[1], term = (size_t)fault->other;
    if (node->op == &op_matmul) {
        struct matmul_geometry geometry = matmul_geometry(node);
        weights[channel % geometry.columns * geometry.weight_column_stride +
                term % geometry.depth * geometry.weight_depth_stride] = 0;
    } else {
        const assay_shape *filter = &node->inputs[LINEAR_WEIGHTS]->type.shape;
        size_t depth = shape_span(filter, 1, filter->rank);
        weights[channel % (size_t)filter->dims[0] * depth + term % depth] = 0;
    }
    return true;
}

static bool shift_padding(struct builder *builder, struct node *node, const struct fault *fault) {
    (void)fault;
    struct window *window = own_attribute(builder, node, ATTR_WINDOW);
    bool shifted = false;
    for (int i = 0; window && i < MAX_SPATIAL; i++)
        if (window->pad_begin[i] > 0) {
            window->pad_begin[i]--;
            window->pad_end[i]++;
            shifted = true;
        }
    return shifted;
}

static bool perturb_bias(struct builder *builder, struct node *node, const struct fault *fault) {
    float *bias = own_constant(builder, node, LINEAR_BIAS);
    if (bias)
        bias[fault->at[1] % node->inputs[LINEAR_BIAS]->type.shape.dims[0]] += (float)fault->amount;
    return bias != NULL;
}

static bool drop_residual(struct builder *builder, struct node *node, const struct fault *fault) {
    (void)builder, (void)fault;
    if (!is_linear(node) || !node_input(node, LINEAR_RESIDUAL))
        return false;
    node->inputs[LINEAR_RESIDUAL] = NULL;
    return true;
}

static bool drop_activation(struct builder *builder, struct node *node, const struct fault *fault) {
    (void)fault;
    struct unary_attrs *activation = node_activation(node) ? own_attribute(builder, node, ATTR_UNARY) : NULL;
    if (!activation || activation->kind == UNARY_IDENTITY)
        return false;
    *activation = (struct unary_attrs){.kind = UNARY_IDENTITY};
    return true;
}

static tamper_fn *const TAMPERINGS[FAULT_KIND_COUNT] = {
    [FAULT_DROPPED_WEIGHT] = drop_weight,    [FAULT_SHIFTED_PADDING] = shift_padding,
    [FAULT_PERTURBED_BIAS] = perturb_bias,   [FAULT_NO_RESIDUAL] = drop_residual,
    [FAULT_NO_ACTIVATION] = drop_activation,
};

/* Has the healthy back end add the launches of a tampered node to the step. */
static bool lower_tampered(struct lowering *lowering, const struct backend *healthy, const struct fault *fault) {
    const struct node *original = lowering->node;
    struct builder builder = builder_start(lowering->arena, NULL);
    struct node node = *original;
    node_become(&builder, &node, node.op, node.attrs, node.inputs, node.input_count);
    if (builder.status != ASSAY_OK || !TAMPERINGS[fault->kind](&builder, &node, fault))
        return false;
    struct step before = *lowering->step;
    lowering->node = &node;
    bool lowered = healthy->lower(lowering);
    lowering->node = original;
    lowering->step->kernel = before.kernel;
    lowering->step->rounding = before.rounding;
    return lowered;
}

/* The parameters of the two kernels below, whose operands are the step's result and the healthy one. */
struct corruption {
    struct fault *fault;
    assay_shape shape;               /* in the file's layout */
    int64_t strides[ASSAY_MAX_RANK]; /* of those axes, in the step's own layout */
};

static void set_aside(const void *params, void *const *operands, size_t task, void *scratch) {
    (void)task, (void)scratch;
    memcpy(operands[1], operands[0], shape_count(&((const struct corruption *)params)->shape) * sizeof(float));
}

static bool is_affected(const struct fault *fault, int rank, const int64_t *index) {
    for (int axis = 0; axis < rank && axis < FAULT_AXES; axis++) {
        bool is_partner = axis == 1 && fault->kind == FAULT_SWAPPED_CHANNELS && index[1] == fault->other;
        if (fault->at[axis] != ALL && fault->at[axis] != index[axis] && !is_partner)
            return false;
    }
    return true;
}

static double root_mean_square(const float *values, size_t count) {
    double squares = 0;
    for (size_t i = 0; i < count; i++)
        squares += (double)values[i] * values[i];
    return sqrt(squares / (double)count);
}

static void corrupt(const void *params, void *const *operands, size_t task, void *scratch) {
    (void)task, (void)scratch;
    const struct corruption *corruption = params;
    const assay_shape *shape = &corruption->shape;
    struct fault *fault = corruption->fault;
    float *result = operands[0];
    const float *healthy = operands[1];
    double rms = root_mean_square(healthy, shape_count(shape)), largest = 0;
    int64_t index[ASSAY_MAX_RANK] = {0};
    do {
        int64_t at = index_offset(shape->rank, index, corruption->strides);
        if (!is_affected(fault, shape->rank, index))
            result[at] = healthy[at];
        else if (fault->kind == FAULT_MOVED)
            result[at] = (float)(healthy[at] + fault->amount * rms);
        else if (fault->kind == FAULT_NAN)
            result[at] = NAN;
        else if (fault->kind == FAULT_SWAPPED_CHANNELS)
            result[at] = healthy[at + (fault->at[1] + fault->other - 2 * index[1]) * corruption->strides[1]];
        double change = fabs((double)result[at] - healthy[at]);
        if (!(change <= largest))
            largest = isnan(change) ? INFINITY : change;
    } while (shape_next_index(shape, index));
    fault->effect = largest > 0 ? largest / rms : 0;
}

static void plant(struct lowering *lowering, const struct backend *healthy, struct fault *fault,
                  const struct permutation *layout) {
    const struct type *type = &lowering->node->outputs[0]->type;
    struct permutation back = permutation_inverse(layout);
    struct corruption corruption = {.fault = fault, .shape = shape_permute(&type->shape, &back)};
    int64_t strides[ASSAY_MAX_RANK];
    shape_strides(&type->shape, strides);
    for (int axis = 0; axis < type->shape.rank; axis++)
        corruption.strides[axis] = strides[back.rank ? back.axes[axis] : axis];

    struct launch launch = {
        .kernel = set_aside,
        .params = &corruption,
        .params_size = sizeof corruption,
        .tasks = 1,
        .operands = {lowering_output(lowering, 0), lowering_scratch(lowering, type_bytes(type))},
    };
    lowering_launch(lowering, launch);
    fault->winograd = lowering->step->rounding.winograd_tile != 0;
    fault->planted = !TAMPERINGS[fault->kind] || lower_tampered(lowering, healthy, fault);
    lowering->step->overwritable = 0;            /* a tampered node reads the inputs a second time */
    lowering->step->has_strided_outputs = false; /* the two kernels above take a dense result */
    launch.kernel = corrupt;
    lowering_launch(lowering, launch);
}

static const struct origin *origin_named(const struct value *value, const char *name) {
    const struct origin *origin = value ? value->origins : NULL;
    while (origin && strcmp(source_value_name(origin->source), name) != 0)
        origin = origin->next;
    return origin;
}

static bool lower(struct lowering *lowering) {
    const struct faulty_backend *faulty = (const struct faulty_backend *)lowering->backend;
    const struct node *node = lowering->node;
    if (!faulty->healthy->lower(lowering))
        return false;
    bool computes_floats = lowering->step->kind == STEP_KERNELS && node->outputs[0]->type.dtype == ASSAY_FLOAT32;
    for (size_t i = 0; i < faulty->fault_count && computes_floats; i++) {
        struct fault *fault = &faulty->faults[i];
        const struct origin *origin = origin_named(node->outputs[0], fault->tensor);
        if (origin && fault->in_layout_change == (origin_named(node_input(node, 0), fault->tensor) != NULL))
            plant(lowering, faulty->healthy, fault, &origin->layout);
    }
    return true;
}

void faulty_backend_start(struct faulty_backend *faulty, const struct backend *healthy,
                          const struct pass *faulty_pass) {
    *faulty = (struct faulty_backend){.backend = *healthy, .healthy = healthy, .model_passes = {faulty_pass}};
    size_t count = faulty_pass != NULL;
    for (const struct pass *const *pass = healthy->model_passes; *pass && count < MAX_PASSES - 1; pass++)
        faulty->model_passes[count++] = *pass;
    faulty->backend.model_passes = faulty->model_passes;
    faulty->backend.lower = lower;
}

const struct backend *cpu_with_fault(struct faulty_backend *faulty, struct fault *fault) {
    faulty_backend_start(faulty, cpu_backend(), NULL);
    faulty->faults = fault;
    faulty->fault_count = fault != NULL;
    return &faulty->backend;
}

bool lower_with_attrs(struct lowering *lowering, const struct backend *healthy, const void *attrs) {
    const struct node *original = lowering->node;
    struct node tampered = *original;
    tampered.attrs = attrs;
    lowering->node = &tampered;
    bool is_lowered = healthy->lower(lowering);
    lowering->node = lowering->step->node = original;
    return is_lowered;
}

struct node *node_named(const struct graph *graph, const char *name) {
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (graph->nodes.items[i]->source && strcmp(graph->nodes.items[i]->source->info.name, name) == 0)
            return graph->nodes.items[i];
    return NULL;
}

void change_epsilon(struct builder *builder) {
    struct node *node = node_named(builder->graph, "pointwise.norm");
    struct batch_norm_attrs attrs = {.epsilon = 1e-3f, .axis = 1};
    if (node)
        node_become(builder, node, node->op, &attrs, node->inputs, node->input_count);
}

bool fault_is_in(const struct fault *fault, const assay_step_info *step) {
    return strcmp(fault->tensor, step->output_name) == 0 && fault->in_layout_change == (step->node_count == 0);
}
