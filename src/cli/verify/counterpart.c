#include "counterpart.h"

#include <string.h>

bool shape_settles(const assay_shape *settled, const assay_shape *declared) {
    for (int axis = 0; axis < declared->rank && axis < settled->rank; axis++)
        if (declared->dims[axis] != ASSAY_OPEN && declared->dims[axis] != settled->dims[axis])
            return false;
    return declared->rank == ASSAY_OPEN || declared->rank == settled->rank;
}

void open_counterpart(struct job *job, const char *path, struct job *library) {
    job_open_beside(library, job, path, false);
    const assay_model_info *ours = job->info, *theirs = library->info;
    if (ours->input_count != theirs->input_count || ours->output_count != theirs->output_count)
        quit(EXIT_BAD_INPUT, "%s has %s and %s, but %s has %zu and %zu", job->path, counted(ours->input_count, "input"),
             counted(ours->output_count, "output"), path, theirs->input_count, theirs->output_count);
    for (size_t i = 0; i < ours->input_count; i++) {
        const assay_value_info *declared = ours->inputs[i], *compiled = theirs->inputs[i];
        if (declared->dtype != compiled->dtype || !shape_settles(&compiled->shape, &declared->shape))
            quit(EXIT_BAD_INPUT, "input \"%s\" is %s %s, but %s was compiled for %s %s", printable(declared->name, ""),
                 assay_dtype_name(declared->dtype), declared_shape_string(declared), path,
                 assay_dtype_name(compiled->dtype), shape_string(&compiled->shape));
        job->inputs[i].shape = compiled->shape;
    }
}

static void check_counterpart(const struct job *library, assay_status status) {
    if (status != ASSAY_OK)
        quit(exit_code_of(status), "%s: %s", library->path, library->error.message);
}

void run_counterpart(const struct job *job, struct job *library) {
    struct job borrower = *library;
    borrower.inputs = job->inputs;
    check_counterpart(&borrower, job_create_session(&borrower, NULL, &library->session));
    check_counterpart(library, assay_session_run(library->session, &library->error));
}

bool counterpart_gives_same_bits(const struct job *job, const struct job *library) {
    const assay_session_info *ours = assay_session_describe(job->session);
    return strcmp(ours->backend, "cpu") == 0 && strcmp(ours->isa, assay_session_describe(library->session)->isa) == 0 &&
           strcmp(library->info->producer, text("Assay %s", assay_version())) == 0;
}
