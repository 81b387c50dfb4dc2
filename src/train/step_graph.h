/* The graphs that a trainer runs. They are models like any other. */
#ifndef TRAIN_STEP_GRAPH_H
#define TRAIN_STEP_GRAPH_H

#include "formats/import.h"
#include "train/weights.h"

#include <assay/train.h>

struct step_request {
    const struct graph *source;
    const struct weights *weights;
    const assay_train_options *options;
    const struct type *inputs; /* of a batch, one for each of the source's */
    struct type labels;        /* of a batch */
    bool is_training;
};

/* Targets and scores are float32 [rows, columns]: a row for each label, with a column for each class; or for squared
 * error a row for each sample.
 *
 * Inputs: the source's; the targets; the step's number; each weight that is not frozen.
 * Outputs: the loss of each row; the scores; and in training, for each weight that is not frozen, its gradient or the
 * next value of the statistic. */
enum { STEP_TARGETS, STEP_NUMBER, STEP_FIRST_WEIGHT }; /* after the source's inputs */
enum { STEP_LOSSES, STEP_SCORES, STEP_FIRST_RESULT };
MUST_USE assay_status step_graph_build(const struct step_request *request, struct imported_model *model,
                                       assay_error *error);

/* One op_sgd or op_adamw, with that operator's inputs. */
MUST_USE assay_status descent_graph_build(assay_optimizer optimizer, size_t floats, struct imported_model *model,
                                          assay_error *error);
size_t optimizer_rows(assay_optimizer optimizer);

#endif
