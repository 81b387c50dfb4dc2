/* Seeded random models to test a runtime with, and the shrinking of one that shows a fault. The caller judges them,
 * with assay_verify or in any other way. */
#ifndef ASSAY_PROBE_H
#define ASSAY_PROBE_H

#include <assay/model.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct assay_probe_options {
    size_t size;
    uint64_t seed;
    const char *const *operators; /* names that assay_probe_operator gives; default: all */
    size_t operator_count;
    /* Nothing on which runtimes honestly differ: no empty tensors, extreme values or undefined results. */
    bool ordinary_values;
} assay_probe_options;

typedef struct assay_probe_case {
    const assay_model *model;
    const assay_tensor *const *inputs; /* one for each of the model's */
    size_t threads;                    /* to run it on */
    const char *format;                /* the one that suits it: "onnx" or "tflite" */
    assay_rounding rounding;           /* to open it with, once it has been written as TFLite */
} assay_probe_case;

/* The operators that cases are made of, and the patterns of several; NULL past the last. */
ASSAY_API const char *assay_probe_operator(size_t index);

/* The same options and index give the same case, in one version of Assay. */
ASSAY_API assay_status assay_probe_generate(const assay_probe_options *options, uint64_t index,
                                            assay_probe_case **generated, assay_error *error);

/* Whether the case shows the fault. */
typedef bool assay_probe_fails_fn(void *user, const assay_probe_case *candidate);

/* The smallest case like the given one that still fails, as far as so many calls of `fails` can tell: fewer nodes,
 * smaller tensors, plainer attributes, and zeros for the data that does not matter. */
ASSAY_API assay_status assay_probe_shrink(const assay_probe_case *failing, assay_probe_fails_fn *fails, void *user,
                                          size_t max_trials, assay_probe_case **smallest, assay_error *error);

/* Closes its model too, so close that model's sessions first. */
ASSAY_API void assay_probe_case_free(assay_probe_case *probe_case);

#ifdef __cplusplus
}
#endif

#endif
