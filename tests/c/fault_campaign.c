/* Measures how many planted faults the verifier catches in a model of your choice. Exits with 1 if it misses more than
 * 1% of those that move an element by 1e-3 of the tensor's RMS, or blames a healthy step. */
#include "support/campaign.h"

#include <assay/assay.h>
#include <stdlib.h>

static const char USAGE[] = "usage: fault_campaign MODEL INPUT COUNT\n"
                            "  MODEL  takes one input, and has its channels first\n"
                            "  INPUT  a tensor file, or a picture: in colour it gets ImageNet's mean and deviation\n"
                            "  COUNT  how many faults to plant\n";

static assay_status read_input(const char *path, const assay_shape *shape, assay_tensor **input, assay_error *error) {
    if (!assay_is_image(path))
        return assay_tensor_read(path, NULL, input, error);
    assay_image_options options = {.size = sizeof options, .shape = shape};
    if (shape->rank == 4 && shape->dims[1] == 3) {
        options.mean = (assay_channel_values){3, {0.485f, 0.456f, 0.406f}};
        options.deviation = (assay_channel_values){3, {0.229f, 0.224f, 0.225f}};
    }
    return assay_image_read(path, &options, input, error);
}

static assay_status run(const assay_model *model, const char *input_path, size_t count, struct campaign *campaign,
                        assay_error *error) {
    const assay_model_info *info = assay_model_describe(model);
    if (info->input_count != 1)
        return FAIL(error, ASSAY_UNSUPPORTED, "the model must take one input, not %zu", info->input_count);
    assay_tensor *input;
    TRY(read_input(input_path, &info->inputs[0]->shape, &input, error));
    assay_status status = campaign_run(model, input, available_processors(), count, campaign, error);
    assay_tensor_free(input);
    return status;
}

int main(int argc, char **argv) {
    char *end = NULL;
    long count = argc == 4 ? strtol(argv[3], &end, 10) : 0;
    if (count <= 0 || *end) {
        fputs(USAGE, stderr);
        return 2;
    }
    assay_error error;
    assay_model *model;
    struct campaign campaign;
    assay_status status = assay_model_open(argv[1], NULL, &model, &error);
    if (status == ASSAY_OK)
        status = run(model, argv[2], (size_t)count, &campaign, &error);
    assay_model_close(model);
    if (status != ASSAY_OK) {
        fprintf(stderr, "fault_campaign: %s\n", error.message);
        return 2;
    }
    campaign_print(&campaign, stdout);
    return campaign_passes(&campaign) ? 0 : 1;
}
