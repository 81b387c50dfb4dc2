/* Mutates a TFLite or Circle file between Assay's own parser and writer. */
#include "fuzz.h"

#include "base/arithmetic.h"
#include "formats/tflite/schema.h"

enum { LONGEST_DATA = 8 << 10, LAST_TYPE = 20, LAST_CODE = 210, CIRCLE_CODES = 8 };

struct site {
    struct mutation *mutation;
    struct random *random;
    struct tflite_model *model;
    struct tflite_subgraph *subgraph;
    struct tflite_operator *op;
    struct tflite_tensor *tensor;
};

typedef void change_fn(const struct site *site);

/* Changes, drops or adds an item. */
static void change_item(const struct site *site, struct int32_vector *vector, int32_t item) {
    size_t count = vector->count;
    if (count == 0 || random_one_in(site->random, 3))
        count = count > 0 && random_one_in(site->random, 2) ? count - 1 : count + 1;
    struct bytes old = {(const uint8_t *)vector->items, vector->count * sizeof item};
    int32_t *items = (int32_t *)resized(site->mutation, old, count * sizeof item).data;
    if (count >= vector->count)
        items[random_index(site->random, count)] = item;
    *vector = (struct int32_vector){items, count};
}

static void fit_buffer(const struct site *site, const struct tflite_tensor *tensor) {
    uint64_t length = assay_dtype_size(tflite_dtype(tensor->type));
    for (size_t i = 0; i < tensor->shape.count; i++)
        length *= (uint64_t)tensor->shape.items[i];
    struct bytes *buffer = &site->model->buffers.items[tensor->buffer];
    if (buffer->length > 0 && length <= LONGEST_DATA)
        *buffer = resized(site->mutation, *buffer, length);
}

static void change_shape(const struct site *site) {
    change_item(site, &site->tensor->shape, (int32_t)tricky_integer(site->random, 2));
    site->tensor->shape_signature = (struct int32_vector){0};
    fit_buffer(site, site->tensor);
}

static void open_shape(const struct site *site) {
    site->tensor->shape_signature = site->tensor->shape;
    change_item(site, &site->tensor->shape_signature, -1);
}

/* Sizes that must agree with each other do so only if they change together. */
static void replace_size(const struct site *site, int32_t new) {
    if (site->tensor->shape.count == 0)
        return;
    int32_t old = site->tensor->shape.items[random_index(site->random, site->tensor->shape.count)];
    for (size_t t = 0; t < site->subgraph->tensors.count; t++) {
        struct tflite_tensor *tensor = &site->subgraph->tensors.items[t];
        for (size_t i = 0; i < tensor->shape.count; i++)
            if (tensor->shape.items[i] == old)
                ((int32_t *)tensor->shape.items)[i] = new;
        fit_buffer(site, tensor);
    }
}

static void change_size(const struct site *site) {
    replace_size(site, (int32_t)tricky_integer(site->random, 2));
}

/* Only beside an empty axis does a vast one fit in memory. */
static void hollow_out(const struct site *site) {
    replace_size(site, 0);
    replace_size(site, (int32_t)min_int(vast_size(site->random), INT32_MAX));
}

static void change_type(const struct site *site) {
    int32_t old = site->tensor->type, new = random_int(site->random, -2, LAST_TYPE);
    bool changes_all = random_one_in(site->random, 2);
    for (size_t t = 0; t < site->subgraph->tensors.count; t++) {
        struct tflite_tensor *tensor = &site->subgraph->tensors.items[t];
        if (tensor == site->tensor || (changes_all && tensor->type == old)) {
            tensor->type = new;
            fit_buffer(site, tensor);
        }
    }
}

static void change_data(const struct site *site) {
    struct bytes *buffer = &site->model->buffers.items[random_index(site->random, site->model->buffers.count)];
    *buffer = with_tricky_element(site->mutation, *buffer);
}

static void change_storage(const struct site *site) {
    site->tensor->is_variable = random_one_in(site->random, 3);
    site->tensor->buffer = (uint32_t)random_index(site->random, site->model->buffers.count);
    fit_buffer(site, site->tensor);
}

static void change_quantization(const struct site *site) {
    struct tflite_tensor *tensor = site->tensor;
    size_t count = tensor->scales.count;
    if (count == 0 || random_one_in(site->random, 4)) {
        count = (size_t)random_int(site->random, 0, 4);
        tensor->quantized_dimension = (int32_t)tricky_integer(site->random, tensor->quantized_dimension);
    }
    float *scales = required(ARENA_ARRAY(&site->mutation->arena, float, count + 1));
    int64_t *zero_points = required(ARENA_ARRAY(&site->mutation->arena, int64_t, count + 1));
    for (size_t i = 0; i < count; i++) {
        scales[i] = i < tensor->scales.count ? tensor->scales.items[i] : 1;
        zero_points[i] = i < tensor->zero_points.count ? tensor->zero_points.items[i] : 0;
    }
    size_t channel = count ? random_index(site->random, count) : 0;
    if (random_one_in(site->random, 3))
        zero_points[channel] = tricky_integer(site->random, zero_points[channel]);
    else
        scales[channel] = tricky_float(site->random);
    tensor->scales = (struct float_vector){scales, count};
    tensor->zero_points = (struct int64_vector){zero_points, count};
}

static void change_wiring(const struct site *site) {
    struct int32_vector *lists[] = {&site->op->inputs,        &site->op->inputs,       &site->op->outputs,
                                    &site->op->intermediates, &site->subgraph->inputs, &site->subgraph->outputs};
    change_item(site, lists[random_index(site->random, COUNT_OF(lists))],
                random_int(site->random, -1, (int64_t)site->subgraph->tensors.count - 1));
}

static void change_option(const struct site *site) {
    size_t count = 0;
    while (count < TFLITE_MAX_OPTIONS && tflite_option_kind(site->op->code, count) != OPTION_UNKNOWN)
        count++;
    site->op->custom_options = with_tricky_element(site->mutation, site->op->custom_options);
    if (count == 0)
        return;
    struct tflite_option *option = &site->op->options[random_index(site->random, count)];
    site->op->has_options = option->present = true;
    option->integer = tricky_integer(site->random, option->integer);
    option->real = tricky_float(site->random);
    option->text = option->text ? option->text : "";
    change_item(site, &option->integers, (int32_t)option->integer);
}

static void change_code(const struct site *site) {
    site->op->code = random_int(site->random, -CIRCLE_CODES, LAST_CODE);
    site->op->has_options = false;
}

static change_fn *const CHANGES[] = {change_shape,   change_shape,        open_shape,          change_size,
                                     hollow_out,     change_type,         change_data,         change_data,
                                     change_storage, change_quantization, change_quantization, change_wiring,
                                     change_option,  change_option,       change_code};

static bool choose_site(struct mutation *mutation, struct bytes file, struct site *site) {
    struct random *random = &mutation->random;
    struct tflite_model *model = required(ARENA_NEW(&mutation->arena, struct tflite_model));
    if (!tflite_recognise(file) || tflite_parse(file, &mutation->arena, model, NULL) != ASSAY_OK)
        return false;
    struct tflite_subgraph *subgraph = &model->subgraphs.items[random_index(random, model->subgraphs.count)];
    if (subgraph->operators.count == 0 || subgraph->tensors.count == 0)
        return false;
    *site = (struct site){mutation,
                          random,
                          model,
                          subgraph,
                          .op = &subgraph->operators.items[random_index(random, subgraph->operators.count)],
                          .tensor = &subgraph->tensors.items[random_index(random, subgraph->tensors.count)]};
    return true;
}

/* The donor's operator takes the place of ours, on our tensors. */
static void transplant(const struct site *site, struct tflite_operator op) {
    op.inputs = site->op->inputs;
    op.outputs = site->op->outputs;
    op.intermediates = site->op->intermediates;
    *site->op = op;
}

struct bytes mutate_tflite(struct mutation *mutation) {
    struct site site, donor;
    struct bytes file;
    if (!choose_site(mutation, mutation->file, &site))
        return (struct bytes){0};
    if (random_one_in(site.random, 4) && choose_site(mutation, mutation->donor, &donor))
        transplant(&site, *donor.op);
    else
        CHANGES[random_index(site.random, COUNT_OF(CHANGES))](&site);
    assay_status status = tflite_serialize(site.model, site.model->dialect, &mutation->arena, &file, NULL);
    return status == ASSAY_OK ? file : (struct bytes){0};
}
