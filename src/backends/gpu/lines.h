/* Dividing work along one axis among teams of items. */
#ifndef BACKENDS_GPU_LINES_H
#define BACKENDS_GPU_LINES_H

#include "backends/gpu/lower.h"

#include "backends/gpu/kernels/reductions/reduce_params.h"

/* A team for each line, of which there must be one. */
struct lines whole_lines(const struct lowering *lowering, struct axis_split split);
/* Likewise, but lines are cut into pieces where they are too few and too long to keep the device busy. */
struct lines lines_in_pieces(const struct lowering *lowering, struct axis_split split);

/* Launches a kernel that includes team.cl, having set its grid and added to its prelude. */
void launch_teams(struct lowering *lowering, const struct lines *lines, struct gpu_launch launch);

#endif
