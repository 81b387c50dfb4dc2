/* Plants many random faults in a model's kernels, and counts how many the verifier catches. */
#ifndef SUPPORT_CAMPAIGN_H
#define SUPPORT_CAMPAIGN_H

#include "plan/backend.h"

#include <assay/verify.h>
#include <stdio.h>

enum { CAMPAIGN_KINDS = 6, MAX_CAMPAIGN_KERNELS = 32 };

/* By the most that a fault moves an element, as a share of the tensor's RMS: under 1e-3, which the verifier need not
 * catch; from there to 3e-3; and more. A fault that changes nothing is not counted. */
enum severity { SEVERITY_SLIGHT, SEVERITY_HARD, SEVERITY_PLAIN, SEVERITY_COUNT };

struct tally {
    size_t planted[SEVERITY_COUNT], caught[SEVERITY_COUNT];
};

struct kernel_tally {
    const char *name;
    struct tally tally;
    double worst_honest; /* the largest error of a healthy run, as a share of its bound */
};

struct campaign {
    size_t runs;
    size_t healthy_steps, false_alarms;             /* over all runs */
    struct tally total, by_kind[CAMPAIGN_KINDS][2]; /* without and with Winograd's algorithm */
    struct kernel_tally kernels[MAX_CAMPAIGN_KERNELS];
    size_t kernel_count;
};

/* Goes on until `count` faults have changed something. The model takes one input, and has its channels first. */
MUST_USE assay_status campaign_run(const assay_model *model, const assay_tensor *input, size_t threads, size_t count,
                                   struct campaign *campaign, assay_error *error);
void campaign_print(const struct campaign *campaign, FILE *stream);

/* Of the faults that are not slight. */
size_t tally_planted(const struct tally *tally);
size_t tally_caught(const struct tally *tally);
/* At least 99% of those were caught, and no healthy step was blamed. */
bool campaign_passes(const struct campaign *campaign);

#endif
