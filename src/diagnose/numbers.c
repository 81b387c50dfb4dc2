#include "diagnose/numbers.h"

#include "ops/quantized/rescale.h"
#include "ops/rules.h"
#include "verify/replay.h"

#include <math.h>

enum { SAMPLES = 96, MOST_PERMUTED_AXES = 5 };

/* Masks are made of -10000 and beyond. */
static const double SMALLEST_MASK = 9e3;
/* Beyond this a number would drown all others in a sum, so it counts as this. */
static const double LARGEST_SUMMED = 1e8;

struct arrangement arrangement_inverse(const struct arrangement *arrangement) {
    return (struct arrangement){shape_permute(&arrangement->view, &arrangement->order),
                                permutation_inverse(&arrangement->order)};
}

assay_shape without_unit_axes(const assay_shape *shape) {
    assay_shape squeezed = {0};
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i] != 1)
            squeezed.dims[squeezed.rank++] = shape->dims[i];
    return squeezed;
}

struct permutation layout_between(const assay_shape *from, const assay_shape *to) {
    if (from->rank < 3 || shape_settles(from, to))
        return (struct permutation){0};
    struct permutation to_last = permutation_to_channels_last(from->rank);
    const struct permutation moves[] = {to_last, permutation_inverse(&to_last)};
    for (size_t i = 0; i < COUNT_OF(moves); i++) {
        assay_shape moved = shape_permute(from, &moves[i]);
        if (shape_settles(&moved, to))
            return moves[i];
    }
    return (struct permutation){0};
}

static size_t scale_index(const struct type *type, size_t index) {
    const struct quantization *quantization = type->quantization;
    int axis = resolve_axis(quantization->axis, type->shape.rank);
    if (quantization->count == 1 || !shape_is_known(&type->shape) || axis < 0 || axis >= type->shape.rank)
        return 0;
    return index / shape_span(&type->shape, axis + 1, type->shape.rank) % quantization->count;
}

double step_at(const struct type *type, size_t index) {
    return type->quantization ? scale_of(type, scale_index(type, index)) : 0;
}

static double cell_number(const struct type *type, size_t index, union cell cell) {
    if (!type->quantization)
        return cell_to_real(type->dtype, cell);
    size_t channel = scale_index(type, index);
    return ((double)cell.integer - (double)zero_point_of(type, channel)) * scale_of(type, channel);
}

double number_at(const struct tensor *tensor, size_t index) {
    if (tensor->type.dtype == ASSAY_FLOAT32)
        return load_float(tensor->data, index);
    union cell cell;
    cells_load(tensor->type.dtype, (const char *)tensor->data + index * assay_dtype_size(tensor->type.dtype), 1, &cell);
    return cell_number(&tensor->type, index, cell);
}

double saturated(const struct type *type, size_t index, double number) {
    if (!type->quantization)
        return number;
    const struct dtype_traits *traits = dtype_traits(type->dtype);
    double low = cell_number(type, index, cell_from_real(type->dtype, traits->lowest));
    double high = cell_number(type, index, cell_from_real(type->dtype, traits->highest));
    return number < low ? low : number > high ? high : number;
}

static void convert_to_numbers(struct wide_tensor *wide) {
    for (size_t i = 0, count = dtype_is_float(wide->type.dtype) ? 0 : wide->count; i < count; i++)
        wide->cells[i].real = cell_number(&wide->type, i, wide->cells[i]);
    wide->type = (struct type){ASSAY_FLOAT32, wide->type.shape, NULL};
}

struct wide_tensor *numbers_of_wide(struct arena *arena, const struct wide_tensor *wide) {
    struct wide_tensor *numbers = arena_copy(arena, wide, sizeof *wide);
    if (!numbers || !(numbers->cells = arena_copy(arena, wide->cells, wide->count * sizeof *wide->cells)))
        return NULL;
    convert_to_numbers(numbers);
    return numbers;
}

struct wide_tensor *numbers_of(struct arena *arena, const struct tensor *tensor,
                               const struct arrangement *arrangement) {
    struct wide_tensor *numbers = widen_binding(arena, (struct binding){.tensor = tensor});
    if (numbers)
        convert_to_numbers(numbers);
    if (numbers && arrangement && !permutation_is_identity(&arrangement->order)) {
        struct tensor viewed = {{ASSAY_FLOAT64, arrangement->view, NULL}, numbers->cells};
        numbers = widen_binding(arena, (struct binding){&viewed, permutation_inverse(&arrangement->order)});
    } else if (numbers && arrangement) {
        numbers->type.shape = arrangement->view;
    }
    if (numbers)
        numbers->type.dtype = ASSAY_FLOAT32;
    return numbers;
}

static union cell number_cell(const struct type *type, size_t index, double number) {
    if (!type->quantization)
        return cell_from_real(type->dtype, number);
    size_t channel = scale_index(type, index);
    return cell_from_real(type->dtype, rint(number / scale_of(type, channel)) + (double)zero_point_of(type, channel));
}

void store_numbers(const struct wide_tensor *numbers, const struct tensor *tensor) {
    const struct type *type = &tensor->type;
    if (dtype_is_float(type->dtype)) {
        cells_store(type->dtype, numbers->cells, numbers->count, tensor->data);
        return;
    }
    size_t size = assay_dtype_size(type->dtype);
    for (size_t i = 0; i < numbers->count; i++) {
        union cell cell = number_cell(type, i, numbers->cells[i].real);
        cells_store(type->dtype, &cell, 1, (char *)tensor->data + i * size);
    }
}

double typical_magnitude(const struct wide_tensor *numbers) {
    double squares = 0, count = 0;
    for (size_t i = 0; i < numbers->count; i++)
        if (fabs(numbers->cells[i].real) < SMALLEST_MASK) {
            squares += numbers->cells[i].real * numbers->cells[i].real;
            count++;
        }
    return count > 0 ? sqrt(squares / count) : 0;
}

static double summable_at(const struct tensor *tensor, size_t index) {
    double number = number_at(tensor, index);
    return fabs(number) < LARGEST_SUMMED ? number : number < 0 ? -LARGEST_SUMMED : LARGEST_SUMMED;
}

double tensor_spread(const struct tensor *tensor) {
    size_t count = shape_count(&tensor->type.shape);
    if (count == 0)
        return 0;
    double first = summable_at(tensor, 0), sum = 0, squares = 0;
    for (size_t i = 0; i < count; i++) {
        double deviation = summable_at(tensor, i) - first;
        sum += deviation;
        squares += deviation * deviation;
    }
    return sqrt(fmax(0, squares - sum * sum / (double)count) / (double)count);
}

/* How to read a tensor in the order that an arrangement gives it. */
struct reading {
    assay_shape shape;
    int64_t strides[ASSAY_MAX_RANK];
};

static struct reading start_reading(const struct arrangement *arrangement) {
    if (permutation_is_identity(&arrangement->order))
        return (struct reading){{1, {(int64_t)shape_count(&arrangement->view)}}, {1}};
    struct reading reading = {shape_permute(&arrangement->view, &arrangement->order), {0}};
    int64_t strides[ASSAY_MAX_RANK];
    shape_strides(&arrangement->view, strides);
    for (int i = 0; i < reading.shape.rank; i++)
        reading.strides[i] = strides[arrangement->order.axes[i]];
    return reading;
}

static size_t source_index(const struct reading *reading, size_t index) {
    size_t source = 0;
    for (int i = reading->shape.rank - 1; i >= 0; i--) {
        source += index % (size_t)reading->shape.dims[i] * (size_t)reading->strides[i];
        index /= (size_t)reading->shape.dims[i];
    }
    return source;
}

double tensor_distance(const struct tensor *from, const struct arrangement *arrangement, const struct tensor *to) {
    struct reading reading = start_reading(arrangement);
    size_t count = shape_count(&to->type.shape), last = (size_t)reading.shape.rank - 1;
    size_t length = (size_t)reading.shape.dims[last], stride = (size_t)reading.strides[last];
    double squares = 0;
    for (size_t row = 0; row < count; row += length)
        for (size_t i = 0, source = source_index(&reading, row); i < length; i++, source += stride) {
            double difference = summable_at(from, source) - summable_at(to, row + i);
            squares += difference * difference;
        }
    return count ? sqrt(squares / (double)count) : 0;
}

struct search {
    const struct tensor *from, *to;
    double limit, best;
    struct arrangement *found;
};

/* A few scattered elements rule out nearly all that is tried. */
static bool samples_are_close(const struct search *search, const struct arrangement *arrangement) {
    struct reading reading = start_reading(arrangement);
    size_t count = shape_count(&search->to->type.shape);
    double room = 2 * SAMPLES * search->limit * search->limit;
    for (uint64_t i = 1; i <= SAMPLES && room >= 0 && count > 0; i++) {
        size_t index = (size_t)(i * 0x9e3779b97f4a7c15 >> 20) % count;
        double difference = summable_at(search->from, source_index(&reading, index)) - summable_at(search->to, index);
        room -= difference * difference;
    }
    return room >= 0;
}

static void try_arrangement(struct search *search, struct arrangement arrangement) {
    if (search->best == 0 || !samples_are_close(search, &arrangement))
        return;
    double distance = tensor_distance(search->from, &arrangement, search->to);
    if (distance <= search->limit && distance < search->best) {
        search->best = distance;
        *search->found = arrangement;
    }
}

/* Tries every order of the axes from `first` on. The shape is that of the result if `is_result`, else of the source. */
static void try_orders(struct search *search, const assay_shape *shape, bool is_result, struct permutation order,
                       int first) {
    if (first == order.rank && !permutation_is_identity(&order)) {
        struct arrangement arrangement = {*shape, order};
        try_arrangement(search, is_result ? arrangement_inverse(&arrangement) : arrangement);
    }
    for (int i = first; i < order.rank; i++) {
        struct permutation swapped = order;
        swapped.axes[first] = order.axes[i];
        swapped.axes[i] = order.axes[first];
        try_orders(search, shape, is_result, swapped, first + 1);
    }
}

static void try_transpositions(struct search *search, const assay_shape *shape, bool is_result) {
    assay_shape squeezed = without_unit_axes(shape);
    struct permutation order = {.rank = squeezed.rank};
    for (int i = 0; i < order.rank; i++)
        order.axes[i] = i;
    if (squeezed.rank <= MOST_PERMUTED_AXES)
        try_orders(search, &squeezed, is_result, order, 0);
}

double find_arrangement(const struct tensor *from, const struct tensor *to, double limit, struct arrangement *found) {
    struct search search = {from, to, limit, INFINITY, found};
    if (shape_count(&from->type.shape) != shape_count(&to->type.shape))
        return INFINITY;
    try_arrangement(&search, (struct arrangement){.view = from->type.shape});
    try_transpositions(&search, &from->type.shape, false);
    if (!shape_equal(&from->type.shape, &to->type.shape))
        try_transpositions(&search, &to->type.shape, true);
    return search.best;
}
