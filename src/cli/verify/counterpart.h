/* A compiled library, as a second job beside that of the model which it is said to be made of. Failures quit. */
#ifndef CLI_COUNTERPART_H
#define CLI_COUNTERPART_H

#include "job.h"

/* Comes before the job's inputs are read: they take the library's shapes. */
void open_counterpart(struct job *job, const char *path, struct job *library);
/* On the inputs of the job, whose session has been started. */
void run_counterpart(const struct job *job, struct job *library);
/* Whether the two sessions have the same kernels. */
bool counterpart_gives_same_bits(const struct job *job, const struct job *library);

/* Whether a settled shape is one of those that a declared one stands for. */
bool shape_settles(const assay_shape *settled, const assay_shape *declared);

#endif
