/* verify --against a second model. */
#ifndef CLI_SECOND_MODEL_H
#define CLI_SECOND_MODEL_H

#include "job.h"

/* A folder is one only if it holds a model and no numbered inputs or outputs. */
bool is_second_model(const char *path);
/* Before the job reads its inputs, since the second model may settle shapes that the first leaves open. */
void open_second_model(struct job *job, const char *path, struct job *second);
/* Closes the second job. */
enum exit_code verify_second_model(struct job *job, struct job *second, const assay_verify_options *given,
                                   struct json *json);

#endif
