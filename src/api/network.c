/* A network's life, its names, and the tensors that it starts from. */
#include "api/network.h"

#include "formats/built.h"
#include "ops/rules.h"
#include "train/initial_weights.h"

#include <string.h>

/* The least, and a prime that no layer is likely to have for a size. */
static const int64_t STAND_IN_BATCHES[SHADOW_COUNT] = {1, 1009};

assay_status assay_network_create(const assay_network_options *given, assay_network **created, assay_error *error) {
    if (!created)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "assay_network_create needs a place for the network");
    *created = NULL;
    assay_network_options options;
    assay_model *model;
    TRY(options_copy(&options, sizeof options, given, error));
    TRY(model_create(options.allocator, &model, error));
    struct arena arena = {.allocator = &model->allocator};
    assay_network *network = ARENA_NEW(&arena, assay_network);
    if (!network) {
        assay_model_close(model);
        return fail_no_memory(error);
    }
    *network = (assay_network){.arena = arena, .model = model, .twister = initial_weights_start(options.seed)};
    network->builder = builder_start(&model->arena, &network->error);
    network->builder.shares_data = true;
    network->shadow_builder = builder_start(&network->arena, &network->error);
    if (network->builder.status != ASSAY_OK || network->shadow_builder.status != ASSAY_OK) {
        assay_network_close(network);
        return fail_no_memory(error);
    }
    *created = network;
    return ASSAY_OK;
}

void assay_network_close(assay_network *network) {
    if (!network)
        return;
    assay_model *model = network->model;
    struct arena arena = network->arena;
    arena_release(&arena);
    assay_model_close(model);
}

assay_status assay_network_status(const assay_network *network, assay_error *error) {
    if (!network)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "the network is NULL");
    if (error && network->builder.status != ASSAY_OK)
        *error = network->error;
    return network->builder.status;
}

const assay_value_info *assay_value_describe(const assay_value *value) {
    return value ? &value->info : NULL;
}

/* ---- Failures and names ---- */

static bool is_sound(const assay_network *network) {
    return network && network->builder.status == ASSAY_OK;
}

static bool has_memory(assay_network *network, bool allocated) {
    if (!allocated)
        builder_fail(&network->builder, ASSAY_NO_RESOURCES, "out of memory");
    return allocated && is_sound(network);
}

static void fail_by_name(assay_network *network, assay_status status) {
    network->builder.status = status;
    if (network->builder.source)
        error_name_node(&network->error, &(struct node){.source = network->builder.source});
    else if (network->name)
        error_prefix(&network->error, "%s \"%s\"", network->kind, network->name);
}

bool net_accept(assay_network *network, assay_status checked) {
    if (checked != ASSAY_OK && is_sound(network))
        fail_by_name(network, checked);
    return checked == ASSAY_OK && is_sound(network);
}

assay_value *net_refuse(assay_network *network, const char *format, ...) {
    if (!is_sound(network))
        return NULL;
    va_list arguments;
    va_start(arguments, format);
    error_set_v(&network->error, ASSAY_BAD_ARGUMENT, format, arguments);
    va_end(arguments);
    fail_by_name(network, ASSAY_BAD_ARGUMENT);
    return NULL;
}

static bool is_taken(const assay_network *network, const char *name) {
    return map_get(&network->names, name, strlen(name)) != NULL;
}

/* `name` is NULL if memory has run out. */
static bool take_name(assay_network *network, const char *name) {
    if (name && is_taken(network, name))
        net_refuse(network, "the name \"%s\" is taken", name);
    return has_memory(network, name && map_put(&network->names, &network->arena, name, strlen(name), network));
}

static bool is_open_to_change(assay_network *network) {
    if (!is_sound(network))
        return false;
    network->builder.source = NULL;
    network->name = NULL;
    if (network->is_finished)
        net_refuse(network, "the network is finished already");
    return is_sound(network);
}

static bool begin_named(assay_network *network, const char *given, const char *kind) {
    if (!is_open_to_change(network))
        return false;
    if (given && !*given)
        return net_refuse(network, "%s: a name cannot be empty", kind);
    struct arena *arena = network->builder.arena;
    size_t number = network->names.count;
    const char *name;
    do
        name = given ? arena_string(arena, given, strlen(given)) : arena_format(arena, "%s_%zu", kind, number++);
    while (!given && name && is_taken(network, name));
    if (!take_name(network, name))
        return false;
    network->kind = kind;
    network->name = name;
    return true;
}

bool net_begin(assay_network *network, const char *name, const char *op_type, assay_value *const *operands,
               size_t count) {
    if (!begin_named(network, name, op_type))
        return false;
    network->shadow_builder.source =
        built_add_source(&network->model->imported, &network->builder, network->name, op_type);
    for (size_t i = 0; i < count && is_sound(network); i++)
        if (!operands || !operands[i])
            net_refuse(network, "operand %zu is NULL", i);
    return is_sound(network);
}

assay_value *net_refuse_kind(assay_network *network, const char *name, const char *family, int kind) {
    return net_begin(network, name, family, NULL, 0) ? net_refuse(network, "there is no kind %d", kind) : NULL;
}

static assay_value *with_name(assay_value *value, const char *name) {
    if (value)
        value->info.name = value->real->name = name;
    return value;
}

assay_value *net_end(assay_network *network, assay_value *result) {
    return with_name(result, network->name);
}

/* ---- Values and their shadows ---- */

/* Without shadows, the value is settled. */
static assay_value *new_value(assay_network *network, struct value *real, struct value *const *shadows) {
    assay_value *value = real ? ARENA_NEW(&network->arena, assay_value) : NULL;
    if (!has_memory(network, value != NULL))
        return NULL;
    *value = (assay_value){.network = network, .real = real, .info.dtype = real->type.dtype};
    for (int i = 0; i < SHADOW_COUNT; i++)
        value->shadows[i] = shadows ? shadows[i] : real;
    const assay_shape *small = &value->shadows[0]->type.shape, *large = &value->shadows[1]->type.shape;
    value->info.shape.rank = small->rank;
    for (int axis = 0; axis < small->rank; axis++) {
        value->info.shape.dims[axis] = small->dims[axis] == large->dims[axis] ? small->dims[axis] : ASSAY_OPEN;
        if (small->dims[axis] == STAND_IN_BATCHES[0] && large->dims[axis] == STAND_IN_BATCHES[1])
            value->info.dim_names[axis] = "batch";
    }
    return value;
}

static bool shadow_is_sound(assay_network *network, int shadow) {
    network->builder.status = network->shadow_builder.status;
    if (!is_sound(network) && network->builder.status != ASSAY_NO_RESOURCES)
        error_append(&network->error, " (with %d for the open batch size)", (int)STAND_IN_BATCHES[shadow]);
    return is_sound(network);
}

assay_value *net_apply(assay_network *network, const struct op *op, const void *attrs, assay_value *const *inputs,
                       size_t count) {
    struct value **operands = ARENA_ARRAY(&network->arena, struct value *, count);
    if (!has_memory(network, operands != NULL))
        return NULL;
    for (size_t i = 0; i < count; i++) {
        if (inputs[i] && inputs[i]->network != network)
            return net_refuse(network, "\"%s\" belongs to another network", inputs[i]->info.name);
        operands[i] = inputs[i] ? inputs[i]->real : NULL;
    }
    struct value *real = builder_apply(&network->builder, op, attrs, operands, count), *shadows[SHADOW_COUNT];
    if (!real || shape_is_known(&real->type.shape))
        return new_value(network, real, NULL);
    for (int shadow = 0; shadow < SHADOW_COUNT; shadow++) {
        for (size_t i = 0; i < count; i++)
            operands[i] = inputs[i] ? inputs[i]->shadows[shadow] : NULL;
        shadows[shadow] = builder_apply(&network->shadow_builder, op, attrs, operands, count);
        if (!shadow_is_sound(network, shadow))
            return NULL;
    }
    return new_value(network, real, shadows);
}

assay_value *net_integers(assay_network *network, const int64_t *integers, size_t count) {
    return new_value(network, builder_integers(&network->builder, integers, count), NULL);
}

/* ---- Inputs, constants and parameters ---- */

static bool accept_type(assay_network *network, const struct type *type) {
    if (dtype_traits(type->dtype)->kind == KIND_NONE || type->dtype == ASSAY_LIST)
        net_refuse(network, "%d is not an element type", (int)type->dtype);
    return is_sound(network) && net_accept(network, shape_check(&type->shape, ASSAY_BAD_ARGUMENT, &network->error));
}

assay_value *assay_network_input(assay_network *network, const char *name, assay_dtype dtype,
                                 const assay_shape *shape) {
    if (!begin_named(network, name, "input"))
        return NULL;
    if (!shape)
        return net_refuse(network, "it needs a shape");
    for (int axis = 1; axis < shape->rank && axis < ASSAY_MAX_RANK; axis++)
        if (shape->dims[axis] == ASSAY_OPEN)
            return net_refuse(network, "only the first dimension may be open");
    bool is_open = shape->rank > 0 && shape->dims[0] == ASSAY_OPEN;
    struct value *shadows[SHADOW_COUNT];
    for (int shadow = 0; shadow < SHADOW_COUNT; shadow++) {
        struct type type = {.dtype = dtype, .shape = *shape};
        if (is_open)
            type.shape.dims[0] = STAND_IN_BATCHES[shadow];
        if (!accept_type(network, &type))
            return NULL;
        shadows[shadow] = builder_input(&network->shadow_builder, network->name, &type);
        if (!shadow_is_sound(network, shadow))
            return NULL;
    }
    struct value *real = builder_input(&network->builder, network->name, &(struct type){dtype, *shape, NULL});
    return net_end(network, new_value(network, real, shadows));
}

/* The caller fills in *data. */
static assay_value *new_tensor(assay_network *network, const struct type *type, enum weight_claim claim, void **data) {
    *data = accept_type(network, type) ? arena_data(network->builder.arena, type_bytes(type)) : NULL;
    struct value *real = has_memory(network, *data != NULL) ? builder_constant(&network->builder, type, *data) : NULL;
    if (!real)
        return NULL;
    real->claim = claim;
    real->source = NULL;
    network->model->imported.weight_bytes += type_bytes(type);
    return new_value(network, real, NULL);
}

assay_value *assay_network_constant(assay_network *network, const char *name, const assay_tensor *tensor) {
    if (!begin_named(network, name, "constant"))
        return NULL;
    if (!tensor)
        return net_refuse(network, "it needs a tensor");
    struct type type = {.dtype = tensor->dtype, .shape = tensor->shape};
    void *data;
    assay_value *constant = new_tensor(network, &type, CLAIM_CONSTANT, &data);
    if (constant && type_bytes(&type)) {
        if (!tensor->data)
            return net_refuse(network, "the tensor has no data");
        memcpy(data, tensor->data, type_bytes(&type));
    }
    return net_end(network, constant);
}

static assay_value *new_parameter(assay_network *network, const assay_shape *shape,
                                  const assay_parameter_options *start) {
    void *data;
    assay_value *parameter = new_tensor(network, &(struct type){ASSAY_FLOAT32, *shape, NULL}, CLAIM_PARAMETER, &data);
    if (!parameter)
        return NULL;
    float *elements = data;
    size_t count = shape_count(shape);
    if (start->fan_in)
        initial_weights_draw(&network->twister, start->fan_in, elements, count);
    for (size_t i = 0; i < count && !start->fan_in; i++)
        elements[i] = start->values ? start->values[i] : start->fill;
    return parameter;
}

assay_value *assay_network_parameter(assay_network *network, const char *name, const assay_shape *shape,
                                     const assay_parameter_options *options) {
    assay_parameter_options start;
    if (!begin_named(network, name, "parameter") ||
        !net_accept(network, options_copy(&start, sizeof start, options, &network->error)))
        return NULL;
    if (!shape)
        return net_refuse(network, "it needs a shape");
    if ((start.values != NULL) + (start.fan_in != 0) + (start.fill != 0) > 1)
        return net_refuse(network, "only one of values, fan_in and fill may be set");
    return net_end(network, new_parameter(network, shape, &start));
}

assay_value *net_parameter(assay_network *network, const char *suffix, const assay_shape *shape,
                           assay_parameter_options start) {
    const char *name = arena_format(network->builder.arena, "%s.%s", network->name, suffix);
    return take_name(network, name) ? with_name(new_parameter(network, shape, &start), name) : NULL;
}

/* ---- Finishing ---- */

/* The graph knows less of open shapes than the network does. */
static void redeclare(assay_network *network, const assay_value_info **declared, const assay_value_info *info) {
    const assay_value_info *copy = arena_copy(network->builder.arena, info, sizeof *info);
    if (has_memory(network, copy != NULL))
        *declared = copy;
}

static void add_outputs(assay_network *network, assay_value *const *outputs, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!outputs[i] || outputs[i]->network != network) {
            net_refuse(network, "output %zu is no value of this network", i);
            return;
        }
        for (size_t earlier = 0; earlier < i; earlier++)
            if (outputs[earlier] == outputs[i])
                net_refuse(network, "\"%s\" is an output twice", outputs[i]->info.name);
        builder_output(&network->builder, outputs[i]->real);
    }
}

static void finish_model(assay_network *network, assay_value *const *outputs, size_t count) {
    struct imported_model *imported = &network->model->imported;
    add_outputs(network, outputs, count);
    if (!net_accept(network, built_finish(imported, &network->builder, "built in code")))
        return;
    for (size_t i = 0; i < imported->inputs.count; i++) {
        assay_value_info info = *imported->inputs.items[i];
        info.dim_names[0] = shape_is_known(&info.shape) ? NULL : "batch";
        redeclare(network, &imported->inputs.items[i], &info);
    }
    for (size_t i = 0; i < count; i++)
        redeclare(network, &imported->outputs.items[i], &outputs[i]->info);
    network->is_finished = is_sound(network) && net_accept(network, model_finish(network->model, &network->error));
}

assay_status assay_network_finish(assay_network *network, assay_value *const *outputs, size_t output_count,
                                  assay_model **model, assay_error *error) {
    if (model)
        *model = NULL;
    TRY(assay_network_status(network, error));
    if (!model || !outputs || output_count == 0)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "assay_network_finish needs outputs and a place for the model");
    if (is_open_to_change(network))
        finish_model(network, outputs, output_count);
    TRY(assay_network_status(network, error));
    *model = (assay_model *)model_retain(network->model);
    return ASSAY_OK;
}
