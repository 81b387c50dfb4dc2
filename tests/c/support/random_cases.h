/* Holds the CPU kernels against the reference on seeded random networks. */
#ifndef SUPPORT_RANDOM_CASES_H
#define SUPPORT_RANDOM_CASES_H

#include "probe/sizes.h"
#include "support/layers.h"

struct case_family {
    /* Builds on a started network, drawing from its random numbers, and returns its last output. */
    struct value *(*build)(struct network *network);
    size_t cases;        /* times $ASSAY_TEST_EFFORT, if that is set */
    const char *kernels; /* separated by spaces; each must turn up on every instruction set */
    bool may_use_reference;
    bool includes_cortex_m; /* whose 8-bit kernels also build for this machine */
    bool is_continuous;     /* so that its end results can be held against the reference back end's too */
    const char *name;
};

/* A cmocka test whose state is a case_family. On every instruction set, each case must verify, and give the same bits
 * at 1, 2 and 5 threads. */
void test_family(void **state);
#define FAMILY(builder, ...)                                                                                           \
    {                                                                                                                  \
#builder, test_family, NULL, NULL, &(struct case_family) {                                                     \
            builder, __VA_ARGS__, .name = #builder                                                                     \
        }                                                                                                              \
    }

/* The same on the OpenCL device in each of its guises, where no step may run on the host unless `may_use_reference`. A
 * second run must give the same bits. Each of `kernels` must turn up in some guise.
 *
 * With ASSAY_TEST_BACKEND=opencl, test_family does this too, whatever its `kernels`. ASSAY_TEST_FAMILY skips all
 * families but one, and ASSAY_TEST_CASES caps the cases. */
void test_device_family(void **state);
#define DEVICE_FAMILY(builder, ...)                                                                                    \
    {                                                                                                                  \
#builder, test_device_family, NULL, NULL, &(struct case_family) {                                              \
            builder, __VA_ARGS__, .name = #builder                                                                     \
        }                                                                                                              \
    }

/* $ASSAY_TEST_EFFORT, or 1. */
size_t test_effort(void);
/* To standard error. */
void print_network(const struct network *network);

/* The probe's choices, drawn from the network's random numbers. */
int32_t random_extent(struct network *network, int32_t limit);
assay_shape random_shape(struct network *network, int rank, int32_t limit);
assay_shape random_narrowing(struct network *network, assay_shape shape);
int32_t random_axis(struct network *network, int rank);

/* One of those that can be fused. */
struct unary_attrs random_activation(struct network *network);
/* A float32 constant or, now and then, an input. */
struct value *random_operand(struct network *network, assay_shape shape);
/* Of int32 or int64. Element i addresses an axis of extents[i % period], and may count from its end. */
struct value *random_index_input(struct network *network, assay_shape shape, const int64_t *extents, size_t period);
struct value *random_index_constant(struct network *network, assay_shape shape, const int64_t *extents, size_t period);
/* Perhaps a residual and perhaps an activation, as separate nodes for the passes to fuse. */
struct value *add_random_epilogue(struct network *network, struct value *y);
/* Sizes, strides, dilations and uneven padding, over extents that the window fits into. */
struct window random_window(struct network *network, int rank, int64_t extents[MAX_SPATIAL]);

#endif
