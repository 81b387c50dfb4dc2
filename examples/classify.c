/* Classifies a picture, then has Assay check every step of that computation.
 *
 *     classify examples/digits/digits.onnx examples/digits/three.png
 *
 * Exits 0 if the verification passes, 1 if it fails, and 2 on an error. */
#include <assay/assay.h>

#include <stdio.h>

/* The picture is scaled to the shape that the model declares, with samples from 0 to 1. */
static assay_status read_picture(const assay_model *model, const char *path, assay_tensor **picture,
                                 assay_error *error) {
    const assay_model_info *info = assay_model_describe(model);
    if (info->input_count != 1 || info->output_count != 1) {
        *error = (assay_error){ASSAY_BAD_ARGUMENT, "a classifier has one input and one output"};
        return error->status;
    }
    const assay_value_info *input = info->inputs[0];
    const assay_image_options options = {.size = sizeof options, .dtype = input->dtype, .shape = &input->shape};
    return assay_image_read(path, &options, picture, error);
}

static void print_best_class(const assay_tensor *scores) {
    size_t count = assay_tensor_count(scores);
    if (count == 0)
        return;
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        if (assay_tensor_get(scores, i) > assay_tensor_get(scores, best))
            best = i;
    printf("class %zu, score %.4f\n", best, assay_tensor_get(scores, best));
}

static void print_verdict(const assay_report *report) {
    for (size_t i = 0; i < report->step_count; i++) {
        const assay_step_verdict *verdict = report->steps[i];
        if (!verdict->difference->agrees)
            printf("%s gets \"%s\" wrong %s\n", verdict->step->kernel, verdict->tensor, verdict->difference->where);
    }
    printf("%zu steps verified, %zu faults\n", report->step_count, report->fault_count);
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: classify MODEL PICTURE\n", stderr);
        return 2;
    }

    assay_error error;
    assay_model *model = NULL;
    assay_tensor *picture = NULL;
    assay_session *session = NULL;
    assay_report *report = NULL;

    assay_status status = assay_model_open(argv[1], NULL, &model, &error);
    if (status == ASSAY_OK)
        status = read_picture(model, argv[2], &picture, &error);
    if (status == ASSAY_OK)
        status = assay_session_create(model, NULL, &session, &error);
    if (status == ASSAY_OK)
        status = assay_session_set_input(session, 0, picture, &error);
    if (status == ASSAY_OK)
        status = assay_session_run(session, &error);
    if (status == ASSAY_OK) {
        print_best_class(assay_session_output(session, 0));
        status = assay_verify(session, NULL, &report, &error);
    }

    int exit_code = 2;
    if (status == ASSAY_OK) {
        print_verdict(report);
        exit_code = report->fault_count == 0 ? 0 : 1;
    } else {
        fprintf(stderr, "classify: %s\n", error.message);
    }

    assay_report_free(report);
    assay_session_close(session);
    assay_tensor_free(picture);
    assay_model_close(model);
    return exit_code;
}
