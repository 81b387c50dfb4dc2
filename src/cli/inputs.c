/* Giving each of the model's inputs its tensor. */
#include "files.h"
#include "job.h"
#include "values.h"

#include <ctype.h>
#include <string.h>
#include <sys/mman.h>

enum { INPUTS_NAMED = 20, LONGEST_NAME = 200 };

static const char *input_names(const struct job *job) {
    struct listing names = {.most = INPUTS_NAMED};
    for (size_t i = 0; i < job->info->input_count; i++)
        listing_add(&names, text("\"%s\"", shortened(job->inputs[i].info->name, LONGEST_NAME)));
    return names.count ? listing_string(&names) : "none";
}

/* The input that `NAME=...` names, or NULL. Names may hold `=` themselves, so the longest that fits wins. */
static struct input *named_input(const struct job *job, const char *word) {
    struct input *found = NULL;
    for (size_t i = 0; i < job->info->input_count; i++) {
        const char *name = job->inputs[i].info->name;
        size_t length = strlen(name);
        if (strncmp(word, name, length) == 0 && word[length] == '=' && (!found || length > strlen(found->info->name)))
            found = &job->inputs[i];
    }
    return found;
}

static const char *after_name(const struct input *input, const char *word) {
    return word + strlen(input->info->name) + 1;
}

static _Noreturn void refuse_name(const struct job *job, const char *word) {
    struct suggestion suggestion = {.typed = text("%.*s", (int)strcspn(word, "="), word)};
    for (size_t i = 0; i < job->info->input_count; i++)
        suggestion_offer(&suggestion, printable(job->inputs[i].info->name, ""));
    quit(EXIT_BAD_INPUT, "the model has no input \"%s\"%s", suggestion.typed,
         suggestion_string(&suggestion, text("; it has %s", input_names(job))));
}

static void apply_shape(struct job *job, const char *word) {
    struct input *input = named_input(job, word);
    if (input)
        word = after_name(input, word);
    else if (strchr(word, '='))
        refuse_name(job, word);
    else if (job->info->input_count == 1)
        input = &job->inputs[0];
    else
        quit(EXIT_BAD_INPUT, "--shape %s needs NAME= before it; the inputs are %s", word, input_names(job));
    parse_shape("--shape", word, &input->shape);
    input->shape_given = true;
}

static bool same_shape(const assay_shape *a, const assay_shape *b) {
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

/* False if the file is no archive with that member. With no member it quits on any failure. */
static bool read_tensor(struct job *job, struct input *input, const char *path, const char *member) {
    assay_read_options options = {sizeof options, member, input->info->dtype, &input->shape};
    assay_status status = assay_tensor_read(path, &options, &input->tensor, &job->error);
    if (status == ASSAY_BAD_ARGUMENT && member)
        return false;
    if (status == ASSAY_BAD_ARGUMENT)
        quit(EXIT_BAD_INPUT, "%s; none is named after input \"%s\"", job->error.message,
             printable(input->info->name, ""));
    check(status, &job->error);
    if (input->shape_given && !same_shape(&input->shape, &input->tensor->shape))
        quit(EXIT_BAD_INPUT, "%s has shape %s, but --shape asks for %s", path, shape_string(&input->tensor->shape),
             shape_string(&input->shape));
    input->file = path;
    return true;
}

/* By the input's name, or by its place as np.savez names the arrays that are given no name. */
static bool read_from_archive(struct job *job, struct input *input, const char *path) {
    return read_tensor(job, input, path, input->info->name) ||
           read_tensor(job, input, path, text("arr_%td", input - job->inputs));
}

static void read_file(struct job *job, struct input *input, const char *path) {
    if (input->tensor)
        quit(EXIT_BAD_INPUT, "input \"%s\" is given twice: %s and %s", printable(input->info->name, ""), input->file,
             path);
    if (assay_is_image(path)) {
        assay_image_options options = job->settings->image;
        options.dtype = input->info->dtype;
        options.shape = &input->shape;
        check(assay_image_read(path, &options, &input->tensor, &job->error), &job->error);
        input->file = path;
    } else if (!read_from_archive(job, input, path)) {
        read_tensor(job, input, path, NULL);
    }
}

/* An archive feeds every input that it has an array for; any other file feeds the first that is still free. */
static void read_unnamed_file(struct job *job, const char *path) {
    if (strchr(path, '=') && !path_exists(path))
        refuse_name(job, path);
    struct input *first_free = NULL;
    bool used = false;
    for (struct input *input = job->inputs; input < job->inputs + job->info->input_count; input++) {
        if (input->tensor)
            continue;
        first_free = first_free ? first_free : input;
        used |= read_from_archive(job, input, path);
    }
    if (!first_free)
        quit(EXIT_BAD_INPUT, "%s is one file too many: the model has %s", path,
             counted(job->info->input_count, "input"));
    if (!used)
        read_file(job, first_free, path);
}

void job_apply_shapes(struct job *job) {
    for (size_t i = 0; i < job->settings->shapes.count; i++)
        apply_shape(job, job->settings->shapes.items[i]);
}

/* The size that --shape gives to the dimensions of that name, or ASSAY_OPEN if it gives none, or several. */
static int64_t named_size(const struct job *job, const char *name) {
    int64_t size = ASSAY_OPEN;
    for (const struct input *input = job->inputs; input < job->inputs + job->info->input_count; input++) {
        if (!input->shape_given || input->shape.rank != input->info->shape.rank)
            continue;
        for (int axis = 0; axis < input->shape.rank; axis++) {
            if (!input->info->dim_names[axis] || strcmp(input->info->dim_names[axis], name) != 0)
                continue;
            if (size != ASSAY_OPEN && size != input->shape.dims[axis])
                return ASSAY_OPEN;
            size = input->shape.dims[axis];
        }
    }
    return size;
}

void job_spread_shapes(struct job *job) {
    if (job->settings->shapes.count == 0)
        return;
    for (struct input *input = job->inputs; input < job->inputs + job->info->input_count; input++) {
        if (input->tensor || !has_open_dimension(&input->shape))
            continue;
        assay_shape shape = input->shape;
        for (int axis = 0; axis < shape.rank; axis++) {
            const char *name = input->info->dim_names[axis];
            if (shape.dims[axis] == ASSAY_OPEN && name && isalpha((unsigned char)*name)) /* some exporters write "?" */
                shape.dims[axis] = named_size(job, name);
        }
        if (!has_open_dimension(&shape)) {
            input->shape = shape;
            input->shape_given = true;
        }
    }
}

const char **job_assign_files(const struct job *job, struct words words) {
    size_t count = job->info->input_count, next = 0;
    const char **paths = keep(count, sizeof *paths), *archive = NULL;
    for (size_t i = 0; i < words.count; i++) {
        const struct input *input = named_input(job, words.items[i]);
        if (input && paths[input - job->inputs])
            quit(EXIT_BAD_INPUT, "input \"%s\" is given twice", printable(input->info->name, ""));
        if (input)
            paths[input - job->inputs] = after_name(input, words.items[i]);
    }
    for (size_t i = 0; i < words.count; i++) {
        const char *path = words.items[i];
        if (named_input(job, path))
            continue;
        if (strchr(path, '=') && !path_exists(path))
            refuse_name(job, path);
        while (next < count && paths[next])
            next++;
        if (next == count)
            quit(EXIT_BAD_INPUT, "%s is one file too many: the model has %s", path, counted(count, "input"));
        paths[next] = path;
        archive = has_extension(path, ".npz") || is_folder(path) ? path : archive;
    }
    for (size_t i = 0; i < count; i++) {
        paths[i] = paths[i] ? paths[i] : archive;
        if (!paths[i])
            quit(EXIT_BAD_INPUT, "there is no data for input \"%s\"; the model's inputs are %s",
                 printable(job->inputs[i].info->name, ""), input_names(job));
    }
    return paths;
}

void job_read_inputs(struct job *job) {
    const struct settings *settings = job->settings;
    job_apply_shapes(job);
    for (size_t i = 0; i < settings->inputs.count; i++) {
        struct input *input = named_input(job, settings->inputs.items[i]);
        if (input)
            read_file(job, input, after_name(input, settings->inputs.items[i]));
    }
    for (size_t i = 0; i < settings->inputs.count; i++)
        if (!named_input(job, settings->inputs.items[i]))
            read_unnamed_file(job, settings->inputs.items[i]);

    bool has_picture = false;
    for (size_t i = 0; i < job->info->input_count; i++)
        has_picture |= job->inputs[i].file && assay_is_image(job->inputs[i].file);
    if (settings->image_flag && !has_picture)
        warn("%s has no effect, since no input is a picture", settings->image_flag);
}

void job_read_input_folder(struct job *job, const char *folder) {
    for (size_t i = 0; i < job->info->input_count; i++) {
        const char *path = find_numbered_file(folder, "input", i);
        if (path)
            read_file(job, &job->inputs[i], path);
    }
}

/* NULL if it is small, or cannot be had. The values of a small input may settle a shape, so they must suit it. */
static assay_tensor *blank_tensor(assay_dtype dtype, const assay_shape *shape) {
    enum { SMALL_BYTES = 1 << 16 };
    double bytes = (double)assay_dtype_size(dtype);
    for (int axis = 0; axis < shape->rank; axis++)
        bytes *= (double)shape->dims[axis];
    if (!(bytes > SMALL_BYTES && bytes < (double)SIZE_MAX))
        return NULL;
    void *zeros = mmap(NULL, (size_t)bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (zeros == MAP_FAILED)
        return NULL;
    assay_tensor *tensor = keep(1, sizeof *tensor);
    *tensor = (assay_tensor){dtype, *shape, zeros};
    return tensor;
}

void job_blank_large_inputs(struct job *job) {
    job_spread_shapes(job);
    for (size_t i = 0; i < job->info->input_count; i++) {
        struct input *input = &job->inputs[i];
        assay_shape shape = input->shape;
        if (input->tensor || input->info->container != ASSAY_PLAIN_TENSOR ||
            (has_open_dimension(&shape) && assay_model_guess_shape(job->model, i, &shape, NULL) != ASSAY_OK))
            continue;
        input->tensor = blank_tensor(input->info->dtype, &shape);
        input->is_blank = input->tensor != NULL;
    }
}

assay_status job_invent_inputs(struct job *job) {
    job_spread_shapes(job);
    assay_status status = ASSAY_OK;
    for (size_t i = 0; i < job->info->input_count && status == ASSAY_OK; i++) {
        struct input *input = &job->inputs[i];
        if (!input->tensor)
            status = assay_model_random_input(
                job->model, i, input->shape_given || !has_open_dimension(&input->shape) ? &input->shape : NULL,
                job->settings->seed, &input->tensor, &job->error);
    }
    return status;
}

void job_complete_inputs(struct job *job) {
    const struct input *given = NULL, *missing = NULL;
    for (size_t i = job->info->input_count; i-- > 0;)
        *(job->inputs[i].tensor ? &given : &missing) = &job->inputs[i];
    if (given && missing)
        quit(EXIT_BAD_INPUT, "input \"%s\" (%s %s) is missing; the model's inputs are %s",
             printable(missing->info->name, ""), assay_dtype_name(missing->info->dtype),
             declared_shape_string(missing->info), input_names(job));
    job_check(job, job_invent_inputs(job));
}
