/* Verifying every step on every sample of a data set, and keeping the worst of each. */
#ifndef CLI_WORST_STEPS_H
#define CLI_WORST_STEPS_H

#include "data_set.h"

struct worst_steps {
    assay_report report; /* samples may take different branches: it has the steps of them all */
    const char **sample_names;
    size_t *samples; /* by step */
    struct worst_step *first;
};

/* Leaves the worst sample loaded. The result is not to be freed. */
struct worst_steps verify_steps_on_samples(struct job *job, assay_verify_options options);

#endif
