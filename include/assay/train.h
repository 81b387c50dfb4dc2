/* Training: any model, built or loaded, against labels for its first output. docs/training.md has the formulas. */
#ifndef ASSAY_TRAIN_H
#define ASSAY_TRAIN_H

#include <assay/verify.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Holds its own copy of a model's weights. It belongs to one thread at a time. */
typedef struct assay_trainer assay_trainer;

typedef enum assay_loss {
    /* Of the softmax over the last axis, against class numbers or a float32 share for each class. A model that ends in
     * a softmax or its logarithm is trained on what goes into that. */
    ASSAY_CROSS_ENTROPY = 0,
    ASSAY_SQUARED_ERROR = 1 /* against float32 targets of the output's size */
} assay_loss;

typedef enum assay_optimizer { ASSAY_SGD = 0, ASSAY_ADAMW = 1 } assay_optimizer;

/* Replaces each of the numbers by its mean over all processes, with the same bits in each. */
typedef assay_status assay_average_fn(void *user, float *numbers, size_t count, assay_error *error);

/* A member that is 0 takes the default that is stated for it. */
typedef struct assay_train_options {
    size_t size;
    const char *backend; /* as for a session */
    size_t threads;
    size_t batch_size; /* in each process; 32 */
    assay_loss loss;

    assay_optimizer optimizer;
    double learning_rate;         /* 0.01 for SGD, 0.001 for AdamW */
    double momentum, l1, l2;      /* SGD */
    double weight_decay;          /* AdamW */
    double beta1, beta2, epsilon; /* AdamW: 0.9, 0.999, 1e-8 */
    bool glow_formula; /* divide l1 and l2 by the batch size, and take half the sum of a sample's squared errors */

    uint64_t seed; /* of the order of samples, of dropout and of re-drawn weights */
    bool shuffle;  /* each pass over the data takes a new order */
    bool redraw;   /* start the weights that are not frozen afresh */
    /* Weights that stay as they are, by their own name or that of a node that uses them. `*` matches anything. */
    const char *const *frozen;
    size_t frozen_count;

    /* Data-parallel training: each process takes its share of a batch that is `process_count` times as large. */
    size_t process_index, process_count;
    assay_average_fn *average; /* kept, with `user`, until the trainer is closed */
    void *user;

    const char *device; /* as for a session */
    double timeout;     /* in seconds, for each pass over a batch; none */
} assay_train_options;

/* Samples of one shape, from which batches are made. The first axis of each tensor counts them. Labels of any integer
 * type are class numbers. */
typedef struct assay_dataset {
    size_t size;
    const assay_tensor *inputs; /* one for each input of the model */
    size_t input_count;
    const assay_tensor *labels;
    /* For inputs that have a type and a shape but no data: writes one sample of input `input` to `data`. */
    assay_status (*read)(void *user, size_t input, size_t sample, void *data, assay_error *error);
    void *user;
} assay_dataset;

typedef struct assay_score {
    size_t size;
    uint64_t samples;
    double loss;     /* the mean over the samples, without any decay */
    double accuracy; /* the share of labels that have the highest score; 0 for squared error */
} assay_score;

typedef struct assay_weight {
    const char *name;
    assay_tensor tensor;
    bool is_trained; /* by the optimiser: not frozen, and no running statistic */
} assay_weight;

typedef struct assay_trainer_info {
    const char *backend, *isa;
    size_t threads;
    size_t batch_size;
    double learning_rate;
    uint64_t steps; /* taken so far */
    size_t weight_count;
    const assay_weight *const *weights;
    const char *device; /* its name, or NULL */
} assay_trainer_info;

/* The model may be closed at any time afterwards. */
ASSAY_API assay_status assay_trainer_create(const assay_model *model, const assay_train_options *options,
                                            assay_trainer **trainer, assay_error *error);
ASSAY_API void assay_trainer_close(assay_trainer *trainer);
/* Stays up to date until the trainer is closed. A weight's data is valid until the trainer is next changed. Once a step
 * has changed it on a device, it is NULL until the weights are fetched. */
ASSAY_API const assay_trainer_info *assay_trainer_describe(const assay_trainer *trainer);
/* Gives every weight of the description its data. Without a device there is nothing to do. Verifying, freezing and
 * saving fetch them too. */
ASSAY_API assay_status assay_trainer_fetch_weights(assay_trainer *trainer, assay_error *error);

/* Takes `steps` steps. Batches go on from where the last call ended, and wrap round the end of the data. All labels are
 * checked first. A loss that is not finite is ASSAY_BAD_INPUT, and its step is not taken. `score` may be NULL. */
ASSAY_API assay_status assay_trainer_run(assay_trainer *trainer, const assay_dataset *data, size_t steps,
                                         assay_score *score, assay_error *error);
/* Scores every sample once, without dropout and with the running statistics. */
ASSAY_API assay_status assay_trainer_evaluate(assay_trainer *trainer, const assay_dataset *data, assay_score *score,
                                              assay_error *error);
/* assay_verify for the forward and backward pass on the next batch. No step is taken. Free the report before the
 * trainer is used again. */
ASSAY_API assay_status assay_trainer_verify(assay_trainer *trainer, const assay_dataset *data,
                                            const assay_verify_options *options, assay_report **report,
                                            assay_error *error);
/* As assay_session_cancel. The step that it ends is not taken, and those before it stand. */
ASSAY_API void assay_trainer_cancel(assay_trainer *trainer);

/* Holds from the next step on, so that a caller can follow a schedule. */
ASSAY_API assay_status assay_trainer_set_learning_rate(assay_trainer *trainer, double rate, assay_error *error);
/* Copies the tensor, which has the type and shape of that weight. */
ASSAY_API assay_status assay_trainer_set_weight(assay_trainer *trainer, const char *name, const assay_tensor *tensor,
                                                assay_error *error);

/* A new model, which is `into` with the trainer's weights as its constants of the same names. `into` may be NULL for
 * the model that is being trained, and may be closed at any time afterwards. */
ASSAY_API assay_status assay_trainer_freeze(assay_trainer *trainer, const assay_model *into, assay_model **frozen,
                                            assay_error *error);

/* Writes the weights, the optimiser's state and the place in the data to a checkpoint, whole or not at all. */
ASSAY_API assay_status assay_trainer_save(assay_trainer *trainer, const char *path, assay_error *error);
/* A trainer of the same model and options then goes on to the very bits that the saved one would have reached. One that
 * differs in its weights' names or shapes, in what is frozen, or in optimiser, batch, seed or shuffling is refused. */
ASSAY_API assay_status assay_trainer_resume(assay_trainer *trainer, const char *path, assay_error *error);

#ifdef __cplusplus
}
#endif

#endif
