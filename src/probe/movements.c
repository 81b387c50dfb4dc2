/* Hints for the operators that move elements: their shape operands and their indices. */
#include "probe/hints.h"

#include "base/arithmetic.h"
#include "ops/indexing.h"

assay_shape block_shape(struct generator *generator, int rank) {
    int64_t block = CHOOSE(generator->choices, 1, 2, 2, 3), extents[MAX_SPATIAL] = {0};
    for (int i = 0; i < rank - 2; i++)
        extents[i] = block * choose_extent(generator->choices, 4);
    return spatial_shape(1, block * block * choose_extent(generator->choices, 9), rank - 2, extents, generator->layout);
}

assay_shape square_shape(struct generator *generator, int rank) {
    assay_shape shape = choose_shape(generator->choices, rank - 2, 6);
    shape.dims[rank - 2] = shape.dims[rank - 1] = choose_extent(generator->choices, 5);
    shape.rank = rank;
    return shape;
}

static struct value *one_integer(struct draft *draft, int64_t value) {
    return draft_integers(draft, &value, 1);
}

struct value *same_shaped(struct draft *draft) {
    return choose_partner(draft->generator, draft->x, *draft->shape);
}

struct value *one_axis(struct draft *draft) {
    return one_integer(draft, choose_axis(draft->choices, draft->shape->rank));
}

struct value *new_axis(struct draft *draft) {
    return one_integer(draft, choose_axis(draft->choices, draft->shape->rank + 1));
}

struct value *count_along_axis(struct draft *draft) {
    return one_integer(draft, choose_int(draft->choices, 0, draft->shape->dims[draft->axis]));
}

/* Neighbouring axes are joined, swapped or divided, and one size may be left to be inferred. */
struct value *regrouped_shape(struct draft *draft) {
    enum { KEEP, JOIN, SWAP, DIVIDE };
    int64_t dims[2 * MAX_PROBED_RANK];
    int count = 0;
    for (int i = 0; i < draft->shape->rank; i++) {
        int64_t extent = draft->shape->dims[i];
        int change = CHOOSE(draft->choices, KEEP, KEEP, JOIN, SWAP, DIVIDE);
        if (change == JOIN && count > 0) {
            extent *= dims[--count];
        } else if (change == SWAP && count > 0) {
            int64_t before = dims[count - 1];
            dims[count - 1] = extent;
            extent = before;
        } else if (change == DIVIDE) {
            dims[count] = extent % 2 ? 1 : 2;
            extent /= dims[count++];
        }
        dims[count++] = extent;
    }
    if (count > 0 && choose_one_in(draft->choices, 2))
        dims[choose_int(draft->choices, 0, count - 1)] = -1;
    return draft_integers(draft, dims, count);
}

struct value *wider_shape(struct draft *draft) {
    int added = choose_one_in(draft->choices, 3);
    int64_t dims[MAX_PROBED_RANK + 1];
    for (int i = 0; i < added + draft->shape->rank; i++) {
        int64_t extent = i < added ? 1 : draft->shape->dims[i - added];
        dims[i] = extent == 1 ? choose_extent(draft->choices, 9) : choose_one_in(draft->choices, 2) ? 1 : extent;
    }
    return draft_integers(draft, dims, added + draft->shape->rank);
}

struct value *repeats(struct draft *draft) {
    int64_t counts[MAX_PROBED_RANK];
    for (int i = 0; i < draft->shape->rank; i++)
        counts[i] = CHOOSE(draft->choices, 1, 1, 1, 2, 3);
    return draft_integers(draft, counts, draft->shape->rank);
}

static struct value *indices_along_axis(struct draft *draft, assay_shape shape) {
    int64_t extent = draft->shape->dims[draft->axis];
    return new_indices(draft->generator, shape, choose_one_in(draft->choices, 2) ? -extent : 0, extent - 1);
}

struct value *axis_indices(struct draft *draft) {
    int rank = choose_int(draft->choices, 0, 2);
    return indices_along_axis(draft, choose_shape(draft->choices, rank, 12));
}

struct value *element_indices(struct draft *draft) {
    assay_shape shape = *draft->shape;
    shape.dims[draft->axis] = choose_extent(draft->choices, 5);
    return indices_along_axis(draft, shape);
}

struct value *tuple_indices(struct draft *draft) {
    int depth = choose_int(draft->choices, 1, draft->shape->rank);
    int64_t shortest = INT32_MAX;
    for (int i = 0; i < depth; i++)
        shortest = min_int(shortest, draft->shape->dims[i]);
    assay_shape shape = {2, {choose_extent(draft->choices, 5), depth}};
    return new_indices(draft->generator, shape, -shortest, shortest - 1);
}

void complete_gather_nd(struct draft *draft) {
    ((struct gather_nd_attrs *)draft->attrs)->batch_axes = 0;
}

void complete_identity(struct draft *draft) {
    ((struct identity_attrs *)draft->attrs)->dropout = 0;
}

/* A tensor that may be mixed with x element by element. */
static struct value *like_x(struct draft *draft, assay_shape shape) {
    if (!draft->x->type.quantization || draft->spec.rounding)
        return choose_partner(draft->generator, draft->x, shape);
    struct type type = {draft->x->type.dtype, shape, draft->x->type.quantization};
    return new_tensor(draft->generator, type, 1, choose_one_in(draft->choices, 2));
}

void complete_scatter(struct draft *draft) {
    ((struct scatter_attrs *)draft->attrs)->by_tuples = false;
    struct value *indices = draft->inputs[SCATTER_INDICES] = element_indices(draft);
    draft->inputs[SCATTER_UPDATES] = indices ? like_x(draft, indices->type.shape) : NULL;
}

void complete_select(struct draft *draft) {
    struct type mask = {.dtype = ASSAY_BOOL, .shape = choose_narrowing(draft->choices, *draft->shape)};
    draft->inputs[choose_one_in(draft->choices, 2) && draft->inputs[1] && draft->inputs[2] ? 2 : 1] = draft->inputs[0];
    draft->inputs[0] = new_tensor(draft->generator, mask, 1, choose_one_in(draft->choices, 4));
}

void complete_concat(struct draft *draft) {
    if (choose_one_in(draft->choices, 2)) {
        draft->spec.rounding = ROUNDING_NONE;
        draft->spec.result = NULL;
    }
    for (int i = choose_int(draft->choices, 1, 3); i > 0; i--) {
        assay_shape shape = *draft->shape;
        if (choose_one_in(draft->choices, 2))
            shape.dims[draft->axis] =
                choose_int(draft->choices, !draft->generator->generated->script.is_ordinary ? 0 : 1, 9);
        draft->inputs[i] = like_x(draft, shape);
    }
}

void complete_split(struct draft *draft) {
    int64_t sizes[3], left = draft->shape->dims[draft->axis];
    int count = (int)draft->spec.output_count;
    for (int i = 0; i < count; i++)
        left -= sizes[i] = i == count - 1 ? left : choose_int(draft->choices, 0, left);
    if (choose_one_in(draft->choices, 2))
        draft->inputs[1] = draft_integers(draft, sizes, count);
}

/* Some of the axes, at least one, or else all of them without a list. Returns how many. */
static int choose_axes(struct draft *draft, int64_t axes[MAX_PROBED_RANK]) {
    int rank = draft->shape->rank, count = 0;
    bool takes_all = !choose_one_in(draft->choices, 2);
    for (int axis = 0; axis < rank; axis++)
        if (takes_all || choose_one_in(draft->choices, 2) || (axis == rank - 1 && count == 0))
            axes[count++] = axis;
    if (!takes_all)
        draft->inputs[draft->spec.op->axes_input] = draft_integers(draft, axes, count);
    return count;
}

void complete_slice(struct draft *draft) {
    int64_t axes[MAX_PROBED_RANK], starts[MAX_PROBED_RANK], ends[MAX_PROBED_RANK], steps[MAX_PROBED_RANK];
    int count = choose_axes(draft, axes);
    for (int i = 0; i < count; i++) {
        int64_t extent = draft->shape->dims[axes[i]];
        int64_t head = choose_int(draft->choices, 0, extent / 2), tail = choose_int(draft->choices, 0, extent / 2);
        steps[i] = CHOOSE(draft->choices, 1, 1, 1, 2, 3, -1, -2);
        starts[i] = steps[i] > 0 ? head : -1 - head;
        ends[i] = steps[i] > 0 ? (tail ? -tail : INT64_MAX) : (tail ? tail - 1 : INT64_MIN);
    }
    draft->inputs[SLICE_STARTS] = draft_integers(draft, starts, count);
    draft->inputs[SLICE_ENDS] = draft_integers(draft, ends, count);
    draft->inputs[SLICE_STEPS] = draft_integers(draft, steps, count);
}

void complete_pad(struct draft *draft) {
    int64_t axes[MAX_PROBED_RANK], amounts[2 * MAX_PROBED_RANK];
    int count = choose_axes(draft, axes);
    bool crops = choose_one_in(draft->choices, 5);
    for (int i = 0; i < 2 * count; i++)
        amounts[i] = CHOOSE(draft->choices, 0, 0, 0, 1, 2, crops ? -1 : 1);
    draft->inputs[PAD_AMOUNTS] = draft_integers(draft, amounts, 2 * count);
    if (choose_one_in(draft->choices, 2))
        draft->inputs[PAD_VALUE] = like_x(draft, (assay_shape){0});
}

void complete_resize(struct draft *draft) {
    struct resize_attrs *attrs = draft->attrs;
    attrs->cubic_coefficient = attrs->cubic_coefficient == 1 ? -0.75F : -0.5F;
    attrs->antialias &= attrs->mode != RESIZE_NEAREST && choose_one_in(draft->choices, 2);
    attrs->exclude_outside &= attrs->mode == RESIZE_CUBIC;
    if (!choose_one_in(draft->choices, 6))
        attrs->aspect = ASPECT_STRETCH;
    int64_t axes[MAX_PROBED_RANK], sizes[MAX_PROBED_RANK];
    int count = choose_axes(draft, axes);
    void *scales;
    struct type type = {ASSAY_FLOAT32, {1, {count}}, NULL};
    struct value *by_scales = builder_new_constant(&draft->generator->builder, &type, &scales);
    for (int i = 0; scales && i < count; i++) {
        double scale = CHOOSE_REAL(draft->choices, 1, 1, 1, 1, 1, 2, 2, 0.5, 1.5, 0.7);
        if (draft->spec.rounding && (draft->shape->rank != 4 || axes[i] == 0 || axes[i] == 3))
            scale = 1;
        ((float *)scales)[i] = (float)scale;
        sizes[i] = (int64_t)ceil(scale * (double)draft->shape->dims[axes[i]]);
    }
    if (scales && choose_one_in(draft->choices, 2))
        draft->inputs[RESIZE_SIZES] = draft_integers(draft, sizes, count);
    else
        draft->inputs[RESIZE_SCALES] = by_scales;
    if (draft->spec.result)
        draft->spec.result = &draft->x->type;
}
