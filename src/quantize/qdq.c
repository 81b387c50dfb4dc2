/* ONNX in QDQ form: the float graph, with a quantiser and a dequantiser on each stored value and int8 weights behind
 * dequantisers. Activations are uint8, for which every runtime has its fastest kernels. */
#include "formats/export.h"
#include "passes/passes.h"
#include "quantize/placement.h"
#include "quantize/scales.h"

struct rewriter {
    const struct quantizer *quantizer;
    struct placement placement;
    struct builder builder;
    /* By the id of a value of the float graph: what a float node reads of it, and what an integer node does. */
    struct value **floats, **dequantized;
};

static const char *name_of(const struct value *value, const char *otherwise) {
    const char *name = value->name;
    for (const struct origin *origin = value->origins; origin && !name; origin = origin->next)
        name = origin->source->name;
    return name ? name : otherwise;
}

static struct value *named(struct builder *builder, struct value *value, const char *stem, const char *ending) {
    if (value && !(value->name = arena_format(builder->arena, "%s%s", stem, ending)))
        builder_fail(builder, ASSAY_NO_RESOURCES, "out of memory");
    return value;
}

/* The zero points are zeros, unless one is given. */
static const struct quantization *new_quantization(struct builder *builder, const float *scales, size_t count,
                                                   int32_t axis, int64_t zero_point) {
    struct quantization *quantization = builder_allocate(builder, 1, sizeof *quantization);
    float *own_scales = builder_allocate(builder, count, sizeof *own_scales);
    int64_t *zero_points = builder_allocate(builder, count, sizeof *zero_points);
    if (!quantization || !own_scales || !zero_points)
        return NULL;
    zero_points[0] = zero_point;
    *quantization = (struct quantization){count, axis, memcpy(own_scales, scales, count * sizeof *scales), zero_points};
    return quantization;
}

static struct value *dequantize(struct builder *builder, struct value *stored, const char *stem) {
    named(builder, stored, stem, "_quantized");
    return named(builder, BUILD(builder, &op_dequantize, &(struct cast_attrs){ASSAY_FLOAT32}, stored), stem,
                 "_dequantized");
}

/* Makes `copy` stand for `value`, and stores it if that is planned. */
static void bind(struct rewriter *rewriter, const struct value *value, struct value *copy) {
    struct builder *builder = &rewriter->builder;
    const struct storage *storage = &rewriter->placement.storages[value->id];
    specialize_bind(builder, value, copy, rewriter->floats);
    if (!storage->is_stored || !copy)
        return;
    const char *stem = name_of(value, value->source ? value->source->info.name : "tensor");
    struct byte_scale scale = scale_for_range(storage->range);
    struct type type = {.dtype = ASSAY_UINT8,
                        .quantization = new_quantization(builder, &scale.scale, 1, 0, scale.zero_point - INT8_MIN)};
    builder->source = NULL;
    const struct node *quantize = builder_node(
        builder, &(struct node_spec){.op = &op_quantize, .inputs = &copy, .input_count = 1, .result = &type});
    rewriter->dequantized[value->id] = dequantize(builder, quantize ? quantize->outputs[0] : NULL, stem);
    if (!storage->is_only_integer)
        return;
    rewriter->floats[value->id] = rewriter->dequantized[value->id];
    if (graph_has_output(rewriter->quantizer->graph, value)) /* whose name goes to the dequantiser's result */
        named(builder, copy, stem, "_float");
}

/* ---- Products ---- */

/* A layer that is applied several times keeps one copy of its weights, but only where that saves much: ONNX Runtime
 * cannot give shared weights to its exact kernels. */
enum { SMALLEST_SHARED_WEIGHTS = 1 << 16 };

static struct value *store_weights(struct rewriter *rewriter, const struct node *node, int32_t axis,
                                   const struct integer_weights *integers, bool transposes) {
    struct builder *builder = &rewriter->builder;
    const struct value *weights = node->inputs[LINEAR_WEIGHTS];
    struct value *stored =
        builder_constant(builder, &(struct type){ASSAY_INT8, weights->type.shape, NULL}, integers->weights);
    if (transposes)
        stored = value_fold(builder, BUILD(builder, &op_transpose, NULL, stored));
    const struct quantization *quantization =
        new_quantization(builder, integers->scales, integers->scale_count, transposes ? 1 : axis, 0);
    if (!stored || !quantization)
        return NULL;
    stored->type.quantization = quantization;
    struct value **earlier = &rewriter->dequantized[weights->id];
    const struct value *earlier_stored = *earlier ? (*earlier)->producer->inputs[0] : NULL;
    if (earlier_stored && type_bytes(&stored->type) >= SMALLEST_SHARED_WEIGHTS &&
        type_equal(&earlier_stored->type, &stored->type) &&
        memcmp(earlier_stored->data, stored->data, type_bytes(&stored->type)) == 0)
        return *earlier;
    named(builder, stored, node->source->info.name, "_weights");
    return *earlier = dequantize(builder, stored, name_of(weights, stored->name ? stored->name : ""));
}

static struct value *store_bias(struct builder *builder, const struct node *node,
                                const struct integer_weights *integers) {
    const struct value *bias = node->inputs[LINEAR_BIAS];
    struct type type = {ASSAY_INT32, bias->type.shape,
                        new_quantization(builder, integers->bias_scales, integers->scale_count, 0, 0)};
    struct value *stored =
        named(builder, builder_constant(builder, &type, integers->bias), node->source->info.name, "_bias");
    return stored && stored->name ? dequantize(builder, stored, name_of(bias, stored->name)) : NULL;
}

/* Puts dequantised integers in the place of the product's constants. */
static void store_constants(struct rewriter *rewriter, const struct node *node, struct node_spec *spec,
                            struct value **inputs) {
    static const struct matmul_attrs UNTRANSPOSED = {0};
    struct builder *builder = &rewriter->builder;
    const struct value *x = node->inputs[LINEAR_X], *weights = node->inputs[LINEAR_WEIGHTS];
    const struct value *bias = node_input(node, LINEAR_BIAS);
    bool has_rows = node->op == &op_conv || ((const struct matmul_attrs *)node->attrs)->transpose_weights;
    struct float_weights floats = {.weights = weights->data,
                                   .shape = weights->type.shape,
                                   .channel_axis = has_rows ? 0 : 1,
                                   .bias = bias ? bias->data : NULL,
                                   .bias_count = bias ? shape_count(&bias->type.shape) : 0,
                                   .input_scale = scale_for_range(rewriter->placement.storages[x->id].range).scale};
    struct integer_weights integers;
    builder->status = quantize_weights(&floats, builder->arena, &integers, builder->error);
    if (builder->status != ASSAY_OK) {
        error_name_node(builder->error, node);
        return;
    }
    correct_bias(node, &rewriter->quantizer->calibrations[x->id], &floats, &integers);
    /* Only Gemm, which needs a matrix, takes its weights transposed; a Transpose node would stand in fusion's way. */
    bool transposes = node->op == &op_matmul && has_rows && x->type.shape.rank != 2;
    if (transposes)
        spec->attrs = &UNTRANSPOSED;
    builder->source = NULL;
    inputs[LINEAR_WEIGHTS] = store_weights(rewriter, node, floats.channel_axis, &integers, transposes);
    if (bias)
        inputs[LINEAR_BIAS] = store_bias(builder, node, &integers);
}

/* ---- The graph ---- */

static void rewrite_node(struct rewriter *rewriter, const struct node *node) {
    struct builder *builder = &rewriter->builder;
    enum role role = rewriter->placement.roles[node->id];
    struct value **inputs = builder_allocate(builder, node->input_count, sizeof(struct value *));
    if (!inputs)
        return;
    for (size_t i = 0; i < node->input_count; i++)
        inputs[i] = input_set_has(stored_inputs(node, role), i)
                        ? rewriter->dequantized[node->inputs[i]->id]
                        : specialize_value(builder, node->inputs[i], rewriter->floats);
    struct node_spec spec = node_spec_of(node, inputs);
    if (role == ROLE_PRODUCT && builder->status == ASSAY_OK)
        store_constants(rewriter, node, &spec, inputs);
    builder->source = node->source;
    const struct node *copy = builder_node(builder, &spec);
    for (size_t i = 0; copy && i < node->output_count; i++)
        bind(rewriter, node->outputs[i], copy->outputs[i]);
}

assay_status quantize_to_onnx(const struct quantizer *quantizer, const bool *keep_float, struct arena *arena,
                              struct quantized_model *made, assay_error *error) {
    const struct graph *graph = quantizer->graph;
    struct rewriter rewriter = {.quantizer = quantizer,
                                .builder = builder_start(arena, error),
                                .floats = ARENA_ARRAY(arena, struct value *, graph->values.count),
                                .dequantized = ARENA_ARRAY(arena, struct value *, graph->values.count)};
    struct builder *builder = &rewriter.builder;
    if (!rewriter.floats || !rewriter.dequantized ||
        !place_quantizers(quantizer, keep_float, arena, &rewriter.placement))
        return fail_no_memory(error);
    if (graph->state.count > 0)
        return FAIL(error, ASSAY_UNSUPPORTED, "state that lasts from run to run cannot be written as ONNX");
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const struct value *input = graph->inputs.items[i];
        bind(&rewriter, input, builder_input(builder, input->name, &input->type));
    }
    for (size_t n = 0; n < graph->nodes.count && builder->status == ASSAY_OK; n++) {
        const struct node *node = graph->nodes.items[n];
        rewrite_node(&rewriter, node);
        enum role role = rewriter.placement.roles[n];
        if (role != ROLE_FLOAT && role != ROLE_CLIP && node->source)
            made->is_integer[node->source->index] = true;
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        builder_output(builder, specialize_value(builder, graph->outputs.items[i], rewriter.floats));
    TRY(builder->status);
    return onnx_export(&quantizer->model->imported, builder->graph, arena, &made->file, error);
}
