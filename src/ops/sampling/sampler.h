/* Interpolates the channels of a picture at one position. */
#ifndef OPS_SAMPLING_SAMPLER_H
#define OPS_SAMPLING_SAMPLER_H

#include "ops/rules.h"
#include "ops/sampling.h"
#include "ops/terms.h"

struct sampler {
    const struct wide_tensor *x;
    struct grid_attrs attrs;
    bool takes_largest; /* of the weighted pixels, rather than their sum */
    bool bounded;
    struct estimate *samples; /* the last result, by channel */
    struct estimate *spare;   /* as many again, for the caller */
    struct resize_tap *taps;
};

/* That input 0 has spatial axes, none of them empty. */
MUST_USE assay_status check_picture(const struct node *node, assay_error *error);

/* Both for input 0. */
size_t sampler_scratch_bytes(const struct node *node, enum sample_mode mode);
struct sampler sampler_start(const struct evaluation *evaluation, struct grid_attrs attrs);

/* Samples `count` channels from `first_plane` on, which counts through the whole batch. The position is in pixels, with
 * an entry for each spatial axis; the samples' bounds cover wherever its own let it lie. */
void sample_channels(const struct sampler *sampler, size_t first_plane, size_t count, const struct estimate *position);

/* Where a choice between pixels hangs on a position's last bit, the position is worked out as other runtimes do: in
 * float32, unless the type is wider. This rounds each operation of that. */
static inline double as_computed(assay_dtype dtype, double real) {
    return dtype == ASSAY_FLOAT64 ? real : round_to_dtype(ASSAY_FLOAT32, real);
}

#endif
