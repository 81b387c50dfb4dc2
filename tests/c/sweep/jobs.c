#include "sweep/jobs.h"

#include "base/file.h"
#include "base/map.h"
#include "base/process.h"
#include "sweep/shortage.h"

#include <assay/nnfw/nnfw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_INPUTS = 64 };

/* What a job has made so far. */
struct work {
    const char *path, *variant;
    struct outcome outcome;
    assay_error *error;
    assay_probe_case *probe_case;
    assay_model *model, *second_model;
    size_t input_count;
    assay_tensor *inputs[MOST_INPUTS], views[MOST_INPUTS], *tensor;
    assay_session *session;
    assay_profile *profile;
    assay_report *report;
    assay_pair_report *pair_report;
    assay_quantization *quantization;
    assay_trainer *trainer;
    nnfw_session *nnfw;
};

static bool meets_refusal(struct work *work, assay_status status) {
    struct outcome *outcome = &work->outcome;
    bool meets = status == ASSAY_NO_RESOURCES && outcome->error.status == status && shortage_has_refused() &&
                 !outcome->reported_refusal;
    outcome->status = status;
    outcome->reported_refusal |= meets;
    return meets;
}

#define INSIST(work, call) TRY(meets_refusal(work, call) ? (call) : (work)->outcome.status)

static void digest_bytes(struct work *work, const void *bytes, size_t length) {
    work->outcome.digest = work->outcome.digest * 31 + hash_bytes(bytes, length);
}

static void digest_number(struct work *work, double number) {
    digest_bytes(work, &number, sizeof number);
}

static void digest_name(struct work *work, const char *name) {
    digest_bytes(work, name ? name : "", name ? strlen(name) : 0);
}

static void digest_tensor(struct work *work, const assay_tensor *tensor) {
    digest_bytes(work, tensor->shape.dims, (size_t)tensor->shape.rank * sizeof tensor->shape.dims[0]);
    if (tensor->dtype != ASSAY_LIST)
        digest_bytes(work, tensor->data, assay_tensor_count(tensor) * assay_dtype_size(tensor->dtype));
    assay_tensor item;
    for (size_t i = 0; i < assay_list_length(tensor) && assay_list_item(tensor, i, &item, NULL) == ASSAY_OK; i++)
        digest_tensor(work, &item);
}

static void digest_step(struct work *work, const assay_step_info *step) {
    digest_name(work, step->kernel);
    digest_name(work, step->output_name);
    for (size_t i = 0; i < step->node_count; i++)
        digest_name(work, step->nodes[i]->name);
}

static void digest_report(struct work *work) {
    digest_number(work, (double)work->report->uncovered_count);
    for (size_t i = 0; i < work->report->step_count; i++) {
        digest_step(work, work->report->steps[i]->step);
        digest_number(work, work->report->steps[i]->difference->max_ratio);
    }
}

static assay_status digest_file(struct work *work, const char *path) {
    struct bytes file;
    INSIST(work, file_map(path, &file, work->error));
    digest_bytes(work, file.data, file.length);
    file_unmap(&file);
    return ASSAY_OK;
}

static assay_status open_model(struct work *work) {
    INSIST(work, assay_model_open(work->path, NULL, &work->model, work->error));
    const assay_model_info *info = assay_model_describe(work->model);
    for (size_t i = 0; i < info->input_count; i++)
        digest_name(work, info->inputs[i]->name);
    for (size_t i = 0; i < info->node_count; i++)
        digest_name(work, info->nodes[i]->name);
    return ASSAY_OK;
}

/* From input_N.pb beside the model, or else at random. */
static assay_status make_inputs(struct work *work, const assay_model *model) {
    const char *slash = strrchr(work->path, '/');
    int folder_length = slash ? (int)(slash + 1 - work->path) : 0;
    if (assay_model_describe(model)->input_count > MOST_INPUTS)
        return FAIL(work->error, ASSAY_UNSUPPORTED, "too many inputs");
    for (size_t i = 0; i < assay_model_describe(model)->input_count; i = ++work->input_count) {
        char path[PATH_MAX];
        (void)snprintf(path, sizeof path, "%.*sinput_%zu.pb", folder_length, work->path, i);
        if (access(path, F_OK) == 0)
            INSIST(work, assay_tensor_read(path, NULL, &work->inputs[i], work->error));
        else
            INSIST(work, assay_model_random_input(model, i, NULL, 1, &work->inputs[i], work->error));
        work->views[i] = *work->inputs[i];
    }
    return ASSAY_OK;
}

static assay_status start_session(struct work *work, const assay_model *model, const char *backend) {
    const assay_session_options options = {.size = sizeof options, .backend = backend, .threads = 1};
    INSIST(work, assay_session_create(model, &options, &work->session, work->error));
    for (size_t i = 0; i < work->input_count; i++)
        INSIST(work, assay_session_set_input(work->session, i, &work->views[i], work->error));
    return ASSAY_OK;
}

static assay_status open_session(struct work *work, const char *backend) {
    TRY(open_model(work));
    TRY(make_inputs(work, work->model));
    return start_session(work, work->model, backend);
}

/* The second run shows the state that the first has left. */
static assay_status run_twice(struct work *work) {
    for (int round = 0; round < 2; round++) {
        INSIST(work, assay_session_run(work->session, work->error));
        for (size_t i = 0; i < assay_session_describe(work->session)->output_count; i++)
            digest_tensor(work, assay_session_output(work->session, i));
    }
    return ASSAY_OK;
}

static assay_status run(struct work *work) {
    TRY(open_session(work, work->variant));
    TRY(run_twice(work));
    INSIST(work, assay_session_take_output(work->session, 0, &work->tensor, work->error));
    digest_tensor(work, work->tensor);
    return ASSAY_OK;
}

static assay_status start_threads(struct work *work) {
    const assay_session_options options = {.size = sizeof options, .threads = 4};
    TRY(open_model(work));
    INSIST(work, assay_session_create(work->model, &options, &work->session, work->error));
    return ASSAY_OK;
}

static void digest_text(void *work, const char *text, size_t length) {
    digest_bytes(work, text, length);
}

static assay_status print_graph(struct work *work) {
    uint64_t before = work->outcome.digest;
    assay_status status = assay_model_print(work->model, ASSAY_GRAPH_TEXT, digest_text, work, work->error);
    if (status != ASSAY_OK)
        work->outcome.digest = before;
    return status;
}

static assay_status inspect(struct work *work) {
    TRY(open_session(work, NULL));
    INSIST(work, print_graph(work));
    INSIST(work, assay_session_prepare(work->session, work->error));
    INSIST(work, assay_session_profile(work->session, 0, &work->profile, work->error));
    for (size_t i = 0; i < work->profile->step_count; i++)
        digest_step(work, work->profile->steps[i]->step);
    return ASSAY_OK;
}

static assay_status verify_session(struct work *work) {
    const assay_verify_options options = {.size = sizeof options, .cumulative = work->variant != NULL};
    INSIST(work, assay_verify(work->session, &options, &work->report, work->error));
    digest_report(work);
    return ASSAY_OK;
}

static assay_status verify(struct work *work) {
    TRY(open_session(work, NULL));
    return verify_session(work);
}

static assay_status convert(struct work *work) {
    const assay_write_options options = {.size = sizeof options, .optimize = strstr(work->variant, "optimized")};
    TRY(open_model(work));
    INSIST(work, assay_model_write(work->model, work->variant, &options, work->error));
    return digest_file(work, work->variant);
}

static assay_status verify_pair(struct work *work) {
    TRY(open_session(work, NULL));
    INSIST(work, assay_model_write(work->model, work->variant, NULL, work->error));
    INSIST(work, assay_model_open(work->variant, NULL, &work->second_model, work->error));
    INSIST(work, assay_verify_pair(work->session, work->second_model, NULL, &work->pair_report, work->error));
    digest_number(work, work->pair_report->output_error);
    for (size_t i = 0; i < work->pair_report->step_count; i++) {
        digest_step(work, work->pair_report->steps[i]->verdict->step);
        digest_name(work, work->pair_report->steps[i]->cause);
    }
    return ASSAY_OK;
}

static assay_status quantize(struct work *work) {
    const assay_samples samples = {.size = sizeof samples, .count = 1, .tensors = work->views};
    const assay_session_options session = {.size = sizeof session, .threads = 1};
    const assay_quantize_options options = {.size = sizeof options,
                                            .calibration = ASSAY_CALIBRATION_PERCENTILE,
                                            .session = &session,
                                            .rank = strstr(work->variant, "ranked")};
    TRY(open_model(work));
    TRY(make_inputs(work, work->model));
    INSIST(work, assay_quantize(work->model, &samples, work->variant, &options, &work->quantization, work->error));
    const assay_ranking *ranking = work->quantization->ranking;
    for (size_t i = 0; ranking && i < ranking->layer_count; i++)
        digest_number(work, ranking->layers[i]->error);
    return digest_file(work, work->variant);
}

static assay_status compile(struct work *work) {
    static const char *const FILES[] = {"code/.assay-files", "code/model.c", "code/model.h", "code/model_kernels.c"};
    TRY(open_model(work));
    remove_folder("code");
    INSIST(work, assay_model_compile(work->model, "code", NULL, NULL, work->error));
    for (size_t i = 0; i < COUNT_OF(FILES); i++)
        if (access(FILES[i], F_OK) == 0)
            TRY(digest_file(work, FILES[i]));
    return ASSAY_OK;
}

static assay_status take_steps(struct work *work, const assay_dataset *data) {
    assay_score score = {.size = sizeof score};
    INSIST(work, assay_trainer_verify(work->trainer, data, NULL, &work->report, work->error));
    digest_report(work);
    assay_report_free(work->report);
    work->report = NULL;
    INSIST(work, assay_trainer_run(work->trainer, data, 1, NULL, work->error));
    INSIST(work, assay_trainer_save(work->trainer, "checkpoint", work->error));
    INSIST(work, assay_trainer_resume(work->trainer, "checkpoint", work->error));
    INSIST(work, assay_trainer_run(work->trainer, data, 1, NULL, work->error));
    INSIST(work, assay_trainer_evaluate(work->trainer, data, &score, work->error));
    digest_number(work, score.loss);
    return digest_file(work, "checkpoint");
}

/* Towards outputs of zero. */
static assay_status train(struct work *work) {
    TRY(open_session(work, NULL));
    INSIST(work, assay_session_run(work->session, work->error));
    const assay_shape *shape = &assay_session_output(work->session, 0)->shape;
    INSIST(work, assay_tensor_create(ASSAY_FLOAT32, shape, &work->tensor, work->error));
    const assay_dataset data = {
        .size = sizeof data, .inputs = work->views, .input_count = work->input_count, .labels = work->tensor};
    const assay_train_options options = {.size = sizeof options,
                                         .backend = work->variant,
                                         .threads = 1,
                                         .batch_size = 2,
                                         .loss = ASSAY_SQUARED_ERROR,
                                         .optimizer = ASSAY_ADAMW,
                                         .shuffle = true};
    INSIST(work, assay_trainer_create(work->model, &options, &work->trainer, work->error));
    TRY(take_steps(work, &data));
    INSIST(work, assay_trainer_freeze(work->trainer, NULL, &work->second_model, work->error));
    INSIST(work, assay_model_write(work->second_model, "trained.onnx", NULL, work->error));
    return digest_file(work, "trained.onnx");
}

/* The path is the case's number. */
static assay_status probe(struct work *work) {
    INSIST(work, assay_probe_generate(NULL, strtoull(work->path, NULL, 10), &work->probe_case, work->error));
    const assay_model *model = work->probe_case->model;
    for (size_t i = 0; i < assay_model_describe(model)->input_count && i < MOST_INPUTS; i = ++work->input_count)
        work->views[i] = *work->probe_case->inputs[i];
    TRY(start_session(work, model, NULL));
    return verify_session(work);
}

static assay_status copy_tensor(struct work *work) {
    INSIST(work, assay_tensor_read(work->path, NULL, &work->tensor, work->error));
    INSIST(work, assay_tensor_write("tensor.npy", work->tensor, work->error));
    INSIST(work, assay_tensor_write("tensor.pb", work->tensor, work->error));
    INSIST(work, assay_list_create(work->tensor, 1, &work->inputs[0], work->error));
    INSIST(work, assay_compare(work->tensor, work->tensor, NULL, &work->report, work->error));
    digest_tensor(work, work->inputs[0]);
    TRY(digest_file(work, "tensor.npy"));
    return digest_file(work, "tensor.pb");
}

static assay_status read_picture(struct work *work) {
    const assay_image_options options = {.size = sizeof options, .shape = &(assay_shape){4, {1, 3, 5, 7}}};
    INSIST(work, assay_image_read(work->path, &options, &work->tensor, work->error));
    digest_tensor(work, work->tensor);
    return ASSAY_OK;
}

static assay_status from_nnfw(struct work *work, NNFW_STATUS status) {
    if (status == NNFW_STATUS_NO_ERROR)
        return ASSAY_OK;
    return FAIL(work->error, status == NNFW_STATUS_OUT_OF_MEMORY ? ASSAY_NO_RESOURCES : ASSAY_BAD_MODEL,
                "nnfw's status %d", status);
}

static assay_status prepare_by_nnfw(struct work *work) {
    INSIST(work, from_nnfw(work, nnfw_create_session(&work->nnfw)));
    INSIST(work, from_nnfw(work, nnfw_load_model_from_file(work->nnfw, work->path)));
    INSIST(work, from_nnfw(work, nnfw_prepare(work->nnfw)));
    return ASSAY_OK;
}

static const struct job {
    const char *name;
    assay_status (*function)(struct work *work);
    const char *variant;
} JOBS[] = {
    {"run", run, "cpu"},
    {"reference", run, "reference"},
    {"opencl", run, "opencl"},
    {"threads", start_threads, NULL},
    {"inspect", inspect, NULL},
    {"verify", verify, NULL},
    {"cumulative", verify, "cumulative"},
    {"to-onnx", convert, "model.onnx"},
    {"to-tflite", convert, "model.tflite"},
    {"to-circle", convert, "model.circle"},
    {"optimize", convert, "optimized.onnx"},
    {"pair", verify_pair, "second.tflite"},
    {"quantize", quantize, "int8.onnx"},
    {"quantize-tflite", quantize, "int8.tflite"},
    {"rank", quantize, "ranked.onnx"},
    {"compile", compile, NULL},
    {"train", train, NULL},
    {"train-opencl", train, "opencl"},
    {"probe", probe, NULL},
    {"tensor", copy_tensor, NULL},
    {"picture", read_picture, NULL},
    {"nnfw", prepare_by_nnfw, NULL},
};

const struct job *job_find(const char *name) {
    for (size_t i = 0; i < COUNT_OF(JOBS); i++)
        if (strcmp(JOBS[i].name, name) == 0)
            return &JOBS[i];
    return NULL;
}

struct outcome job_do(const struct job *job, const char *path) {
    struct work work = {.path = path, .variant = job->variant, .error = &work.outcome.error};
    work.outcome.status = job->function(&work);
    if (work.nnfw)
        nnfw_close_session(work.nnfw);
    assay_quantization_free(work.quantization);
    assay_pair_report_free(work.pair_report);
    assay_report_free(work.report);
    assay_profile_free(work.profile);
    assay_trainer_close(work.trainer);
    assay_session_close(work.session);
    assay_tensor_free(work.tensor);
    for (size_t i = 0; i < MOST_INPUTS; i++)
        assay_tensor_free(work.inputs[i]);
    assay_model_close(work.second_model);
    assay_model_close(work.model);
    assay_probe_case_free(work.probe_case);
    return work.outcome;
}
