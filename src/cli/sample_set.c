#include "sample_set.h"

#include "class_folders.h"
#include "files.h"
#include "sample_source.h"

#include <string.h>

enum { DEEPEST_FOLDER = 8 };

struct sample_file {
    const char *path;
    size_t first; /* the number of its first sample */
    bool is_picture;
};

/* The samples of one input. */
struct sample_feed {
    const struct job *job;
    size_t input;
    bool is_folder;
    bool shares_folder; /* with other inputs, so that a file must say which of them it is for */
    struct sample_file *files;
    size_t file_count, capacity, count;

    const struct sample_file *open;
    struct sample_source source;
    assay_tensor *tensor; /* the sample that was read last */
};

/* ---- Arrays ---- */

/* Whether the axes of `given` from `skipped` on are those of `wanted` from `missing` on. */
static bool axes_fit(const assay_shape *given, int skipped, const assay_shape *wanted, int missing) {
    if (wanted->rank < missing || given->rank - skipped != wanted->rank - missing)
        return false;
    for (int axis = missing; axis < wanted->rank; axis++)
        if (wanted->dims[axis] != ASSAY_OPEN && wanted->dims[axis] != given->dims[axis - missing + skipped])
            return false;
    return true;
}

static size_t fixed_batch(const assay_shape *shape) {
    return shape->rank > 0 && shape->dims[0] > 1 ? (size_t)shape->dims[0] : 1;
}

/* Decides whether the array is one sample, a stack of them, or rows that fill batches. Returns the number of samples,
 * and their type in `sample`. */
static size_t divide_array(struct sample_feed *feed, const char *path, assay_tensor *sample) {
    const struct job *job = feed->job;
    assay_tensor *array = read_input_array(job, feed->input, path);
    const assay_shape *wanted = &job->inputs[feed->input].shape, *given = &array->shape;
    size_t elements = assay_tensor_count(array), count = 1;
    bool has_open_batch = wanted->rank > 0 && wanted->dims[0] == ASSAY_OPEN;
    assay_shape shape = *given;
    if (elements == 0 && !axes_fit(given, 0, wanted, 0))
        quit(EXIT_BAD_INPUT, "%s holds no samples: its shape is %s", path, shape_string(given));
    if (axes_fit(given, 1, wanted, 0)) {
        count = (size_t)given->dims[0];
        memcpy(shape.dims, given->dims + 1, (size_t)--shape.rank * sizeof *shape.dims);
    } else if (!has_open_dimension(wanted) && elements == assay_tensor_count(&(assay_tensor){.shape = *wanted}) &&
               given->rank < wanted->rank) {
        shape = *wanted;
    } else if (has_open_batch && feed->is_folder && axes_fit(given, 0, wanted, 1)) {
        memcpy(shape.dims + 1, given->dims, (size_t)shape.rank++ * sizeof *shape.dims);
        shape.dims[0] = 1;
    } else if (!axes_fit(given, 0, wanted, 0) || (has_open_batch && !feed->is_folder && given->dims[0] != 1)) {
        feed->source = source_from_rows(job, feed->input, path, array);
        *sample = feed->source.sample;
        sample->shape.dims[0] = (int64_t)fixed_batch(wanted);
        return (feed->source.count + fixed_batch(wanted) - 1) / fixed_batch(wanted);
    }
    feed->source = source_from_pieces(job, feed->input, path, array, count, &shape);
    *sample = feed->source.sample;
    return count;
}

static void close_file(struct sample_feed *feed) {
    assay_tensor_free(feed->source.array);
    assay_tensor_free(feed->tensor);
    feed->source.array = feed->tensor = NULL;
    feed->open = NULL;
}

/* Returns how many samples it holds. */
static size_t open_file(struct sample_feed *feed, const struct sample_file *file) {
    const struct input *input = &feed->job->inputs[feed->input];
    assay_error error;
    close_file(feed);
    feed->open = file;
    if (file->is_picture) {
        assay_image_options options = feed->job->settings->image;
        options.dtype = input->info->dtype;
        options.shape = &input->shape;
        check(assay_image_read(file->path, &options, &feed->tensor, &error), &error);
        return 1;
    }
    assay_tensor sample;
    size_t count = divide_array(feed, file->path, &sample);
    check(assay_tensor_create(sample.dtype, &sample.shape, &feed->tensor, &error), &error);
    return count;
}

/* ---- Finding the files ---- */

static void add_file(struct sample_feed *feed, const char *path) {
    if (feed->file_count == feed->capacity) {
        struct sample_file *files = keep(feed->capacity = 2 * feed->capacity + 1, sizeof *files);
        feed->files = feed->files ? memcpy(files, feed->files, feed->file_count * sizeof *files) : files;
    }
    struct sample_file *file = &feed->files[feed->file_count++];
    *file = (struct sample_file){path, feed->count, is_meant_as_picture(path)};
    feed->count += file->is_picture ? 1 : open_file(feed, file);
}

/* The input's file, if the folder is one sample. More numbered files than there are inputs are samples themselves. */
static const char *find_in_sample_folder(const struct sample_feed *feed, const char *folder) {
    const assay_model_info *info = feed->job->info;
    const char *named = path_join(folder, text("%s.npy", info->inputs[feed->input]->name));
    if (feed->shares_folder && path_exists(named))
        return named;
    return find_numbered_file(folder, "input", info->input_count) ? NULL
                                                                  : find_numbered_file(folder, "input", feed->input);
}

static bool may_serve_all_inputs(const char *path) {
    return is_folder(path) || has_extension(path, ".npz");
}

static bool may_hold_samples(const char *path) {
    return may_serve_all_inputs(path) || has_extension(path, ".npy") || has_extension(path, ".pb") ||
           has_extension(path, ".raw") || has_extension(path, ".bin") || is_meant_as_picture(path);
}

static void add_folder(struct sample_feed *feed, const char *folder, int depth, struct strays *strays) {
    const char *only = find_in_sample_folder(feed, folder);
    if (only) {
        add_file(feed, only);
        return;
    }
    if (depth > DEEPEST_FOLDER)
        quit(EXIT_BAD_INPUT, "%s lies more than %d folders deep among the samples", folder, DEEPEST_FOLDER);
    struct words paths = list_folder(folder, feed->shares_folder ? may_serve_all_inputs : may_hold_samples, strays);
    for (size_t i = 0; i < paths.count; i++) {
        if (is_folder(paths.items[i]))
            add_folder(feed, paths.items[i], depth + 1, strays);
        else
            add_file(feed, paths.items[i]);
    }
}

static void open_feed(struct sample_feed *feed, const char *const *paths) {
    const char *path = paths[feed->input];
    bool is_first_reader = true;
    for (size_t i = 0; i < feed->job->info->input_count; i++) {
        feed->shares_folder |= i != feed->input && paths[i] == path;
        is_first_reader &= i >= feed->input || paths[i] != path;
    }
    feed->is_folder = is_folder(path);
    struct strays strays = {0};
    if (feed->is_folder)
        add_folder(feed, path, 0, &strays);
    else
        add_file(feed, path);
    if (feed->count == 0 && feed->shares_folder)
        quit(EXIT_BAD_INPUT,
             "%s holds no samples of input \"%s\"\nhint: for several inputs a sample is an .npz file, or a folder with "
             "input_N.npy; or give each input its own --data NAME=PATH",
             path, feed->job->inputs[feed->input].info->name);
    if (feed->count == 0)
        quit(EXIT_BAD_INPUT, "%s holds no samples: no pictures, and no .npy, .npz, .pb, .raw or .bin files", path);
    if (strays.count > 0 && is_first_reader)
        warn("passing over %s that cannot be a sample, such as %s", counted(strays.count, "file"), strays.first);
}

/* ---- Reading ---- */

static size_t place_in_feed(const struct sample_set *set, const struct sample_feed *feed, size_t sample) {
    return feed->count == 1 ? 0 : (size_t)((uint64_t)sample * set->available / set->samples.count);
}

static const struct sample_file *file_with(const struct sample_feed *feed, size_t place) {
    size_t low = 0, high = feed->file_count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(feed->files[middle].first <= place ? &low : &high) = middle;
    }
    return &feed->files[low];
}

/* The last batch is filled up with the first rows. */
static void read_feed(struct sample_feed *feed, size_t place) {
    const struct sample_file *file = file_with(feed, place);
    if (file != feed->open)
        open_file(feed, file);
    size_t bytes = file->is_picture ? 0 : tensor_bytes(&feed->source.sample);
    size_t rows = bytes ? tensor_bytes(feed->tensor) / bytes : 0;
    assay_error error;
    for (size_t i = 0; i < rows; i++)
        check(source_read(&feed->source, ((place - file->first) * rows + i) % feed->source.count,
                          (char *)feed->tensor->data + i * bytes, &error),
              &error);
}

static assay_status read_sample(void *user, size_t sample, assay_tensor *inputs, assay_error *error) {
    (void)error;
    struct sample_set *set = user;
    set->last_read = sample;
    for (size_t i = 0; i < set->job->info->input_count; i++) {
        struct sample_feed *feed = &set->feeds[i];
        read_feed(feed, place_in_feed(set, feed, sample));
        inputs[i] = *feed->tensor;
    }
    return ASSAY_OK;
}

static size_t longest_feed(const struct sample_set *set) {
    size_t longest = 0;
    for (size_t i = 1; i < set->job->info->input_count; i++)
        longest = set->feeds[i].count > set->feeds[longest].count ? i : longest;
    return longest;
}

struct sample_set *sample_set_open(const struct job *job, struct words data, size_t limit) {
    size_t input_count = job->info->input_count;
    if (input_count == 0)
        quit(EXIT_BAD_INPUT, "the model has no inputs, so it cannot take samples");
    const char **paths = job_assign_files(job, data);
    struct sample_set *set = keep(1, sizeof *set);
    *set = (struct sample_set){.job = job, .feeds = keep(input_count, sizeof *set->feeds)};
    for (size_t i = 0; i < input_count; i++) {
        set->feeds[i] = (struct sample_feed){.job = job, .input = i};
        open_feed(&set->feeds[i], paths);
    }
    size_t longest = longest_feed(set);
    set->available = set->feeds[longest].count;
    for (size_t i = 0; i < input_count; i++)
        if (set->feeds[i].count != 1 && set->feeds[i].count != set->available)
            quit(EXIT_BAD_INPUT, "%s has %s of input \"%s\", but %s has %zu of \"%s\"", paths[i],
                 counted(set->feeds[i].count, "sample"), printable(job->inputs[i].info->name, ""), paths[longest],
                 set->available, printable(job->inputs[longest].info->name, ""));
    set->samples = (assay_samples){.size = sizeof set->samples,
                                   .count = limit && limit < set->available ? limit : set->available,
                                   .read = read_sample,
                                   .user = set};
    return set;
}

void sample_set_close(struct sample_set *set) {
    for (size_t i = 0; set && i < set->job->info->input_count; i++)
        close_file(&set->feeds[i]);
}

const char *sample_name(const struct sample_set *set, size_t sample) {
    const struct sample_feed *feed = &set->feeds[longest_feed(set)];
    size_t place = place_in_feed(set, feed, sample);
    const struct sample_file *file = file_with(feed, place);
    size_t end = file + 1 < feed->files + feed->file_count ? file[1].first : feed->count;
    return end - file->first > 1 ? text("%s[%zu]", file->path, place - file->first) : file->path;
}
