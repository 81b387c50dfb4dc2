/* An nnfw session's inputs and outputs: their types, shapes and buffers. */
#include "compat/nnfw_session.h"

#include <stdlib.h>
#include <string.h>

static const char *const NOUNS[NNFW_SIDES] = {"input", "output"};

/* The first that fits is the one reported. */
static const assay_dtype DTYPES[] = {
    [NNFW_TYPE_TENSOR_FLOAT32] = ASSAY_FLOAT32,
    [NNFW_TYPE_TENSOR_INT32] = ASSAY_INT32,
    [NNFW_TYPE_TENSOR_QUANT8_ASYMM] = ASSAY_UINT8,
    [NNFW_TYPE_TENSOR_BOOL] = ASSAY_BOOL,
    [NNFW_TYPE_TENSOR_UINT8] = ASSAY_UINT8,
    [NNFW_TYPE_TENSOR_INT64] = ASSAY_INT64,
    [NNFW_TYPE_TENSOR_QUANT8_ASYMM_SIGNED] = ASSAY_INT8,
    [NNFW_TYPE_TENSOR_QUANT16_SYMM_SIGNED] = ASSAY_INT16,
};
enum { TYPE_COUNT = sizeof DTYPES / sizeof *DTYPES };

static assay_shape with_ones_for_open(assay_shape shape) {
    shape.rank = shape.rank == ASSAY_OPEN ? 0 : shape.rank;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = shape.dims[axis] == ASSAY_OPEN ? 1 : shape.dims[axis];
    return shape;
}

static bool fits(const assay_shape *pattern, const assay_shape *shape) {
    for (int axis = 0; axis < pattern->rank && axis < shape->rank; axis++)
        if (pattern->dims[axis] != ASSAY_OPEN && pattern->dims[axis] != shape->dims[axis])
            return false;
    return pattern->rank == ASSAY_OPEN || pattern->rank == shape->rank;
}

static bool create_side(struct nnfw_ports *ports, const assay_value_info *const *values, size_t count) {
    ports->items = calloc(count ? count : 1, sizeof *ports->items);
    ports->count = ports->items ? count : 0;
    for (size_t i = 0; i < ports->count; i++)
        ports->items[i] = (struct nnfw_port){.declared = values[i], .shape = with_ones_for_open(values[i]->shape)};
    return ports->items;
}

bool nnfw_create_ports(nnfw_session *session) {
    const assay_model_info *info = assay_model_describe(session->model);
    return create_side(&session->ports[NNFW_INPUTS], info->inputs, info->input_count) &&
           create_side(&session->ports[NNFW_OUTPUTS], info->outputs, info->output_count);
}

void nnfw_release_ports(nnfw_session *session) {
    for (struct nnfw_ports *ports = session->ports; ports < session->ports + NNFW_SIDES; ports++) {
        for (size_t i = 0; i < ports->count; i++)
            assay_tensor_free(ports->items[i].staging);
        free(ports->items);
        *ports = (struct nnfw_ports){0};
    }
}

static assay_status stage_input(nnfw_session *session, size_t index) {
    struct nnfw_port *port = &session->ports[NNFW_INPUTS].items[index];
    assay_tensor_free(port->staging);
    port->staging = NULL;
    assay_status status = assay_tensor_create(port->declared->dtype, &port->shape, &port->staging, &session->error);
    return status == ASSAY_OK ? assay_session_set_input(session->assay, index, port->staging, &session->error) : status;
}

static void learn_output_shape(struct nnfw_port *port, const assay_profile *plan) {
    for (size_t i = 0; i < plan->step_count; i++) {
        const assay_step_info *step = plan->steps[i]->step;
        if (step->output_name && strcmp(step->output_name, port->declared->name) == 0)
            port->shape = with_ones_for_open(step->output_shape);
    }
}

assay_status nnfw_plan(nnfw_session *session) {
    assay_status status = ASSAY_OK;
    for (size_t i = 0; i < session->ports[NNFW_INPUTS].count && status == ASSAY_OK; i++)
        status = stage_input(session, i);
    assay_profile *plan = NULL;
    if (status == ASSAY_OK)
        status = assay_session_profile(session->assay, 0, &plan, &session->error);
    for (size_t i = 0; i < session->ports[NNFW_OUTPUTS].count && status == ASSAY_OK; i++)
        learn_output_shape(&session->ports[NNFW_OUTPUTS].items[i], plan);
    assay_profile_free(plan);
    return status;
}

/* `refusal` comes in as the verdict of nnfw_admit. NULL, with the reason there, if the call cannot go ahead. */
static struct nnfw_port *find_port(nnfw_session *session, enum nnfw_side side, uint32_t index, NNFW_STATUS *refusal) {
    if (*refusal)
        return NULL;
    if (index < session->ports[side].count)
        return &session->ports[side].items[index];
    *refusal = nnfw_fail(session, NNFW_STATUS_ERROR, "there is no %s %u: the model has %zu", NOUNS[side], index,
                         session->ports[side].count);
    return NULL;
}

static NNFW_STATUS count_ports(const nnfw_session *session, enum nnfw_side side, uint32_t *count) {
    NNFW_STATUS status = nnfw_admit(session, NNFW_WITH_MODEL, count);
    if (status == NNFW_STATUS_NO_ERROR)
        *count = (uint32_t)session->ports[side].count;
    return status;
}

static NNFW_STATUS find_index(nnfw_session *session, enum nnfw_side side, const char *name, uint32_t *index) {
    NNFW_STATUS refusal = nnfw_admit(session, NNFW_WITH_MODEL, name && index);
    if (refusal)
        return refusal;
    for (uint32_t i = 0; i < session->ports[side].count; i++) {
        if (strcmp(name, session->ports[side].items[i].declared->name) == 0) {
            *index = i;
            return NNFW_STATUS_NO_ERROR;
        }
    }
    return nnfw_fail(session, NNFW_STATUS_ERROR, "the model has no %s \"%s\"", NOUNS[side], name);
}

static NNFW_STATUS describe_port(nnfw_session *session, enum nnfw_side side, uint32_t index, nnfw_tensorinfo *info) {
    NNFW_STATUS refusal = nnfw_admit(session, NNFW_WITH_MODEL, info);
    const struct nnfw_port *port = find_port(session, side, index, &refusal);
    if (!port)
        return refusal;
    int type = 0;
    while (type < TYPE_COUNT && DTYPES[type] != port->declared->dtype)
        type++;
    if (type == TYPE_COUNT)
        return nnfw_fail(session, NNFW_STATUS_UNSUPPORTED_DATA_TYPE, "%s %u is %s, for which nnfw has no type",
                         NOUNS[side], index, assay_dtype_name(port->declared->dtype));
    *info = (nnfw_tensorinfo){.dtype = (NNFW_TYPE)type, .rank = port->shape.rank};
    for (int axis = 0; axis < port->shape.rank; axis++) {
        if (axis == NNFW_MAX_RANK || port->shape.dims[axis] > INT32_MAX)
            return nnfw_fail(session, NNFW_STATUS_ERROR, "the shape of %s %u is beyond nnfw", NOUNS[side], index);
        info->dims[axis] = (int32_t)port->shape.dims[axis];
    }
    return NNFW_STATUS_NO_ERROR;
}

static NNFW_STATUS set_buffer(nnfw_session *session, enum nnfw_side side, uint32_t index, NNFW_TYPE type, void *buffer,
                              size_t length) {
    NNFW_STATUS refusal = nnfw_admit(session, NNFW_PREPARED, true);
    struct nnfw_port *port = find_port(session, side, index, &refusal);
    if (!port)
        return refusal;
    if (!buffer && length > 0)
        return nnfw_fail(session, NNFW_STATUS_ERROR, "the buffer of %s %u is NULL, but not empty", NOUNS[side], index);
    /* ONE takes no notice of the type, except that some releases quantise floats, which must not pass for bytes. */
    assay_dtype dtype = port->declared->dtype;
    if (type == NNFW_TYPE_TENSOR_FLOAT32 && (dtype == ASSAY_UINT8 || dtype == ASSAY_INT8 || dtype == ASSAY_INT16))
        return nnfw_fail(session, NNFW_STATUS_UNSUPPORTED_DATA_TYPE, "%s %u is %s, and floats are not converted",
                         NOUNS[side], index, assay_dtype_name(dtype));
    port->buffer = buffer;
    port->length = length;
    return NNFW_STATUS_NO_ERROR;
}

static NNFW_STATUS set_layout(nnfw_session *session, enum nnfw_side side, uint32_t index, NNFW_LAYOUT layout) {
    NNFW_STATUS refusal = nnfw_admit(session, NNFW_PREPARED, true);
    struct nnfw_port *port = find_port(session, side, index, &refusal);
    if (!port)
        return refusal;
    if ((unsigned)layout > NNFW_LAYOUT_CHANNELS_FIRST)
        return nnfw_fail(session, NNFW_STATUS_ERROR, "there is no layout %d", (int)layout);
    port->channels_first = layout == NNFW_LAYOUT_CHANNELS_FIRST;
    return NNFW_STATUS_NO_ERROR;
}

static bool read_shape(const nnfw_tensorinfo *info, assay_shape *shape) {
    *shape = (assay_shape){.rank = info->rank};
    for (int axis = 0; axis < info->rank; axis++) {
        if (axis == NNFW_MAX_RANK || info->dims[axis] <= 0)
            return false;
        shape->dims[axis] = info->dims[axis];
    }
    return info->rank > 0;
}

NNFW_STATUS nnfw_set_input_tensorinfo(nnfw_session *session, uint32_t index, const nnfw_tensorinfo *info) {
    NNFW_STATUS refusal = nnfw_admit(session, NNFW_LOADED | NNFW_PREPARED, info);
    struct nnfw_port *port = find_port(session, NNFW_INPUTS, index, &refusal);
    if (!port)
        return refusal;
    assay_shape shape;
    if (!read_shape(info, &shape))
        return nnfw_fail(session, NNFW_STATUS_ERROR, "a shape has 1 to %d dimensions, all positive", NNFW_MAX_RANK);
    char declared[128];
    if (!fits(&port->declared->shape, &shape))
        return nnfw_fail(session, NNFW_STATUS_ERROR, "the model fixes the shape of input %u at %s", index,
                         assay_shape_format(&port->declared->shape, declared, sizeof declared));
    bool changes = !fits(&port->shape, &shape);
    port->shape = shape;
    assay_status status = changes && session->state == NNFW_PREPARED ? nnfw_plan(session) : ASSAY_OK;
    /* Shapes that do not suit each other are for the run to refuse: another input's may be set next. */
    return nnfw_status_of(status == ASSAY_BAD_INPUT ? ASSAY_OK : status);
}

NNFW_STATUS nnfw_apply_tensorinfo(nnfw_session *session, uint32_t index, nnfw_tensorinfo info) {
    (void)session, (void)index, (void)info;
    return NNFW_STATUS_DEPRECATED_API;
}

NNFW_STATUS nnfw_input_size(nnfw_session *session, uint32_t *count) {
    return count_ports(session, NNFW_INPUTS, count);
}

NNFW_STATUS nnfw_output_size(nnfw_session *session, uint32_t *count) {
    return count_ports(session, NNFW_OUTPUTS, count);
}

NNFW_STATUS nnfw_input_tensorindex(nnfw_session *session, const char *name, uint32_t *index) {
    return find_index(session, NNFW_INPUTS, name, index);
}

NNFW_STATUS nnfw_output_tensorindex(nnfw_session *session, const char *name, uint32_t *index) {
    return find_index(session, NNFW_OUTPUTS, name, index);
}

NNFW_STATUS nnfw_input_tensorinfo(nnfw_session *session, uint32_t index, nnfw_tensorinfo *info) {
    return describe_port(session, NNFW_INPUTS, index, info);
}

NNFW_STATUS nnfw_output_tensorinfo(nnfw_session *session, uint32_t index, nnfw_tensorinfo *info) {
    return describe_port(session, NNFW_OUTPUTS, index, info);
}

NNFW_STATUS nnfw_set_input(nnfw_session *session, uint32_t index, NNFW_TYPE type, const void *buffer, size_t length) {
    return set_buffer(session, NNFW_INPUTS, index, type, (void *)buffer, length);
}

NNFW_STATUS nnfw_set_output(nnfw_session *session, uint32_t index, NNFW_TYPE type, void *buffer, size_t length) {
    return set_buffer(session, NNFW_OUTPUTS, index, type, buffer, length);
}

NNFW_STATUS nnfw_set_input_layout(nnfw_session *session, uint32_t index, NNFW_LAYOUT layout) {
    return set_layout(session, NNFW_INPUTS, index, layout);
}

NNFW_STATUS nnfw_set_output_layout(nnfw_session *session, uint32_t index, NNFW_LAYOUT layout) {
    return set_layout(session, NNFW_OUTPUTS, index, layout);
}
