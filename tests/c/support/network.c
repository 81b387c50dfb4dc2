#include "support/network.h"

static void *allocated(void *memory) {
    if (!memory)
        FAIL_TEST("out of memory");
    return memory;
}

static struct value *built(const struct network *network, struct value *value) {
    ASSERT_OK(network->builder.status);
    return allocated(value);
}

struct network network_start(uint64_t seed, const assay_allocator *allocator) {
    struct network network = {.random = {seed}};
    ASSERT_OK(model_create(allocator, &network.model, &test_error));
    network.builder = builder_start(&network.model->arena, &test_error);
    return network;
}

static const assay_value_info *declaration(struct network *network, const struct value *value) {
    assay_value_info *info = allocated(ARENA_NEW(&network->model->arena, assay_value_info));
    *info = (assay_value_info){.name = value->name, .dtype = value->type.dtype, .shape = value->type.shape};
    return info;
}

void network_output(struct network *network, struct value *value) {
    builder_output(&network->builder, value);
    const assay_value_info *info = declaration(network, built(network, value));
    assert_true(LIST_PUSH(&network->model->arena, &network->model->imported.outputs, info));
}

void network_finish(struct network *network, struct value *output) {
    if (output)
        network_output(network, output);
    ASSERT_OK(network->builder.status);
    struct imported_model *imported = &network->model->imported;
    imported->graph = network->builder.graph;
    imported->format = "built by a test";
    imported->producer = "";
    ASSERT_OK(model_finish(network->model, &test_error));
}

void network_close(struct network *network) {
    assay_model_close(network->model);
}

static double draw(struct random *random, enum fill fill) {
    if (fill == FILL_ZEROS || fill == FILL_ONES)
        return fill == FILL_ONES;
    return random_real(random, fill == FILL_SIGNED ? -1 : 0, 1);
}

static void *filled(struct network *network, const struct type *type, enum fill fill, double scale) {
    char *data = allocated(arena_data(&network->model->arena, type_bytes(type)));
    size_t count = shape_count(&type->shape), size = assay_dtype_size(type->dtype);
    for (size_t i = 0; i < count; i++) {
        union cell cell;
        if (dtype_is_float(type->dtype))
            cell.real = scale * draw(&network->random, fill);
        else
            cell.integer = (int64_t)(random_bits(&network->random) >> (type->dtype == ASSAY_BOOL ? 63 : 0));
        cells_store(type->dtype, &cell, 1, data + i * size);
    }
    return data;
}

struct value *network_input(struct network *network, assay_dtype dtype, assay_shape shape) {
    struct imported_model *imported = &network->model->imported;
    size_t index = imported->inputs.count;
    if (index == MAX_NETWORK_INPUTS)
        FAIL_TEST("too many inputs");
    struct type type = {.dtype = dtype, .shape = shape};
    const char *name = arena_format(imported->arena, "input%zu", index);
    struct value *input = built(network, builder_input(&network->builder, name, &type));
    const assay_value_info *info = declaration(network, input);
    assert_true(LIST_PUSH(imported->arena, &imported->inputs, info));
    if (shape_is_known(&shape))
        network->inputs[index] = (assay_tensor){dtype, shape, filled(network, &type, network->input_fill, 1)};
    return input;
}

struct value *float_input(struct network *network, assay_shape shape) {
    return network_input(network, ASSAY_FLOAT32, shape);
}

void *input_data(const struct network *network, const struct value *input) {
    const struct graph *graph = network->builder.graph;
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (graph->inputs.items[i] == input)
            return network->inputs[i].data;
    FAIL_TEST("\"%s\" is not an input", input->name);
}

assay_tensor network_data(struct network *network, assay_shape shape) {
    struct type type = {.dtype = ASSAY_FLOAT32, .shape = shape};
    return (assay_tensor){ASSAY_FLOAT32, shape, filled(network, &type, network->input_fill, 1)};
}

struct value *network_weights(struct network *network, assay_shape shape, double scale) {
    struct type type = {.dtype = ASSAY_FLOAT32, .shape = shape};
    const void *data = filled(network, &type, network->weight_fill, scale);
    return built(network, builder_constant(&network->builder, &type, data));
}

struct value *network_constant(struct network *network, assay_dtype dtype, assay_shape shape, const double *values) {
    void *data;
    struct value *constant =
        built(network, builder_new_constant(&network->builder, &(struct type){.dtype = dtype, .shape = shape}, &data));
    for (size_t i = 0; i < shape_count(&shape); i++) {
        union cell cell = cell_from_real(dtype, values[i]);
        cells_store(dtype, &cell, 1, (char *)data + i * assay_dtype_size(dtype));
    }
    return constant;
}

struct value *network_vector(struct network *network, assay_dtype dtype, const double *values, size_t count) {
    return network_constant(network, dtype, SHAPE((int64_t)count), values);
}

struct node *network_node(struct network *network, const char *name, const struct node_spec *spec) {
    struct imported_model *imported = &network->model->imported;
    struct source_node *source = allocated(ARENA_NEW(imported->arena, struct source_node));
    source->index = imported->nodes.count;
    source->info.op_type = spec->op->name;
    source->info.name = name ? name : arena_format(imported->arena, "%s%zu", spec->op->name, source->index);
    assert_true(LIST_PUSH(imported->arena, &imported->nodes, source));

    network->builder.source = source;
    struct node *node = builder_node(&network->builder, spec);
    network->builder.source = NULL; /* constants are the file's initialisers */
    ASSERT_OK(network->builder.status);
    node->outputs[0]->name = source->info.name;
    for (size_t i = 1; i < node->output_count; i++)
        node->outputs[i]->name = arena_format(imported->arena, "%s:%zu", source->info.name, i);
    return node;
}

struct value *network_apply(struct network *network, const char *name, const struct op *op, const void *attrs,
                            struct value *const *inputs, size_t input_count) {
    struct node_spec spec = {.op = op, .attrs = attrs, .inputs = inputs, .input_count = input_count};
    return network_node(network, name, &spec)->outputs[0];
}
