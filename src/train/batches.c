#include "train/batches.h"

#include "base/arithmetic.h"
#include "base/twister.h"
#include "graph/type.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { BLOCK = 256 };

static assay_status check_tensor(const assay_tensor *tensor, bool may_lack_data, assay_error *error) {
    TRY(shape_check(&tensor->shape, ASSAY_BAD_ARGUMENT, error));
    size_t size = assay_dtype_size(tensor->dtype);
    if (!size || tensor->dtype == ASSAY_LIST || tensor->shape.rank == 0)
        return FAIL(error, ASSAY_BAD_INPUT, "it needs an element type, and a first axis that counts samples");
    if (shape_count(&tensor->shape) == 0)
        return FAIL(error, ASSAY_BAD_INPUT, "it is empty, with shape %s", shape_text(&tensor->shape).text);
    if (tensor->data ? (uintptr_t)tensor->data % size != 0 : !may_lack_data)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "its data is %s", tensor->data ? "not aligned for its type" : "NULL");
    return ASSAY_OK;
}

assay_status dataset_check(const assay_dataset *data, size_t *sample_count, assay_error *error) {
    if (!data->inputs || !data->labels)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "a data set needs inputs and labels");
    for (size_t i = 0; i <= data->input_count; i++) {
        const assay_tensor *tensor = i ? &data->inputs[i - 1] : data->labels;
        assay_status status = check_tensor(tensor, i && data->read, error);
        if (status != ASSAY_OK) {
            error_prefix(error, i ? "the data" : "the labels");
            return status;
        }
        if (tensor->shape.dims[0] != data->labels->shape.dims[0])
            return FAIL(error, ASSAY_BAD_INPUT, "there are %" PRId64 " samples but %" PRId64 " labels",
                        tensor->shape.dims[0], data->labels->shape.dims[0]);
    }
    *sample_count = (size_t)data->labels->shape.dims[0];
    return ASSAY_OK;
}

static size_t sample_elements(const assay_tensor *tensor) {
    return shape_span(&tensor->shape, 1, tensor->shape.rank);
}

static void load_labels(const assay_tensor *labels, size_t first, size_t count, union cell *cells) {
    cells_load(labels->dtype, (const char *)labels->data + first * assay_dtype_size(labels->dtype), count, cells);
}

/* Numbers that are no shares are as a rule the targets of a regression. */
static assay_status check_shares(const assay_tensor *labels, size_t classes, assay_error *error) {
    for (size_t first = 0, total = shape_count(&labels->shape); first < total; first += classes) {
        double sum = 0;
        for (size_t i = 0; i < classes; i++)
            sum += assay_tensor_get(labels, first + i);
        if (!(fabs(sum - 1) <= 0.02))
            return FAIL(error, ASSAY_BAD_INPUT,
                        "the classes' shares in the label of sample %zu add up to %g, not to 1\n"
                        "hint: to fit numbers rather than classes, choose the squared error as the loss",
                        first / sample_elements(labels), sum);
    }
    return ASSAY_OK;
}

assay_status dataset_check_classes(const assay_dataset *data, size_t classes, assay_error *error) {
    if (dtype_is_float(data->labels->dtype))
        return check_shares(data->labels, classes, error);
    union cell cells[BLOCK];
    for (size_t first = 0, total = shape_count(&data->labels->shape); first < total; first += BLOCK) {
        size_t count = min_size(BLOCK, total - first);
        load_labels(data->labels, first, count, cells);
        for (size_t i = 0; i < count; i++)
            if ((uint64_t)cells[i].integer >= classes)
                return FAIL(error, ASSAY_BAD_INPUT,
                            "the label of sample %zu is %" PRId64
                            ", which is out of range: the model has classes 0 to %zu",
                            (first + i) / sample_elements(data->labels), cells[i].integer, classes - 1);
    }
    return ASSAY_OK;
}

static void shuffle(size_t *order, size_t count, uint64_t seed, uint64_t pass) {
    struct twister twister;
    twister_seed(&twister, (uint32_t)(seed ^ seed >> 32));
    twister_seed(&twister, twister_draw(&twister) + (uint32_t)pass);
    for (size_t i = 0; i < count; i++) {
        uint64_t high = twister_draw(&twister), other = (high << 32 | twister_draw(&twister)) % (i + 1);
        order[i] = other == i ? i : order[other];
        order[other] = i;
    }
}

assay_status sample_at(struct sample_order *order, size_t count, uint64_t position, size_t *sample,
                       assay_error *error) {
    *sample = (size_t)(position % count);
    if (!order->shuffles)
        return ASSAY_OK;
    if (order->count != count || order->pass != position / count) {
        if (!buffer_reserve(&order->order, order->allocator, count * sizeof(size_t), 0))
            return fail_no_memory(error);
        order->count = count;
        order->pass = position / count;
        shuffle(order->order.data, count, order->seed, order->pass);
    }
    *sample = ((const size_t *)order->order.data)[*sample];
    return ASSAY_OK;
}

static void put_targets(const struct batch *batch, size_t place, const assay_tensor *labels, size_t sample) {
    size_t floats = shape_count(&batch->targets.shape) / batch->size, total = sample_elements(labels);
    size_t classes = (size_t)batch->targets.shape.dims[1];
    bool are_numbers = batch->has_classes && !dtype_is_float(labels->dtype);
    float *targets = memset((float *)batch->targets.data + place * floats, 0, floats * sizeof(float));
    union cell cells[BLOCK];
    for (size_t first = 0; first < total; first += BLOCK) {
        size_t count = min_size(BLOCK, total - first);
        load_labels(labels, sample * total + first, count, cells);
        for (size_t i = 0; i < count; i++) {
            if (are_numbers)
                targets[(first + i) * classes + (size_t)cells[i].integer] = 1;
            else
                targets[first + i] = (float)cell_to_real(labels->dtype, cells[i]);
        }
    }
}

assay_status batch_put(const struct batch *batch, size_t place, const assay_dataset *data, size_t sample,
                       assay_error *error) {
    for (size_t i = 0; i < data->input_count; i++) {
        const assay_tensor *from = &data->inputs[i];
        size_t bytes = sample_elements(from) * assay_dtype_size(from->dtype);
        char *to = (char *)batch->inputs[i].data + place * bytes;
        if (from->data)
            memcpy(to, (const char *)from->data + sample * bytes, bytes);
        else
            TRY(data->read(data->user, i, sample, to, error));
    }
    put_targets(batch, place, data->labels, sample);
    return ASSAY_OK;
}

static size_t place_of_largest(const float *row, size_t count) {
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        best = row[i] > row[best] ? i : best;
    return best;
}

struct tally batch_tally(const struct batch *batch, size_t samples, const float *losses, const float *scores) {
    size_t sample_rows = (size_t)batch->targets.shape.dims[0] / batch->size;
    size_t columns = (size_t)batch->targets.shape.dims[1];
    const float *targets = batch->targets.data;
    struct tally tally = {.samples = samples};
    for (size_t row = 0; row < samples * sample_rows; row++) {
        tally.loss += losses[row];
        tally.accuracy += batch->has_classes && place_of_largest(scores + row * columns, columns) ==
                                                    place_of_largest(targets + row * columns, columns);
    }
    tally.loss /= (double)sample_rows;
    tally.accuracy /= (double)sample_rows;
    return tally;
}
