#include "job.h"

#include "data_set.h"
#include "files.h"
#include "table.h"

#include <inttypes.h>

void job_open(struct job *job, const struct settings *settings, bool keep_unsupported) {
    *job = (struct job){.settings = settings};
    assay_model_options options = {.size = sizeof options,
                                   .keep_unsupported = keep_unsupported,
                                   .rounding = settings->rounding.value,
                                   .signature = settings->signature,
                                   .init_net = settings->init_net,
                                   .max_memory = settings->max_memory,
                                   .allow_library = is_library_name(settings->model)};
    check(assay_model_open(settings->model, &options, &job->model, &job->error), &job->error);
    job->info = assay_model_describe(job->model);
    job->path = text("%s", job->info->path);                        /* which outlasts the model */
    refuse_clash("--json", settings->json, "the model", job->path); /* which may be Caffe2's text */
    refuse_clash("--html", settings->html, "the model", job->path);
    job->inputs = keep(job->info->input_count, sizeof *job->inputs);
    for (size_t i = 0; i < job->info->input_count; i++)
        job->inputs[i] = (struct input){.info = job->info->inputs[i], .shape = job->info->inputs[i]->shape};
}

void job_open_beside(struct job *other, const struct job *job, const char *path, bool keep_unsupported) {
    struct settings *settings = keep(1, sizeof *settings);
    *settings = (struct settings){.model = path,
                                  .json = job->settings->json,
                                  .html = job->settings->html,
                                  .max_memory = job->settings->max_memory,
                                  .timeout = job->settings->timeout,
                                  .rounding = job->settings->rounding,
                                  .outputs = job->settings->outputs};
    job_open(other, settings, keep_unsupported);
}

void job_close(struct job *job) {
    assay_session_close(job->session);
    for (size_t i = 0; i < job->info->input_count; i++)
        assay_tensor_free(job->inputs[i].is_blank ? NULL : job->inputs[i].tensor);
    sample_set_close(job->data ? job->data->set : NULL);
    assay_model_close(job->model);
}

bool has_open_dimension(const assay_shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] == ASSAY_OPEN)
            return true;
    return shape->rank == ASSAY_OPEN;
}

bool input_shape_is_assumed(const struct input *input) {
    return !input->file && has_open_dimension(&input->shape);
}

const struct input *job_suspect_guess(const struct job *job, assay_status status) {
    for (size_t i = 0; i < job->info->input_count && (status == ASSAY_BAD_INPUT || status == ASSAY_BAD_MODEL); i++)
        if (input_shape_is_assumed(&job->inputs[i]))
            return &job->inputs[i];
    return NULL;
}

void job_check(const struct job *job, assay_status status) {
    const struct input *input = job_suspect_guess(job, status);
    if (input)
        quit(EXIT_BAD_INPUT, "%s\nThe model leaves the shape of \"%s\" open%s: settle it with --shape or -i.",
             job->error.message, printable(input->info->name, ""),
             input->tensor ? text(", and %s was a guess", shape_string(&input->tensor->shape)) : "");
    check(status, &job->error);
}

assay_write_options job_write_options(const struct job *job) {
    const assay_shape **shapes = keep(job->info->input_count, sizeof(assay_shape *));
    for (size_t i = 0; i < job->info->input_count; i++)
        shapes[i] = job->inputs[i].shape_given ? &job->inputs[i].shape : NULL;
    return (assay_write_options){
        .size = sizeof(assay_write_options), .optimize = job->settings->optimize, .input_shapes = shapes};
}

assay_status job_create_session(struct job *job, const char *backend, assay_session **session) {
    assay_session_options options = session_options(job->settings, backend);
    options.outputs = job->settings->outputs.items;
    options.output_count = job->settings->outputs.count;
    assay_status status = assay_session_create(job->model, &options, session, &job->error);
    for (size_t i = 0; i < job->info->input_count && status == ASSAY_OK; i++) {
        status = assay_session_set_input(*session, i, job->inputs[i].tensor, &job->error);
        if (status == ASSAY_BAD_INPUT && job->inputs[i].file)
            quit(EXIT_BAD_INPUT, "%s: %s", job->inputs[i].file, job->error.message);
    }
    return status;
}

void job_start_session(struct job *job) {
    job_check(job, job_create_session(job, job->settings->backend, &job->session));
}

const char *tensor_extent(const assay_tensor *tensor) {
    return tensor->dtype == ASSAY_LIST ? counted(assay_list_length(tensor), "item") : shape_string(&tensor->shape);
}

void job_describe(const struct job *job, struct json *json) {
    struct engine engine = engine_of(job->session);
    say(BOLD, "%s", job->path);
    say_line(" on %s (%s)", engine.backend, engine_string(engine));
    add_string(json, "model", job->path);
    add_engine(json, engine);

    struct table table = {.alignment = "llll"};
    struct json *inputs = add_array(json, "inputs");
    for (size_t i = 0; i < job->info->input_count; i++) {
        const struct input *input = &job->inputs[i];
        const char *source = input->file ? text("from %s", input->file)
                                         : text("random values (seed %" PRIu64 ")%s", job->settings->seed,
                                                input_shape_is_assumed(input) ? " in an assumed shape" : "");
        table_cell(&table, PLAIN, input->info->name);
        table_cell(&table, PLAIN, assay_dtype_name(input->tensor->dtype));
        table_cell(&table, PLAIN, tensor_extent(input->tensor));
        table_cell(&table, input->file ? DIM : YELLOW, source);
        struct json *entry = add_tensor_type(inputs, input->info->name, input->tensor->dtype, &input->tensor->shape);
        add_string(entry, "file", input->file);
        add_bool(entry, "random", !input->file);
    }
    if (job->info->input_count > 0) {
        say_heading("Inputs");
        table_print(&table);
    }
    if (job->data)
        data_set_describe(job, json);
}
