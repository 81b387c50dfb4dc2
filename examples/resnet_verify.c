/* Classifies a picture with the ResNet-50 of Caffe2's model zoo, and holds the CPU back end to the reference, layer by
 * layer.
 *
 *     resnet_verify MODEL_FOLDER cat.png [LABELS]
 *
 * The folder holds predict_net and init_net (docs/caffe2.md says where to get them); LABELS has a line for each class.
 * Exits 0 if every layer agrees, 1 if one does not, and 2 on an error. */
#include <assay/assay.h>

#include <stdio.h>
#include <string.h>

static const char INPUT[] = "gpu_0/data";

/* Glow's recipe: blue first, and ImageNet's mean and deviation in the order of the channels that come out. */
static assay_status read_picture(const char *path, assay_tensor **picture, assay_error *error) {
    const assay_shape shape = {4, {1, 3, 224, 224}};
    const assay_image_options options = {.size = sizeof options,
                                         .shape = &shape,
                                         .bgr = true,
                                         .pixel_mean = {3, {123.675F, 116.28F, 103.53F}},
                                         .pixel_deviation = {3, {0.229F, 0.224F, 0.225F}},
                                         .high = 1};
    return assay_image_read(path, &options, picture, error);
}

static assay_status check_input(const assay_model *model, assay_error *error) {
    const assay_model_info *info = assay_model_describe(model);
    if (info->input_count == 1 && strcmp(info->inputs[0]->name, INPUT) == 0)
        return ASSAY_OK;
    snprintf(error->message, sizeof error->message, "the model should have one input, \"%s\"", INPUT);
    return error->status = ASSAY_BAD_ARGUMENT;
}

static void print_layers(const assay_report *report) {
    printf("%-36s %-20s %10s %11s\n", "layer", "kernel", "difference", "of allowed");
    for (size_t i = 0; i < report->step_count; i++) {
        const assay_step_verdict *verdict = report->steps[i];
        const assay_difference *difference = verdict->difference;
        printf("%-36s %-20s %10.2g %10.1f%% %s%s\n", verdict->tensor, verdict->step->kernel, difference->max_error,
               100 * difference->max_ratio, difference->agrees ? "ok" : "DIFFERS ", difference->where);
    }
    printf("%zu steps verified, %zu faults\n", report->step_count, report->fault_count);
}

static void print_label(const char *path, size_t line) {
    FILE *labels = fopen(path, "r");
    if (!labels) {
        perror(path);
        return;
    }
    putchar(' ');
    size_t at = 0;
    for (int c; at <= line && (c = getc(labels)) != EOF; at += c == '\n')
        if (at == line && c != '\n')
            putchar(c);
    fclose(labels);
}

static void print_best_class(const assay_tensor *scores, const char *labels) {
    size_t best = 0;
    for (size_t i = 1; i < assay_tensor_count(scores); i++)
        if (assay_tensor_get(scores, i) > assay_tensor_get(scores, best))
            best = i;
    printf("class %zu", best);
    if (labels)
        print_label(labels, best);
    printf(", probability %.3f\n", assay_tensor_get(scores, best));
}

int main(int argc, char **argv) {
    if (argc != 3 && argc != 4) {
        fputs("usage: resnet_verify MODEL_FOLDER PICTURE [LABELS]\n", stderr);
        return 2;
    }

    assay_error error;
    assay_model *model = NULL;
    assay_tensor *picture = NULL;
    assay_session *session = NULL;
    assay_report *report = NULL;

    assay_status status = assay_model_open(argv[1], NULL, &model, &error);
    if (status == ASSAY_OK)
        status = check_input(model, &error);
    if (status == ASSAY_OK)
        status = read_picture(argv[2], &picture, &error);
    if (status == ASSAY_OK)
        status = assay_session_create(model, NULL, &session, &error);
    if (status == ASSAY_OK)
        status = assay_session_set_input(session, 0, picture, &error);
    if (status == ASSAY_OK)
        status = assay_verify(session, NULL, &report, &error);

    int exit_code = 2;
    if (status == ASSAY_OK) {
        print_layers(report);
        print_best_class(assay_session_output(session, 0), argc == 4 ? argv[3] : NULL);
        exit_code = report->fault_count == 0 ? 0 : 1;
    } else {
        fprintf(stderr, "resnet_verify: %s\n", error.message);
    }

    assay_report_free(report);
    assay_session_close(session);
    assay_tensor_free(picture);
    assay_model_close(model);
    return exit_code;
}
