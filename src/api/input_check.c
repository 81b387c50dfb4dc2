#include "api/session.h"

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

assay_status input_check(const assay_value_info *declared, const assay_tensor *given, assay_error *error) {
    TRY(shape_check(&given->shape, ASSAY_BAD_INPUT, error));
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
    return ASSAY_BAD_INPUT;
}
