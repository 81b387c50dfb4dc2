#include "sample_source.h"

#include "files.h"

#include <string.h>

assay_status read_array(const char *word, const char *const *members, assay_dtype raw_dtype,
                        const assay_shape *raw_shape, assay_tensor **array, assay_error *error) {
    assay_read_options options = {sizeof options, NULL, raw_dtype, raw_shape};
    const char *colon = strrchr(word, ':');
    if (colon && !path_exists(word)) {
        options.name = colon + 1;
        return assay_tensor_read(text("%.*s", (int)(colon - word), word), &options, array, error);
    }
    assay_status status;
    do {
        options.name = *members;
        status = assay_tensor_read(word, &options, array, error);
    } while (status == ASSAY_BAD_ARGUMENT && *members++);
    if (status == ASSAY_BAD_ARGUMENT)
        quit(EXIT_BAD_INPUT, "%s\nhint: choose one, as in %s:NAME", error->message, word);
    return status;
}

static assay_shape without_ones(const assay_shape *shape) {
    assay_shape rest = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] != 1)
            rest.dims[rest.rank++] = shape->dims[axis];
    return rest;
}

/* The wanted shape, if the given one differs from it by axes of size 1 or one of them is flat. Otherwise the given
 * one, for the trainer to judge. */
static assay_shape fit_shape(const assay_shape *given, const assay_shape *wanted) {
    assay_shape fitted = *wanted, have = without_ones(given), need = without_ones(wanted);
    if (wanted->rank < 1)
        return *given;
    if (!has_open_dimension(wanted) && (have.rank == 1 || need.rank == 1)) {
        size_t count = assay_tensor_count(&(assay_tensor){.shape = *given});
        return count == assay_tensor_count(&(assay_tensor){.shape = *wanted}) ? fitted : *given;
    }
    int missing = need.rank - have.rank; /* the first open axes are taken for these */
    if (missing < 0 || (missing > 0 && given->rank == wanted->rank))
        return *given;
    for (int axis = 0, next = 0; axis < wanted->rank; axis++) {
        bool is_missing = wanted->dims[axis] == ASSAY_OPEN && missing-- > 0;
        fitted.dims[axis] = wanted->dims[axis] == 1 || is_missing ? 1 : have.dims[next++];
        if (wanted->dims[axis] != ASSAY_OPEN && wanted->dims[axis] != fitted.dims[axis])
            return *given;
    }
    return fitted;
}

static float channel_value(const assay_channel_values *list, size_t channel, float otherwise) {
    return list->count ? list->values[list->count > 1 ? channel : 0] : otherwise;
}

static void find_channels(struct sample_source *source, const assay_image_options *image) {
    const assay_channel_values *lists[] = {&image->pixel_mean, &image->pixel_deviation, &image->mean,
                                           &image->deviation};
    const assay_shape *shape = &source->sample.shape;
    source->channels = 1;
    source->run = assay_tensor_count(&source->sample);
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        size_t count = lists[i]->count;
        if (count < 2 || count == source->channels)
            continue;
        bool are_first = image->layout != ASSAY_CHANNELS_LAST && shape->rank > 1 && shape->dims[1] == (int64_t)count;
        bool are_last =
            image->layout != ASSAY_CHANNELS_FIRST && shape->rank > 0 && shape->dims[shape->rank - 1] == (int64_t)count;
        if (source->channels > 1 || !(are_first || are_last))
            quit(EXIT_BAD_INPUT, "%s: a mean or deviation of %zu values does not suit samples of shape %s",
                 source->path, count, shape_string(shape));
        source->channels = count;
        source->run = are_first ? source->run / (size_t)shape->dims[0] / count : 1;
    }
}

/* By the formula for pictures, so that a model that was trained on bytes runs on pictures with the same flags. */
static void tabulate_levels(struct sample_source *source, const assay_image_options *image) {
    find_channels(source, image);
    source->levels = keep(source->channels, sizeof *source->levels);
    float step = (image->low == image->high ? 1 : image->high - image->low) / UINT8_MAX;
    for (size_t c = 0; c < source->channels; c++) {
        for (int byte = 0; byte <= UINT8_MAX; byte++) {
            float centred = (float)byte - channel_value(&image->pixel_mean, c, 0);
            float level = centred / channel_value(&image->pixel_deviation, c, 1) * step + image->low;
            source->levels[c][byte] =
                (level - channel_value(&image->mean, c, 0)) / channel_value(&image->deviation, c, 1);
        }
    }
}

assay_tensor *read_input_array(const struct job *job, size_t input, const char *word) {
    const assay_value_info *info = job->inputs[input].info;
    const char *members[] = {info->name, text("arr_%zu", input), job->info->input_count == 1 ? "x" : NULL, NULL};
    assay_shape wanted = job->inputs[input].shape;
    assay_tensor *array;
    assay_error error;
    wanted.dims[0] = ASSAY_OPEN;
    assay_status status = read_array(word, members, info->dtype, &wanted, &array, &error);
    wanted.dims[0] = 1;
    if (status == ASSAY_BAD_INPUT && has_open_dimension(&wanted))
        quit(EXIT_BAD_INPUT, "%s\nhint: give the shape of a batch of one with --shape", error.message);
    check(status, &error);
    return array;
}

struct sample_source source_from_pieces(const struct job *job, size_t input, const char *word, assay_tensor *array,
                                        size_t count, const assay_shape *shape) {
    bool wants_floats = job->inputs[input].info->dtype == ASSAY_FLOAT32;
    struct sample_source source = {.path = word,
                                   .count = count,
                                   .sample = {wants_floats ? ASSAY_FLOAT32 : array->dtype, *shape, NULL},
                                   .array = array};
    if (array->dtype == ASSAY_UINT8 && wants_floats)
        tabulate_levels(&source, &job->settings->image);
    return source;
}

struct sample_source source_from_rows(const struct job *job, size_t input, const char *word, assay_tensor *array) {
    assay_shape given = array->shape, wanted = job->inputs[input].shape;
    if (given.rank == 0 || assay_tensor_count(array) == 0)
        quit(EXIT_BAD_INPUT, "%s holds no samples: its shape is %s", word, shape_string(&given));
    given.dims[0] = wanted.dims[0] = 1;
    assay_shape fitted = fit_shape(&given, &wanted);
    return source_from_pieces(job, input, word, array, (size_t)array->shape.dims[0], &fitted);
}

struct sample_source source_from_array(const struct job *job, size_t input, const char *word) {
    return source_from_rows(job, input, word, read_input_array(job, input, word));
}

struct sample_source source_from_pictures(const struct job *job, assay_shape shape, const char *root,
                                          struct words pictures) {
    struct sample_source source = {
        .path = root, .count = pictures.count, .pictures = pictures.items, .image = job->settings->image};
    assay_tensor *first;
    assay_error error;
    source.image.dtype = job->inputs[0].info->dtype;
    assay_image_options options = source.image;
    shape.dims[0] = 1;
    options.shape = &shape;
    check(assay_image_read(pictures.items[0], &options, &first, &error), &error);
    source.sample = (assay_tensor){first->dtype, first->shape, NULL};
    assay_tensor_free(first);
    return source;
}

static assay_status read_picture(const struct sample_source *source, size_t index, void *data, assay_error *error) {
    assay_image_options options = source->image;
    options.shape = &source->sample.shape;
    assay_tensor *picture;
    assay_status status = assay_image_read(source->pictures[index], &options, &picture, error);
    if (status != ASSAY_OK)
        return status;
    memcpy(data, picture->data, tensor_bytes(&source->sample));
    assay_tensor_free(picture);
    return ASSAY_OK;
}

static void scale_bytes(const struct sample_source *source, const uint8_t *bytes, size_t count, float *floats) {
    for (size_t first = 0, channel = 0; first < count; first += source->run) {
        const float *levels = source->levels[channel];
        for (size_t i = first; i < first + source->run; i++)
            floats[i] = levels[bytes[i]];
        channel = channel + 1 < source->channels ? channel + 1 : 0;
    }
}

assay_status source_read(const struct sample_source *source, size_t index, void *data, assay_error *error) {
    if (source->pictures)
        return read_picture(source, index, data, error);
    size_t count = assay_tensor_count(&source->sample), bytes = count * assay_dtype_size(source->array->dtype);
    const uint8_t *stored = (const uint8_t *)source->array->data + index * bytes;
    if (source->levels)
        scale_bytes(source, stored, count, data);
    else if (source->array->dtype == source->sample.dtype)
        memcpy(data, stored, bytes);
    else
        for (size_t i = 0; i < count; i++)
            ((float *)data)[i] = (float)assay_tensor_get(source->array, index * count + i);
    return ASSAY_OK;
}
