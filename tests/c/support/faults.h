/* A back end that is wrong on purpose. It wraps a healthy one from outside, so the library needs no hook for it. */
#ifndef SUPPORT_FAULTS_H
#define SUPPORT_FAULTS_H

#include "plan/backend.h"

#include <assay/profile.h>

enum fault_kind {
    /* These change the step's result. */
    FAULT_MOVED, /* by `amount` times the result's RMS */
    FAULT_NAN,
    FAULT_SWAPPED_CHANNELS, /* at[1] and `other` */
    /* These run the real kernel on a node that has been tampered with. */
    FAULT_DROPPED_WEIGHT,  /* number `other` of those of output channel at[1], wrapping round */
    FAULT_SHIFTED_PADDING, /* one cell of padding goes from the start of each axis to its end */
    FAULT_PERTURBED_BIAS,  /* of channel at[1], by `amount` */
    FAULT_NO_RESIDUAL,
    FAULT_NO_ACTIVATION,
    FAULT_KIND_COUNT
};

enum { FAULT_AXES = 4, ALL = -1 };

struct fault {
    const char *tensor;    /* the step that makes this float32 tensor of the file is the faulty one, */
    bool in_layout_change; /* or the step that transposes it */
    enum fault_kind kind;
    int64_t at[FAULT_AXES]; /* the elements that go wrong, by their index in the file's layout, or ALL along an axis */
    int64_t other;
    double amount;

    /* Found by the last run. */
    bool planted;  /* false if the step has no such thing to get wrong */
    bool winograd; /* the step's algorithm */
    double effect; /* the largest change from the healthy result of the same inputs, as a share of that result's RMS */
};

enum { MAX_PASSES = 32 };

struct faulty_backend {
    struct backend backend;
    const struct backend *healthy;
    struct fault *faults; /* at most one for a step; read when a session makes its plan */
    size_t fault_count;
    const struct pass *model_passes[MAX_PASSES];
};

/* `faulty_pass`, unless NULL, runs before the healthy passes. The back end must not move afterwards. */
void faulty_backend_start(struct faulty_backend *faulty, const struct backend *healthy, const struct pass *faulty_pass);
/* Starts it as the CPU back end with that one fault, or with none for NULL. */
const struct backend *cpu_with_fault(struct faulty_backend *faulty, struct fault *fault);

/* Has `healthy` lower the node as if these were its attributes. */
bool lower_with_attrs(struct lowering *lowering, const struct backend *healthy, const void *attrs);

/* The node that stands for the file's node of that name, or NULL. */
struct node *node_named(const struct graph *graph, const char *name);
/* A faulty pass: "pointwise.norm", if the graph has it, gets Keras's default epsilon in place of PyTorch's. */
void change_epsilon(struct builder *builder);

/* Whether the fault lies in that step. */
bool fault_is_in(const struct fault *fault, const assay_step_info *step);

#endif
