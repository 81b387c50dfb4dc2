/* The targets for model files. A model that opens is described, planned and run, and then put to some further use. */
#include "fuzz.h"

#include "formats/protobuf.h"
#include "graph/type.h"

#include <assay/assay.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_FLOPS = 2 << 20, PROBE_SEEDS = 150 };
static const double RUN_SECONDS = 0.5;

static const char *const FORMATS[] = {"onnx", "tflite", "circle"};

/* Volatile, so that text which nothing else looks at is still read. */
static volatile size_t characters;

static void read_text(void *user, const char *text, size_t length) {
    (void)user;
    characters += strnlen(text, length);
}

static void describe(const assay_model *model, struct random *choices) {
    const assay_model_info *info = assay_model_describe(model);
    characters += strlen(info->format) + strlen(info->producer);
    for (size_t i = 0; i < info->node_count; i++)
        characters += strlen(info->nodes[i]->name) + strlen(info->nodes[i]->op_type);
    for (size_t i = 0; i < info->input_count + info->output_count; i++) {
        const assay_value_info *value = i < info->input_count ? info->inputs[i] : info->outputs[i - info->input_count];
        char shape[64];
        characters += strlen(value->name) + strlen(assay_shape_format(&value->shape, shape, sizeof shape));
    }
    assay_error error = {0};
    if (random_one_in(choices, 8))
        succeeded(assay_model_print(model, (assay_graph_style)random_int(choices, 0, 1), read_text, NULL, &error),
                  &error);
}

static bool is_quick(assay_session *session) {
    assay_error error = {0};
    assay_profile *plan;
    if (!succeeded(assay_session_profile(session, 0, &plan, &error), &error))
        return false;
    double flops = plan->flops;
    assay_profile_free(plan);
    return flops <= MOST_FLOPS;
}

typedef void sequel_fn(const struct trial *trial);

static void verify_sometimes(const struct trial *trial) {
    assay_error error = {0};
    assay_report *report;
    if (random_one_in(trial->choices, 4) && succeeded(assay_verify(trial->session, NULL, &report, &error), &error))
        assay_report_free(report);
}

static bool run_session(assay_session *session) {
    assay_error error = {0};
    if (!is_quick(session) || !succeeded(assay_session_run(session, &error), &error))
        return false;
    for (size_t i = 0; i < assay_session_describe(session)->output_count; i++) {
        const assay_tensor *output = assay_session_output(session, i);
        if (assay_tensor_count(output) > 0)
            (void)assay_tensor_get(output, assay_tensor_count(output) - 1);
    }
    return true;
}

/* Random inputs suit the model, which a user's need not: an index may be out of range, and a size absurd. */
static void spoil(assay_tensor *input, struct random *choices) {
    size_t count = assay_tensor_count(input);
    if (count == 0 || input->dtype == ASSAY_LIST)
        return;
    union cell cell = {.integer = tricky_integer(choices, 0)};
    if (dtype_is_float(input->dtype))
        cell.real = tricky_float(choices);
    char *element = (char *)input->data + random_index(choices, count) * assay_dtype_size(input->dtype);
    cells_store(input->dtype, &cell, 1, element);
}

static void run(const assay_model *model, sequel_fn *sequel, struct random *choices) {
    static const char *const CAPS[] = {NULL, NULL, "scalar",
#ifdef __x86_64__
                                       "avx2"
#endif
    };
    assay_session_options options = {.size = sizeof options,
                                     .isa = CAPS[random_index(choices, COUNT_OF(CAPS))],
                                     .threads = 1,
                                     .timeout = RUN_SECONDS};
    assay_error error = {0};
    assay_session *session;
    if (!succeeded(assay_session_create(model, &options, &session, &error), &error))
        return;
    size_t count = assay_model_describe(model)->input_count, set = 0;
    assay_tensor **inputs = required(calloc(count + 1, sizeof(assay_tensor *)));
    while (set < count && succeeded(assay_model_random_input(model, set, NULL, 0, &inputs[set], &error), &error) &&
           succeeded(assay_session_set_input(session, set, inputs[set], &error), &error))
        set++;
    for (size_t i = 0; i < set; i++)
        if (random_one_in(choices, 4))
            spoil(inputs[i], choices);
    if (set == count && run_session(session))
        sequel(&(struct trial){model, &options, session, (const assay_tensor *const *)inputs, choices});
    assay_session_close(session);
    for (size_t i = 0; i < count; i++)
        assay_tensor_free(inputs[i]);
    free(inputs);
}

bool write_model(const assay_model *model, const char *path, struct random *choices) {
    assay_write_options options = {.size = sizeof options, .format = FORMATS[random_index(choices, COUNT_OF(FORMATS))]};
    options.optimize = random_one_in(choices, 2);
    assay_error error = {0};
    return succeeded(assay_model_write(model, path, &options, &error), &error);
}

static void use_model(const char *path, struct bytes file, sequel_fn *sequel) {
    struct random choices = choices_for(file);
    assay_model_options options = {.size = sizeof options,
                                   .keep_unsupported = true,
                                   .max_memory = MOST_MEMORY,
                                   .rounding = (assay_rounding)random_int(&choices, 0, ASSAY_ROUNDING_DOUBLE_UP)};
    assay_error error = {0};
    assay_model *model;
    if (!succeeded(assay_model_open(path, &options, &model, &error), &error))
        return;
    describe(model, &choices);
    run(model, sequel, &choices);
    if (random_one_in(&choices, 4))
        write_model(model, scratch_path("written").text, &choices);
    assay_model_close(model);
}

/* External data may name the model's own file. */
static void consume_model(struct bytes file) {
    use_model(scratch_file("model", file).text, file, verify_sometimes);
}

static void consume_with_tools(struct bytes file) {
    use_model(scratch_file("model", file).text, file, use_a_tool);
}

static void use_pair(struct bytes predict_net, struct bytes init_net, struct bytes file) {
    unlink(scratch_path("init_net.pb").text);
    if (init_net.data)
        scratch_file("init_net.pb", init_net);
    use_model(scratch_file("predict_net.pb", predict_net).text, file, verify_sometimes);
}

/* The init net lies in a field that no net has. */
static void consume_caffe2(struct bytes file) {
    enum { INIT_NET = 15 };
    struct bytes init_net;
    use_pair(file, protobuf_find(file, INIT_NET, &init_net, "", NULL) == ASSAY_OK ? init_net : (struct bytes){0}, file);
}

/* The init net follows a form feed. */
static void consume_caffe2_text(struct bytes file) {
    const uint8_t *mark = memchr(file.data, '\f', file.length);
    size_t length = mark ? (size_t)(mark - file.data) : file.length;
    use_pair((struct bytes){file.data, length},
             mark ? (struct bytes){mark + 1, file.length - length - 1} : (struct bytes){0}, file);
}

static void write_probe_case(uint64_t index, const char *format, const char *path) {
    assay_error error = {0};
    assay_probe_case *generated;
    require(assay_probe_generate(NULL, index, &generated, &error), &error);
    assay_write_options options = {.size = sizeof options, .format = format};
    succeeded(assay_model_write(generated->model, path, &options, &error), &error);
    assay_probe_case_free(generated);
}

static void consume_manifest(struct bytes file) {
    if (mkdir(scratch_path("metadata").text, S_IRWXU) == 0)
        write_probe_case(0, "onnx", scratch_path("model").text);
    scratch_file("metadata/MANIFEST", file);
    assay_error error = {0};
    assay_model *model;
    if (succeeded(assay_model_open(scratch_path("").text, NULL, &model, &error), &error))
        assay_model_close(model);
}

static void write_onnx_seeds(const char *folder) {
    for (unsigned i = 0; i < PROBE_SEEDS; i++)
        write_probe_case(i, "onnx", path_of("%s/probe-%u", folder, i).text);
}

static void write_tflite_seeds(const char *folder) {
    for (unsigned i = 0; i < PROBE_SEEDS; i++)
        write_probe_case(i, i % 2 ? "circle" : "tflite", path_of("%s/probe-%u", folder, i).text);
}

const struct target onnx_target = {"onnx", consume_model, mutate_onnx, .write_seeds = write_onnx_seeds};
const struct target tflite_target = {"tflite", consume_model, mutate_tflite, .write_seeds = write_tflite_seeds};
const struct target onnx_tools_target = {"onnx_tools", consume_with_tools, mutate_onnx,
                                         .write_seeds = write_onnx_seeds};
const struct target tflite_tools_target = {"tflite_tools", consume_with_tools, mutate_tflite,
                                           .write_seeds = write_tflite_seeds};
const struct target caffe2_target = {"caffe2", consume_caffe2, .mutate = mutate_protobuf};
const struct target caffe2_text_target = {"caffe2_text", consume_caffe2_text, .mutate = mutate_text};
const struct target nnpackage_target = {"nnpackage", consume_manifest, .mutate = mutate_text};
