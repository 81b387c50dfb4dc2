/* Many sets of inputs for a model, which it runs one by one. A trainer makes batches, and takes an assay_dataset. */
#ifndef ASSAY_SAMPLES_H
#define ASSAY_SAMPLES_H

#include <assay/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A sample is what one run takes: a tensor for each of the model's inputs. Shapes may differ between samples. */
typedef struct assay_samples {
    size_t size;
    size_t count;
    const assay_tensor *tensors; /* those of the first sample, then those of the second, and so on */
    /* In the place of `tensors`: fills in those of one sample, whose data must last until the next call. A sample may
     * be asked for several times. */
    assay_status (*read)(void *user, size_t sample, assay_tensor *inputs, assay_error *error);
    void *user;
} assay_samples;

#ifdef __cplusplus
}
#endif

#endif
