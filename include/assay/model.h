/* A model: an immutable graph with its weights, which any number of threads and sessions may share. */
#ifndef ASSAY_MODEL_H
#define ASSAY_MODEL_H

#include <assay/custom.h>
#include <assay/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct assay_model assay_model;

/* Runtimes differ in how they round when they rescale an integer. This picks one for TFLite and Circle models. */
typedef enum assay_rounding {
    ASSAY_ROUNDING_DOUBLE = 0,   /* the reference kernels of TFLite 2.19, and TFLite Micro */
    ASSAY_ROUNDING_LITERT = 1,   /* the reference kernels of LiteRT 2 */
    ASSAY_ROUNDING_SINGLE = 2,   /* TFLite built with TFLITE_SINGLE_ROUNDING */
    ASSAY_ROUNDING_FLOAT = 3,    /* XNNPACK */
    ASSAY_ROUNDING_DOUBLE_UP = 4 /* the optimised matrix kernels of TFLite 2.19 */
} assay_rounding;

typedef struct assay_model_options {
    size_t size;
    const assay_allocator *allocator; /* for the model and its sessions; copied */
    bool keep_unsupported; /* open a model with unsupported operators, so that it can be described but not run */
    assay_rounding rounding;
    const char *signature; /* of a TFLite or Circle model that has several; by default its first subgraph runs */
    /* Copied. They take the place of any operator or function of the same name. */
    const assay_custom_operator *const *custom_operators;
    size_t custom_operator_count;
    const char *init_net; /* the path of a Caffe2 net's weights; by default they are looked for beside it */
    /* The path may be that of a shared library from assay_model_compile. Opening one runs its code: set this only for a
     * file that you trust. Its sessions have the instruction set and the threads that it was compiled for. */
    bool allow_library;
    /* The most bytes that the model and all that is made of it (sessions, reports, trainers) may hold at once; beyond
     * that a call fails with ASSAY_NO_RESOURCES. Mapped files and a device's memory do not count. Default: no limit. */
    size_t max_memory;
} assay_model_options;

/* The format is recognised by content. The file is mapped, and must not change while the model is open. A folder
 * stands for the model.onnx in it, or else for an nnpackage's first model, or else for a Caffe2 pair's predict net. */
ASSAY_API assay_status assay_model_open(const char *path, const assay_model_options *options, assay_model **model,
                                        assay_error *error);
/* The model borrows `bytes` until it is closed. It cannot refer to external data. */
ASSAY_API assay_status assay_model_from_memory(const void *bytes, size_t length, const assay_model_options *options,
                                               assay_model **model, assay_error *error);
/* Close a model's sessions, and free their reports and profiles, first. */
ASSAY_API void assay_model_close(assay_model *model);

/* All but a plain tensor are passed as lists (list.h). */
typedef enum assay_container {
    ASSAY_PLAIN_TENSOR = 0,
    ASSAY_SEQUENCE = 1,
    ASSAY_OPTIONAL = 2,
    ASSAY_OPTIONAL_SEQUENCE = 3
} assay_container;

/* An input or output, as the model declares it. */
typedef struct assay_value_info {
    const char *name;
    assay_dtype dtype;
    assay_shape shape;
    const char *dim_names[ASSAY_MAX_RANK]; /* of open dimensions; NULL where there is none */
    assay_container container;             /* the members above describe the tensors in it */
} assay_value_info;

/* An operator of the model's file, under the names that the file uses. */
typedef struct assay_node_info {
    const char *name; /* the node's own, or its first output's where it has none */
    const char *op_type;
    const char *unsupported; /* why it cannot be run, or NULL */
} assay_node_info;

typedef struct assay_model_info {
    const char *format;   /* "ONNX opset 17" */
    const char *producer; /* may be empty */
    size_t input_count;
    const assay_value_info *const *inputs;
    size_t output_count;
    const assay_value_info *const *outputs;
    size_t node_count; /* subgraphs included */
    const assay_node_info *const *nodes;
    uint64_t weight_bytes;
    bool stateful; /* a session carries values from one run to the next */
    /* It quantises the floats that it computes, or keeps them in 16 bits or fewer: honest runtimes differ more. */
    bool roundings_flip;
    const char *path; /* of the file that assay_model_open read, which a folder leads to; otherwise NULL */
} assay_model_info;

/* Valid until the model is closed. */
ASSAY_API const assay_model_info *assay_model_describe(const assay_model *model);

typedef enum assay_graph_style { ASSAY_GRAPH_TEXT = 0, ASSAY_GRAPH_DOT = 1 } assay_graph_style;

/* Spells out the graph in Assay's own operators. */
ASSAY_API assay_status assay_model_print(const assay_model *model, assay_graph_style style, assay_write_fn *write,
                                         void *user, assay_error *error);

/* The shape of input `index` with nothing left open: 1 for the batch, and a small size that fits the model elsewhere.
 */
ASSAY_API assay_status assay_model_guess_shape(const assay_model *model, size_t index, assay_shape *shape,
                                               assay_error *error);
/* Seeded random values that suit input `index`: indices stay within what they index, masks are ones. `shape` may be
 * NULL for the guessed one. A sequence or an optional gets one such tensor. */
ASSAY_API assay_status assay_model_random_input(const assay_model *model, size_t index, const assay_shape *shape,
                                                uint64_t seed, assay_tensor **tensor, assay_error *error);

#ifdef __cplusplus
}
#endif

#endif
