/* The rules of branches, loops and calls, which running and compiling share. */
#ifndef PLAN_CONTROL_FLOW_H
#define PLAN_CONTROL_FLOW_H

#include "ops/loop.h"
#include "plan/program.h"

MUST_USE assay_status read_single(const struct tensor *tensor, const char *role, int64_t *number, assay_error *error);
/* One of the two values that a loop makes up for its body, which may declare them as scalars or as vectors of one. */
struct tensor loop_argument(const struct routine *body, size_t index, void *data);
/* Lowers the trip count to the length of the sliced inputs. */
MUST_USE assay_status limit_to_rows(const struct tensor *sliced, size_t count, int64_t *trip_count, assay_error *error);
struct type row_type(const struct type *stacked);
/* The shape of a scanned value matters by itself only if the body never runs. What is open counts as 0. */
struct type unseen_row(const struct routine *body, size_t output);
MUST_USE assay_status stacked_type(const struct type *row, int64_t rows, struct type *stacked, assay_error *error);
/* Shapes that a graph declares in full have been folded into it. */
MUST_USE assay_status check_declared_shape(const struct value *input, const struct type *given, assay_error *error);

#endif
