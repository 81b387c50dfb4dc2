/* assay tflite-loader, which stands in for ONE's tflite_loader. */
#include "command.h"
#include "loader_inputs.h"
#include "runner.h"
#include "values.h"
#include "verdicts.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* That tool's exit codes. */
enum { EQUAL = 0, DIFFERENT = 1, BAD_USAGE = 1, BAD_FILE = 2, RUNTIME_FAILED = 255 };

static const float TOLERANCE = 1e-4f;

static const char HELP[] =
    "Usage: assay tflite-loader [--tflite] FILE [--data FILE...]\n\n"
    "Runs a TFLite model on Assay and on LiteRT's reference kernels, as ONE's tflite_loader does. Floats may differ\n"
    "by 1e-4; integers must be equal. THREAD sets LiteRT's threads, and ASSAY_PYTHON the Python that has it.\n\n"
    "  --tflite FILE       the model\n"
    "  -d, --data FILE...  raw bytes for each input; default: that tool's random values\n"
    "  -h, --help          print this\n\n"
    "Exit codes\n"
    "  0    the outputs are equal\n"
    "  1    they differ, or bad usage\n"
    "  2    a data file cannot be read, or LiteRT cannot run the model\n"
    "  255  Assay cannot run it\n";

struct loader {
    const char *path;
    struct words data;
    bool help;

    assay_model *model;
    assay_session *session;
    assay_tensor **inputs;
    size_t input_count, output_count;
    assay_error error;
};

static _Noreturn void stop(int code, const char *message) {
    quit((enum exit_code)code, "%s", message);
}

static void insist(const struct loader *loader, assay_status status, int code) {
    if (status != ASSAY_OK)
        stop(code, loader->error.message);
}

static bool is_flag(const char *word, const char *name) {
    return strcspn(word, "=") == strlen(name) && strncmp(word, name, strlen(name)) == 0;
}

static void parse(struct loader *loader, char **arguments) {
    size_t count = 0;
    while (arguments[count])
        count++;
    loader->data.items = keep(count, sizeof *loader->data.items);
    bool takes_data = false;
    for (size_t i = 0; i < count; i++) {
        const char *value = arguments[i];
        if (*value == '-') {
            takes_data = is_flag(value, "--data") || is_flag(value, "-d");
            if (is_flag(value, "--help") || is_flag(value, "-h"))
                loader->help = true;
            else if (!takes_data && !is_flag(value, "--tflite"))
                stop(BAD_USAGE, text("unknown flag %s; see `assay tflite-loader --help`", value));
            if (!strchr(value, '='))
                continue;
            value = strchr(value, '=') + 1;
        }
        if (takes_data)
            loader->data.items[loader->data.count++] = value;
        else if (loader->path)
            stop(BAD_USAGE, text("\"%s\" follows the model \"%s\"; an input needs --data", value, loader->path));
        else
            loader->path = value;
    }
    if (!loader->path && !loader->help)
        stop(BAD_USAGE, "no model was given: assay tflite-loader [--tflite] FILE [--data FILE...]");
}

static void load(struct loader *loader, assay_rounding rounding) {
    const assay_model_options options = {.size = sizeof options, .rounding = rounding};
    insist(loader, assay_model_open(loader->path, &options, &loader->model, &loader->error), RUNTIME_FAILED);
    insist(loader, assay_session_create(loader->model, NULL, &loader->session, &loader->error), RUNTIME_FAILED);
    loader->input_count = assay_model_describe(loader->model)->input_count;
    loader->output_count = assay_model_describe(loader->model)->output_count;
}

static void unload(struct loader *loader) {
    assay_session_close(loader->session);
    assay_model_close(loader->model);
}

/* Converters write 1 for a dimension that they leave open, and that tool runs the model so. */
static assay_shape smallest_shape(assay_shape shape) {
    shape.rank = shape.rank == ASSAY_OPEN ? 0 : shape.rank;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = shape.dims[axis] == ASSAY_OPEN ? 1 : shape.dims[axis];
    return shape;
}

static void make_inputs(struct loader *loader) {
    if (loader->data.count > 0 && loader->data.count != loader->input_count)
        stop(BAD_USAGE, text("--data names %s, but the model has %s", counted(loader->data.count, "file"),
                             counted(loader->input_count, "input")));
    struct loader_generator generator = {.state = 1};
    loader->inputs = keep(loader->input_count, sizeof(assay_tensor *));
    for (size_t i = 0; i < loader->input_count; i++) {
        const assay_value_info *info = assay_model_describe(loader->model)->inputs[i];
        const assay_shape shape = smallest_shape(info->shape);
        assay_tensor **input = &loader->inputs[i];
        if (loader->data.count > 0) {
            const assay_read_options options = {.size = sizeof options, .dtype = info->dtype, .shape = &shape};
            insist(loader, assay_tensor_read(loader->data.items[i], &options, input, &loader->error), BAD_FILE);
            continue;
        }
        insist(loader, assay_tensor_create(info->dtype, &shape, input, &loader->error), RUNTIME_FAILED);
        if (!loader_fill(&generator, *input))
            stop(RUNTIME_FAILED, text("there are no random values for input \"%s\", which is %s: use --data",
                                      info->name, assay_dtype_name(info->dtype)));
    }
}

static void run(struct loader *loader) {
    for (size_t i = 0; i < loader->input_count; i++)
        insist(loader, assay_session_set_input(loader->session, i, loader->inputs[i], &loader->error), RUNTIME_FAILED);
    insist(loader, assay_session_run(loader->session, &loader->error), RUNTIME_FAILED);
}

/* Infinite for a NaN on one side alone. */
static float float_difference(double a, double b) {
    if (isnan(a) || isnan(b))
        return isnan(a) && isnan(b) ? 0 : INFINITY;
    return a == b ? 0 : (float)fabs(a - b);
}

static bool elements_agree(const assay_tensor *ours, const assay_tensor *theirs, size_t index, float *largest) {
    if (is_float(ours->dtype)) {
        float difference = float_difference(assay_tensor_get(ours, index), assay_tensor_get(theirs, index));
        *largest = fmaxf(*largest, difference);
        return difference <= TOLERANCE;
    }
    if (ours->dtype == ASSAY_BOOL)
        return (assay_tensor_get(ours, index) != 0) == (assay_tensor_get(theirs, index) != 0);
    size_t size = assay_dtype_size(ours->dtype);
    return memcmp((const char *)ours->data + index * size, (const char *)theirs->data + index * size, size) == 0;
}

static const char *element_string(const assay_tensor *tensor, size_t index) {
    if (tensor->dtype == ASSAY_INT64)
        return text("%" PRId64, ((const int64_t *)tensor->data)[index]);
    return text(is_float(tensor->dtype) ? "%.9g" : "%.0f", assay_tensor_get(tensor, index));
}

static const char *type_string(const assay_tensor *tensor) {
    return text("%s %s", assay_dtype_name(tensor->dtype), shape_string(&tensor->shape));
}

static bool outputs_agree(size_t output, const assay_tensor *ours, const assay_tensor *theirs, float *largest) {
    if (strcmp(type_string(ours), type_string(theirs)) != 0) {
        say_line("Output %zu: TFLite gives %s, Assay %s", output, type_string(theirs), type_string(ours));
        return false;
    }
    bool agree = true;
    for (size_t i = 0, count = assay_tensor_count(ours); i < count; i++) {
        if (elements_agree(ours, theirs, i, largest))
            continue;
        say_line("Output %zu, element %zu: TFLite gives %s, Assay %s", output, i, element_string(theirs, i),
                 element_string(ours, i));
        agree = false;
    }
    return agree;
}

static bool compare(const struct loader *loader, assay_tensor *const *expected) {
    bool agree = true;
    float largest = 0;
    for (size_t i = 0; i < loader->output_count; i++)
        agree &= outputs_agree(i, assay_session_output(loader->session, i), expected[i], &largest);
    say_line("Largest float difference: %g", largest);
    say(agree ? GREEN : RED, "%s", agree ? "PASS" : "FAIL");
    say_line(": the outputs %s.", agree ? "are equal" : "differ");
    return agree;
}

static int tflite_loader(char **arguments) {
    struct loader loader = {0};
    parse(&loader, arguments);
    if (loader.help) {
        say_block(HELP);
        return EQUAL;
    }
    load(&loader, ASSAY_ROUNDING_DOUBLE);
    make_inputs(&loader);
    run(&loader);

    const struct runner_request request = {"litert", loader.path, loader.inputs, loader.input_count,
                                           .output_count = loader.output_count};
    struct runner_reply reply;
    insist(&loader, ask_runner(&request, &reply, &loader.error), BAD_FILE);
    if (reply.rounding.value != ASSAY_ROUNDING_DOUBLE) {
        unload(&loader);
        load(&loader, reply.rounding.value);
        run(&loader);
    }
    say_line("%s on %s, against %s, with rounding \"%s\"", loader.path,
             loader.data.count > 0 ? "the given inputs" : "random inputs", reply.runtime,
             rounding_name(reply.rounding.value));
    bool agree = compare(&loader, reply.outputs);

    unload(&loader);
    for (size_t i = 0; i < loader.input_count; i++)
        assay_tensor_free(loader.inputs[i]);
    for (size_t i = 0; i < loader.output_count; i++)
        assay_tensor_free(reply.outputs[i]);
    return agree ? EQUAL : DIFFERENT;
}

const struct command tflite_loader_command = {
    .name = "tflite-loader",
    .summary = "compare a model's outputs with TFLite's, as ONE's tflite_loader does",
    .stand_in = tflite_loader,
};
