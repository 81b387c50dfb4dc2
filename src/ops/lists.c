#include "ops/lists.h"

#include "base/arithmetic.h"
#include "graph/list.h"
#include "ops/rules.h"

#include <inttypes.h>
#include <string.h>

/* Each operator is called twice: without data in the result to find its shape, and then to fill it. */
struct list_call {
    const struct node *node;
    const struct list_attrs *attrs;
    const struct tensor *inputs;
    struct tensor result;
    assay_error *error;
};

static int64_t integer_at(const struct tensor *tensor, size_t index) {
    return constant_integer(&(struct value){.type = tensor->type, .data = tensor->data}, index);
}

static assay_status read_item(const struct list_call *call, size_t index, struct tensor *item) {
    if (!list_item(&call->inputs[0], index, item))
        return FAIL(call->error, ASSAY_BAD_INPUT, "item %zu of the list is malformed", index);
    return ASSAY_OK;
}

static assay_status read_item_of_result_dtype(const struct list_call *call, size_t index, struct tensor *item) {
    TRY(read_item(call, index, item));
    if (item->type.dtype != call->attrs->dtype)
        return FAIL(call->error, ASSAY_BAD_INPUT, "item %zu is %s, not %s", index, assay_dtype_name(item->type.dtype),
                    assay_dtype_name(call->attrs->dtype));
    return ASSAY_OK;
}

/* One of the first `places`, by default the last of them. */
static assay_status read_position(const struct list_call *call, size_t input, size_t places, size_t *position) {
    int64_t length = (int64_t)list_length(&call->inputs[0]), given = (int64_t)places - 1;
    if (node_input(call->node, input)) {
        if (shape_count(&call->inputs[input].type.shape) != 1)
            return FAIL(call->error, ASSAY_BAD_MODEL, "the position must be a single value, but has shape %s",
                        shape_text(&call->inputs[input].type.shape).text);
        given = integer_at(&call->inputs[input], 0);
    }
    if (given < -length || given >= (int64_t)places)
        return FAIL(call->error, ASSAY_BAD_INPUT, "a sequence of %" PRId64 " items has no position %" PRId64, length,
                    given);
    *position = (size_t)(given < 0 ? given + length : given);
    return ASSAY_OK;
}

/* ---- Making lists ---- */

/* Only counts its words while the result has no data. */
struct new_list {
    struct list_writer writer;
    struct tensor *result;
};

static struct new_list start_list(struct list_call *call, size_t count) {
    call->result.type = list_type(EMPTY_LIST_WORDS);
    struct new_list list = {.result = &call->result};
    if (call->result.data)
        list.writer = list_writer_start(call->result.data, count);
    return list;
}

static void add_item(struct new_list *list, const struct tensor *item) {
    list->result->type.shape.dims[0] += (int64_t)list_item_words(&item->type);
    if (list->result->data)
        list_writer_add(&list->writer, item);
}

static assay_status keep_items(const struct list_call *call, struct new_list *list, size_t first, size_t end) {
    for (size_t i = first; i < end; i++) {
        struct tensor item;
        TRY(read_item(call, i, &item));
        add_item(list, &item);
    }
    return ASSAY_OK;
}

static assay_status build(struct list_call *call) {
    struct new_list list = start_list(call, call->node->input_count);
    for (size_t i = 0; i < call->node->input_count; i++)
        add_item(&list, &call->inputs[i]);
    return ASSAY_OK;
}

static assay_status insert(struct list_call *call) {
    size_t count = list_length(&call->inputs[0]), position;
    TRY(read_position(call, 2, count + 1, &position));
    struct new_list list = start_list(call, count + 1);
    TRY(keep_items(call, &list, 0, position));
    add_item(&list, &call->inputs[1]);
    return keep_items(call, &list, position, count);
}

static assay_status erase(struct list_call *call) {
    size_t count = list_length(&call->inputs[0]), position;
    TRY(read_position(call, 1, count, &position));
    struct new_list list = start_list(call, count - 1);
    TRY(keep_items(call, &list, 0, position));
    return keep_items(call, &list, position + 1, count);
}

/* ---- Reading lists ---- */

static assay_status give_item(struct list_call *call, size_t position) {
    struct tensor item;
    TRY(read_item_of_result_dtype(call, position, &item));
    call->result.type.shape = item.type.shape;
    if (call->result.data)
        memcpy(call->result.data, item.data, type_bytes(&item.type));
    return ASSAY_OK;
}

static assay_status at(struct list_call *call) {
    size_t position;
    TRY(read_position(call, 1, list_length(&call->inputs[0]), &position));
    return give_item(call, position);
}

static assay_status unwrap(struct list_call *call) {
    if (list_length(&call->inputs[0]) == 0)
        return FAIL(call->error, ASSAY_BAD_INPUT, "the optional value is empty");
    return give_item(call, 0);
}

static assay_status length(struct list_call *call) {
    call->result.type.shape.rank = 0;
    if (call->result.data)
        *(int64_t *)call->result.data = (int64_t)list_length(&call->inputs[0]);
    return ASSAY_OK;
}

/* ---- Splitting and joining ---- */

/* The cells `start` to `start` + `size` - 1 along an axis of a whole tensor. */
struct part {
    const struct tensor *whole;
    int axis;
    int64_t start, size;
};

enum direction { OUT_OF_WHOLE, INTO_WHOLE };

static void copy_part(const struct part *part, char *dense, enum direction direction) {
    struct axis_split split = split_at_axis(&part->whole->type.shape, part->axis);
    size_t cell = split.inner * assay_dtype_size(part->whole->type.dtype), run = (size_t)part->size * cell;
    for (size_t i = 0; run > 0 && i < split.outer; i++, dense += run) {
        char *inside = (char *)part->whole->data + (i * split.length + (size_t)part->start) * cell;
        memcpy(direction == INTO_WHOLE ? inside : dense, direction == INTO_WHOLE ? dense : inside, run);
    }
}

static struct type part_type(const struct part *part, bool drops_axis) {
    struct type type = {.dtype = part->whole->type.dtype};
    const assay_shape *whole = &part->whole->type.shape;
    for (int i = 0; i < whole->rank; i++)
        if (i != part->axis || !drops_axis)
            type.shape.dims[type.shape.rank++] = i == part->axis ? part->size : whole->dims[i];
    return type;
}

static assay_status split(struct list_call *call) {
    const struct tensor *x = &call->inputs[0], *sizes = node_input(call->node, 1) ? &call->inputs[1] : NULL;
    TRY(check_axis(call->attrs->axis, x->type.shape.rank, call->error));
    struct part part = {.whole = x, .axis = resolve_axis(call->attrs->axis, x->type.shape.rank)};
    bool is_even = !sizes || sizes->type.shape.rank == 0;
    int64_t total = x->type.shape.dims[part.axis], even_size = sizes && is_even ? integer_at(sizes, 0) : 1;
    if (even_size < 1 || (sizes && sizes->type.shape.rank > 1))
        return FAIL(call->error, ASSAY_BAD_INPUT, "the sizes must be a vector, or a scalar above zero");
    size_t count = is_even ? (size_t)(total / even_size + (total % even_size != 0)) : shape_count(&sizes->type.shape);

    struct new_list list = start_list(call, count);
    size_t done = 0;
    /* Even an empty tensor can have a long axis, so equal parts are measured without a walk along it. */
    if (is_even && count > 1 && !call->result.data) {
        done = count - 1;
        part.size = even_size;
        part.start = (int64_t)done * even_size;
        struct type type = part_type(&part, call->attrs->stacked);
        call->result.type.shape.dims[0] += (int64_t)(done * list_item_words(&type));
    }
    for (; done < count; done++, part.start += part.size) {
        part.size = is_even ? min_int(even_size, total - part.start) : integer_at(sizes, done);
        if (part.size < 0 || part.size > total - part.start)
            break;
        struct type type = part_type(&part, call->attrs->stacked);
        call->result.type.shape.dims[0] += (int64_t)list_item_words(&type);
        if (call->result.data)
            copy_part(&part, list_writer_reserve(&list.writer, &type), OUT_OF_WHOLE);
    }
    if (done < count || part.start != total)
        return FAIL(call->error, ASSAY_BAD_INPUT, "the sizes do not add up to %" PRId64 ", the size of axis %d", total,
                    part.axis);
    return ASSAY_OK;
}

/* Gives the result the shape of the first item, with nothing yet along the axis. */
static assay_status start_join(struct list_call *call, struct part *part) {
    if (list_length(&call->inputs[0]) == 0)
        return FAIL(call->error, ASSAY_BAD_INPUT, "the sequence is empty");
    struct tensor first;
    TRY(read_item(call, 0, &first));
    assay_shape *shape = &call->result.type.shape;
    shape->rank = first.type.shape.rank + (call->attrs->stacked != 0);
    TRY(check_rank((size_t)shape->rank, call->error));
    TRY(check_axis(call->attrs->axis, shape->rank, call->error));
    part->axis = resolve_axis(call->attrs->axis, shape->rank);
    for (int i = 0; i < shape->rank; i++)
        if (i != part->axis)
            shape->dims[i] = first.type.shape.dims[i - (call->attrs->stacked && i > part->axis)];
    return ASSAY_OK;
}

static assay_status join(struct list_call *call) {
    struct part part = {.whole = &call->result};
    TRY(start_join(call, &part));
    for (size_t i = 0; i < list_length(&call->inputs[0]) && part.start <= MAX_ELEMENTS; i++, part.start += part.size) {
        struct tensor item;
        TRY(read_item_of_result_dtype(call, i, &item));
        part.size = call->attrs->stacked || part.axis >= item.type.shape.rank ? 1 : item.type.shape.dims[part.axis];
        struct type fitting = part_type(&part, call->attrs->stacked);
        if (!shape_equal(&item.type.shape, &fitting.shape))
            return FAIL(call->error, ASSAY_BAD_INPUT, "item %zu has shape %s, which does not fit those before it", i,
                        shape_text(&item.type.shape).text);
        if (call->result.data)
            copy_part(&part, item.data, INTO_WHOLE);
    }
    call->result.type.shape.dims[part.axis] = part.start;
    return ASSAY_OK;
}

/* ---- The record ---- */

static const struct {
    assay_status (*call)(struct list_call *call);
    size_t min_inputs;
    input_set index_inputs;
} KINDS[LIST_KIND_COUNT] = {
    [LIST_BUILD] = {build, 0, 0},        [LIST_INSERT] = {insert, 2, INPUT(2)},
    [LIST_ERASE] = {erase, 1, INPUT(1)}, [LIST_AT] = {at, 2, INPUT(1)},
    [LIST_UNWRAP] = {unwrap, 1, 0},      [LIST_LENGTH] = {length, 1, 0},
    [LIST_SPLIT] = {split, 1, INPUT(1)}, [LIST_JOIN] = {join, 1, 0},
};

static assay_status list_types(const struct node *node, assay_error *error) {
    const struct list_attrs *attrs = node->attrs;
    size_t required = attrs->kind == LIST_BUILD ? node->input_count : KINDS[attrs->kind].min_inputs;
    for (size_t i = 0; i < required; i++)
        if (!node_input(node, i))
            return FAIL(error, ASSAY_BAD_MODEL, "input %zu is missing", i);
    set_output_dtype(node, 0, attrs->dtype);
    return check_index_types(node, KINDS[attrs->kind].index_inputs, error);
}

/* What fails here fails again, with a message, when it is run. */
static void list_measure(const struct node *node, const struct tensor *inputs, assay_shape *shapes) {
    struct list_call call = {node, node->attrs, inputs, {.type.dtype = node->outputs[0]->type.dtype}, NULL};
    shapes[0] = KINDS[call.attrs->kind].call(&call) == ASSAY_OK ? call.result.type.shape : (assay_shape){.rank = 1};
}

static assay_status list_run(const struct node *node, const struct tensor *inputs, const struct tensor *outputs,
                             assay_error *error) {
    struct list_call call = {node, node->attrs, inputs, {.type = outputs[0].type}, error};
    TRY(KINDS[call.attrs->kind].call(&call));
    if (!shape_equal(&call.result.type.shape, &outputs[0].type.shape))
        return FAIL(error, ASSAY_BAD_INPUT, "an input changed after the result was measured");
    call.result = outputs[0];
    return KINDS[call.attrs->kind].call(&call);
}

static const char *const KIND_NAMES[] = {"build", "insert", "erase", "at", "unwrap", "length", "split", "join", NULL};
static const struct attr_field LIST_FIELDS[] = {
    ATTR_ENUM_FIELD(struct list_attrs, kind, KIND_NAMES),
    ATTR_FIELD(struct list_attrs, dtype, ATTR_DTYPE),
    ATTR_FIELD(struct list_attrs, axis, ATTR_INT),
    ATTR_FIELD(struct list_attrs, stacked, ATTR_BOOL),
    {0},
};

const struct op op_list = {
    .name = "list",
    .max_inputs = ANY_COUNT,
    .attrs_size = sizeof(struct list_attrs),
    .fields = LIST_FIELDS,
    .infer_types = list_types,
    .measure = list_measure,
    .run = list_run,
};
