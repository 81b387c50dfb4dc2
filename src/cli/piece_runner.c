#include "piece_runner.h"

#include "files.h"
#include "process.h"
#include "terminal.h"

#include <math.h>
#include <string.h>

/* A piece should take no longer than the whole model did, give or take a busy machine. */
enum { PIECE_TIME_FACTOR = 10, LEAST_PIECE_SECONDS = 30, HANGS_ENDURED = 2 };

struct piece_runner piece_runner_after(const struct runner_request *whole, const struct runner_reply *reply) {
    double seconds = fmax(ceil(PIECE_TIME_FACTOR * reply->seconds), LEAST_PIECE_SECONDS);
    return (struct piece_runner){
        .runner = whole->runner, .runtime = reply->runtime, .seconds = fmin(seconds, runner_time_limit(whole))};
}

const char *own_extension(const assay_model *model) {
    const char *format = assay_model_describe(model)->format;
    return strcmp(format, "TFLite") == 0 ? "tflite" : strcmp(format, "Circle") == 0 ? "circle" : "onnx";
}

assay_status run_piece(void *user, const assay_model *model, const assay_tensor *const *inputs, assay_tensor **outputs,
                       assay_error *error) {
    struct piece_runner *pieces = user;
    const assay_model_info *info = assay_model_describe(model);
    const char *folder = create_temporary_folder();
    const struct runner_request request = {
        .runner = pieces->runner,
        .model = path_join(folder, text("piece.%s", own_extension(model))),
        .inputs = (assay_tensor *const *)inputs,
        .input_count = info->input_count,
        .output_count = info->output_count,
        .seconds = pieces->seconds,
        .task = text("piece %zu, of %s", ++pieces->runs, counted(info->node_count, "node")),
    };
    struct runner_reply reply = {0};
    assay_status status = assay_model_write(model, request.model, NULL, error);
    if (status == ASSAY_OK)
        status = ask_runner(&request, &reply, error);
    remove_temporary_folder(folder);
    for (size_t i = 0; status == ASSAY_OK && i < info->output_count; i++)
        outputs[i] = reply.outputs[i];
    pieces->hangs += reply.seconds > pieces->seconds;
    bool goes_on = status != ASSAY_NO_RESOURCES && pieces->hangs < HANGS_ENDURED;
    return status != ASSAY_OK && goes_on ? ASSAY_UNSUPPORTED : status;
}

assay_status narrow_down(assay_session *session, const struct runner_request *request, const struct runner_reply *reply,
                         assay_narrowing **narrowing, assay_error *error) {
    struct piece_runner pieces = piece_runner_after(request, reply);
    const assay_narrow_options options = {.size = sizeof options,
                                          .inputs = (const assay_tensor *const *)request->inputs,
                                          .outputs = (const assay_tensor *const *)reply->outputs,
                                          .run = run_piece,
                                          .user = &pieces};
    return assay_narrow(session, &options, narrowing, error);
}
