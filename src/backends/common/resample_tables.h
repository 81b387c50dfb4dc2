/* The taps of a resize node, as tables for its kernels. */
#ifndef BACKENDS_COMMON_RESAMPLE_TABLES_H
#define BACKENDS_COMMON_RESAMPLE_TABLES_H

#include "backends/common/resample_tap.h"
#include "plan/backend.h"

struct axis_table {
    int axis;
    size_t tap_limit;
    struct place taps, counts; /* [outputs][tap_limit], and [outputs] of uint32_t */
};

/* One for each axis that changes. Inner axes vectorise worst, so they come when the tensor is smallest: first if it
 * grows, and last if it shrinks. */
struct resample_tables {
    struct axis_table items[ASSAY_MAX_RANK];
    size_t count;
    bool grows;
    bool extrapolates; /* some output has no taps */
};

/* False if an axis is too long for the tables, a pass would leave far too much, or memory has run out. */
bool tabulate_resize(struct lowering *lowering, struct resample_tables *tables);

#endif
