#include "api/session.h"
#include "graph/list.h"

static bool fits(const assay_shape *declared, const assay_shape *given) {
    if (declared->rank == ASSAY_OPEN)
        return true;
    if (declared->rank != given->rank)
        return false;
    for (int i = 0; i < given->rank; i++)
        if (declared->dims[i] != ASSAY_OPEN && declared->dims[i] != given->dims[i])
            return false;
    return true;
}

static assay_shape with_batch_axis(const assay_shape *shape) {
    assay_shape batched = {.rank = shape->rank + 1, .dims = {1}};
    for (int i = 0; i < shape->rank; i++)
        batched.dims[i + 1] = shape->dims[i];
    return batched;
}

static bool hint_at_layout(const assay_shape *declared, const assay_shape *given, assay_error *error) {
    if (given->rank < 3)
        return false;
    struct permutation to_last = permutation_to_channels_last(given->rank), to_first = permutation_inverse(&to_last);
    assay_shape as_last = shape_permute(given, &to_last), as_first = shape_permute(given, &to_first);
    bool wants_first = fits(declared, &as_first);
    if (!wants_first && !fits(declared, &as_last))
        return false;
    const char *first = given->rank == 4 ? "channels first (NCHW)" : "channels first";
    const char *last = given->rank == 4 ? "channels last (NHWC)" : "channels last";
    error_append(
        error,
        "\nhint: that is the right shape in another layout: it has %s and the model takes %s; transpose it by (0",
        wants_first ? last : first, wants_first ? first : last);
    for (int i = 1; i < given->rank; i++)
        error_append(error, ", %d", (wants_first ? to_first : to_last).axes[i]);
    error_append(error, ")");
    return true;
}

static void hint_at_cause(const assay_shape *declared, const assay_shape *given, assay_error *error) {
    if (given->rank + 1 != declared->rank) {
        hint_at_layout(declared, given, error);
        return;
    }
    assay_shape batched = with_batch_axis(given);
    if (fits(declared, &batched))
        error_append(error, "\nhint: the batch axis is missing; add an axis of size 1 in front");
    else if (hint_at_layout(declared, &batched, error))
        error_append(error, ", once you have added the missing batch axis in front");
}

/* The items' shapes are not held to the declared one: nothing is built on it, and exporters often get it wrong. */
static assay_status check_list(const assay_value_info *declared, assay_container container, const struct tensor *list,
                               assay_error *error) {
    const char *kind = container == ASSAY_SEQUENCE ? "a sequence" : "an optional value";
    if (list->type.dtype != ASSAY_LIST)
        return FAIL(error, ASSAY_BAD_INPUT, "input \"%s\" is %s, which must be given as a list, in C or Python",
                    declared->name, kind);
    if ((uintptr_t)list->data % assay_dtype_size(ASSAY_LIST) != 0 || !list_is_well_formed(list))
        return FAIL(error, ASSAY_BAD_INPUT, "input \"%s\" is a malformed list", declared->name);
    if (container != ASSAY_SEQUENCE && list_length(list) > 1)
        return FAIL(error, ASSAY_BAD_INPUT, "input \"%s\" is %s, but has %zu items", declared->name, kind,
                    list_length(list));
    struct tensor item;
    for (size_t i = 0; list_item(list, i, &item); i++) {
        if (container == ASSAY_OPTIONAL_SEQUENCE)
            TRY(check_list(declared, ASSAY_SEQUENCE, &item, error));
        else if (item.type.dtype != declared->dtype)
            return FAIL(error, ASSAY_BAD_INPUT, "item %zu of input \"%s\" has type %s, but the model takes %s", i,
                        declared->name, assay_dtype_name(item.type.dtype), assay_dtype_name(declared->dtype));
    }
    return ASSAY_OK;
}

assay_status input_check(const assay_value_info *declared, const assay_tensor *given, assay_error *error) {
    TRY(shape_check(&given->shape, ASSAY_BAD_INPUT, error));
    if (declared->container != ASSAY_PLAIN_TENSOR)
        return check_list(declared, declared->container,
                          &(struct tensor){{given->dtype, given->shape, NULL}, given->data}, error);
    bool right_type = given->dtype == declared->dtype, right_shape = fits(&declared->shape, &given->shape);
    if (right_type && right_shape)
        return ASSAY_OK;
    error_set(error, ASSAY_BAD_INPUT, "input \"%s\" ", declared->name);
    if (!right_type)
        error_append(error, "has type %s, but the model takes %s%s", assay_dtype_name(given->dtype),
                     assay_dtype_name(declared->dtype), right_shape ? "" : "; it also ");
    if (!right_shape) {
        error_append(error, "has shape %s, but the model takes %s", shape_text(&given->shape).text,
                     shape_text(&declared->shape).text);
        hint_at_cause(&declared->shape, &given->shape, error);
    }
    if (!right_type)
        error_append(error, "\nhint: inputs are never converted; cast it to %s first, as with NumPy's astype",
                     assay_dtype_name(declared->dtype));
    return ASSAY_BAD_INPUT;
}
