/* What every command starts with: a model, its inputs and a session. */
#ifndef CLI_JOB_H
#define CLI_JOB_H

#include "backends.h"
#include "command.h"

struct input {
    const assay_value_info *info;
    assay_shape shape; /* from --shape, or else as declared */
    bool shape_given;
    assay_tensor *tensor;
    const char *file; /* NULL for random values */
    bool is_blank;    /* the tensor is not the library's, and lasts until the program ends */
};

struct job {
    const struct settings *settings;
    const char *path; /* of the model's own file */
    assay_model *model;
    const assay_model_info *info;
    struct input *inputs;
    assay_session *session;
    struct data_set *data; /* NULL unless the inputs are one sample of many */
    assay_error error;
};

bool has_open_dimension(const assay_shape *shape);
/* Whether nothing that the user gave settles the input's open dimensions. */
bool input_shape_is_assumed(const struct input *input);

/* Those that return no status quit on failure. */
void job_open(struct job *job, const struct settings *settings, bool keep_unsupported);
/* A model that the job's is held against, under the same limits. */
void job_open_beside(struct job *other, const struct job *job, const char *path, bool keep_unsupported);
void job_close(struct job *job);
/* An input whose assumed shape may be the cause of that failure, or NULL. */
const struct input *job_suspect_guess(const struct job *job, assay_status status);
/* Quits unless a call that was given the job's error succeeded, with a hint if an assumed shape may be the cause. */
void job_check(const struct job *job, assay_status status);

void job_apply_shapes(struct job *job);
/* Settles each input without a tensor whose open dimensions all share their names with ones that --shape has settled.
 */
void job_spread_shapes(struct job *job);
/* With the shapes of --shape. */
assay_write_options job_write_options(const struct job *job);
/* A path for each input, from words of the form [NAME=]FILE. An .npz file or a folder without a name also serves all
 * that are left. */
const char **job_assign_files(const struct job *job, struct words words);
/* Applies --shape and reads the files of -i. Inputs that have no file are left without a tensor. */
void job_read_inputs(struct job *job);
/* Reads input_N from the folder, if it has such files. */
void job_read_input_folder(struct job *job, const char *folder);
/* For planning alone: large inputs that have no tensor yet get zeros that take no memory. */
void job_blank_large_inputs(struct job *job);
/* Random values for the inputs that have none yet. */
assay_status job_invent_inputs(struct job *job);
/* Makes all inputs random if no file was read, and insists on a file for each otherwise. */
void job_complete_inputs(struct job *job);

/* A session with the job's inputs set. The caller closes it, even on failure, unless it is the job's own. */
assay_status job_create_session(struct job *job, const char *backend, assay_session **session);
/* The job's own, on the back end of --backend. */
void job_start_session(struct job *job);

/* Prints, and records, the model, the back end and the inputs. */
void job_describe(const struct job *job, struct json *json);
/* A tensor's shape, or the length of a list. */
const char *tensor_extent(const assay_tensor *tensor);

#endif
