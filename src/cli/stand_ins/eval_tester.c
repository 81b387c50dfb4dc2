/* `assay eval-tester`, which stands in for the tester of Samsung ONE's luci interpreter. */
#include "command.h"
#include "files.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MODEL, INPUT_COUNT, INPUT_PREFIX, OUTPUT_PREFIX, ARGUMENT_COUNT };

static const char USAGE[] = "assay eval-tester MODEL NUM_INPUTS INPUT_PREFIX OUTPUT_PREFIX";

static void print_help(void) {
    say(BOLD, "Usage:");
    say_line(" %s", USAGE);
    end_line();
    say_block(
        "Writes the model to MODEL.inter.circle, reads that back and runs it on the reference back end. Inputs are\n"
        "raw bytes in INPUT_PREFIX0, INPUT_PREFIX1 ... Outputs go raw to OUTPUT_PREFIX0 ..., each with its sizes\n"
        "in a .shape file.\n");
    say_heading("Examples");
    say_block("  assay eval-tester add.circle 2 add.circle.input add.circle.output\n");
}

static assay_model *open_through_circle(const char *path) {
    const char *intermediate = text("%s.inter.circle", path);
    assay_error error;
    assay_model *model;
    check(assay_model_open(path, NULL, &model, &error), &error);
    check(assay_model_write(model, intermediate, NULL, &error), &error);
    assay_model_close(model);
    check(assay_model_open(intermediate, NULL, &model, &error), &error);
    return model;
}

/* The first open dimension takes as much as the file holds; any other is 1. */
static assay_shape settle_shape(const assay_value_info *input, uint64_t file_bytes) {
    assay_shape shape = input->shape;
    uint64_t room = file_bytes / assay_dtype_size(input->dtype);
    int first_open = -1;
    for (int axis = shape.rank; axis-- > 0;) {
        if (shape.dims[axis] == ASSAY_OPEN) {
            shape.dims[axis] = 1;
            first_open = axis;
        }
        room = shape.dims[axis] > 0 ? room / (uint64_t)shape.dims[axis] : 0;
    }
    if (first_open >= 0 && room > 0)
        shape.dims[first_open] = (int64_t)room;
    return shape;
}

/* Not assay_tensor_read: these bytes are raw whatever they look like, and any past the tensor's end are ignored. */
static assay_tensor *read_input(const char *path, const assay_value_info *input) {
    FILE *file = fopen(path, "rb");
    struct stat info;
    if (!file || fstat(fileno(file), &info) != 0)
        quit_on_file(path, "read");
    assay_shape shape = settle_shape(input, (uint64_t)info.st_size);
    assay_error error;
    assay_tensor *tensor;
    check(assay_tensor_create(input->dtype, &shape, &tensor, &error), &error);
    size_t needed = assay_tensor_count(tensor) * assay_dtype_size(input->dtype);
    size_t length = fread(tensor->data, 1, needed, file);
    if (ferror(file))
        quit_on_file(path, "read");
    fclose(file);
    if (length < needed)
        quit(EXIT_BAD_INPUT, "%s has %zu bytes, but input \"%s\" (%s %s) takes %zu", path, length,
             printable(input->name, ""), assay_dtype_name(input->dtype), shape_string(&shape), needed);
    uint8_t *bytes = tensor->data;
    for (size_t i = 0; input->dtype == ASSAY_BOOL && i < needed; i++)
        bytes[i] = bytes[i] != 0;
    return tensor;
}

static void write_output(const char *path, const assay_tensor *tensor) {
    const char *sizes = tensor->shape.rank ? "" : "1";
    for (int axis = 0; axis < tensor->shape.rank; axis++)
        sizes = text("%s%s%" PRId64, sizes, axis ? "," : "", tensor->shape.dims[axis]);
    write_file(path, tensor->data, assay_tensor_count(tensor) * assay_dtype_size(tensor->dtype));
    write_file(text("%s.shape", path), sizes, strlen(sizes));
}

static void evaluate(const assay_model *model, const char *input_prefix, const char *output_prefix) {
    const assay_model_info *info = assay_model_describe(model);
    assay_tensor **inputs = keep(info->input_count, sizeof(assay_tensor *));
    assay_session_options options = {.size = sizeof options, .backend = "reference"};
    assay_error error;
    assay_session *session;
    check(assay_session_create(model, &options, &session, &error), &error);
    for (size_t i = 0; i < info->input_count; i++) {
        inputs[i] = read_input(text("%s%zu", input_prefix, i), info->inputs[i]);
        check(assay_session_set_input(session, i, inputs[i], &error), &error);
    }
    check(assay_session_run(session, &error), &error);
    for (size_t i = 0; i < info->output_count; i++)
        write_output(text("%s%zu", output_prefix, i), assay_session_output(session, i));
    assay_session_close(session);
    for (size_t i = 0; i < info->input_count; i++)
        assay_tensor_free(inputs[i]);
}

static int execute(char **arguments) {
    size_t count = 0;
    for (; arguments[count]; count++) {
        if (strcmp(arguments[count], "--help") == 0 || strcmp(arguments[count], "-h") == 0) {
            print_help();
            return EXIT_DONE;
        }
    }
    if (count != ARGUMENT_COUNT)
        quit(EXIT_BAD_INPUT, "it takes four arguments: %s", USAGE);
    assay_model *model = open_through_circle(arguments[MODEL]);
    size_t input_count = assay_model_describe(model)->input_count;
    char *end;
    if (strtoull(arguments[INPUT_COUNT], &end, 10) != input_count || *end || end == arguments[INPUT_COUNT])
        quit(EXIT_BAD_INPUT, "NUM_INPUTS is \"%s\", but the model has %s", arguments[INPUT_COUNT],
             counted(input_count, "input"));
    evaluate(model, arguments[INPUT_PREFIX], arguments[OUTPUT_PREFIX]);
    assay_model_close(model);
    return EXIT_DONE;
}

const struct command eval_tester_command = {
    .name = "eval-tester",
    .summary = "stand in for the tester of ONE's luci interpreter",
    .stand_in = execute,
};
