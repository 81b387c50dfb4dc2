/* Caffe2's nets work on a store of named blobs, which they may overwrite. This puts them in single-assignment form. */
#ifndef FORMATS_CAFFE2_BLOBS_H
#define FORMATS_CAFFE2_BLOBS_H

#include "formats/caffe2/net.h"
#include "formats/import.h"

/* What a name holds from one write to the next. */
struct blob {
    const char *name;          /* in the file */
    const char *unique_name;   /* in the model's arena */
    struct step *writer;       /* NULL if no operator writes it */
    const struct step *reader; /* the first in the predict net, or NULL */
    size_t operand;            /* which of that one's inputs it is */
    bool is_read;              /* by an operator that runs, or as an output */
    bool is_input;

    struct value *value; /* NULL until it is imported, and for a side output that nothing reads */
    int32_t rank;        /* ASSAY_OPEN if it is not known */
    bool is_stand_in;    /* it comes from an unsupported node, so its type is a guess */
};

struct blob_list LIST_OF(struct blob *);

/* An operator of either net. */
struct step {
    const struct caffe2_op *op;
    struct blob **inputs, **outputs;
    bool in_init_net;
};

struct workspace {
    struct imported_model *model;
    struct arena *scratch;
    assay_error *error;
    struct caffe2_net init_net, predict_net;
    bool has_init_net;

    struct step *steps; /* the init net's, then the predict net's */
    size_t step_count;
    struct blob_list blobs;           /* in order of appearance */
    struct blob_list inputs, outputs; /* no outputs if the net declares none */
};

/* Fills in the steps, the blobs and the outputs. */
MUST_USE assay_status caffe2_link_blobs(struct workspace *workspace);
/* Once the inputs are known. An input keeps its name, and otherwise the last holder does; the others become "name#1",
 * "name#2" ... in order. */
MUST_USE assay_status caffe2_name_blobs(struct workspace *workspace);
/* Whether an output of an init net's step is a weight that something needs. The predict net's all run. */
bool caffe2_step_runs(const struct step *step);

#endif
