/* A model's graph as a trainer runs it: on one batch size, with its weights as inputs. */
#ifndef TRAIN_FORWARD_H
#define TRAIN_FORWARD_H

#include "formats/built.h"
#include "train/weights.h"

struct forward_pass {
    struct imported_model *model; /* that is being built */
    struct builder *builder;
    const struct graph *source;
    struct value **values; /* by id in the source: its copy. The caller supplies the inputs and the weights. */
    int64_t batch;

    /* In training, dropout drops and batch norm takes the statistics of the batch. */
    struct value *step; /* a number that seeds dropout; NULL outside training */
    int32_t seed;
    const bool *is_gathered;        /* by id in the source: a running statistic that is not frozen */
    struct value **next_statistics; /* likewise; filled in */
};

/* Returns the copy of the first output. No node has a fused activation. */
struct value *forward_build(const struct forward_pass *pass);
/* The softmax that an output comes from through nothing but views, or NULL. */
const struct node *forward_final_softmax(const struct value *output);

#endif
