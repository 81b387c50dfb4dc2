/* What stands behind the assay_trainer handle. */
#ifndef API_TRAINER_H
#define API_TRAINER_H

#include "api/session.h"
#include "plan/mirror.h"
#include "train/batches.h"
#include "train/step_graph.h"

/* A graph of the trainer's, with its session. */
struct compiled {
    assay_model *model;
    assay_session *session;
};

/* A step graph for one form of data. */
struct step_runner {
    struct compiled compiled;
    struct type *inputs, labels; /* of a batch */
    struct batch batch;
};

enum { RESULT_LOSS, RESULT_ACCURACY, RESULT_SCORE_COUNT };

struct assay_trainer {
    struct arena arena; /* which holds the trainer itself */
    const assay_model *model;
    assay_train_options options; /* with the defaults filled in */
    const struct backend *backend;
    struct thread_pool *pool;
    assay_trainer_info info;
    assay_weight *described;

    struct weights weights;
    struct mirror *mirrors;            /* the next four, all of floats, which stay on a device between steps */
    struct mirror *state, *next_state; /* the optimiser's, whose first row is the trained weights */
    struct mirror *statistics;
    /* All that processes average: the gradients, the next statistics, and after the mirror's end the batch's score. */
    struct mirror *results;
    uint64_t position; /* in the sample order */
    struct sample_order order;

    struct step_runner training, evaluation;
    struct compiled descent;
};

/* assay_trainer_create with the back end given, or NULL for the one that the options select. */
MUST_USE assay_status trainer_create(const assay_model *model, const struct backend *backend,
                                     const assay_train_options *options, assay_trainer **trainer, assay_error *error);
void compiled_release(struct compiled *compiled);
/* Points the weights, and their descriptions, at the present state. */
void trainer_locate_weights(assay_trainer *trainer);
/* Gives the weight a new value of its own size. */
MUST_USE assay_status trainer_assign(assay_trainer *trainer, struct weight *weight, const void *data,
                                     assay_error *error);

#endif
