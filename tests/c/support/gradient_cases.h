/* Holds gradients against finite differences, on seeded random networks. */
#ifndef SUPPORT_GRADIENT_CASES_H
#define SUPPORT_GRADIENT_CASES_H

#include "support/random_cases.h"

struct gradient_case {
    struct network network;
    struct random *random;
    size_t number;     /* counts the family's cases, so that they can go through a list */
    assay_dtype dtype; /* of its floats */
    struct value *variables[MAX_NETWORK_INPUTS];
    size_t variable_count;
};

struct gradient_family {
    struct value *(*build)(struct gradient_case *test); /* returns what is to be differentiated */
    size_t cases;                                       /* times $ASSAY_TEST_EFFORT, if that is set */
};

/* A cmocka test whose state is a gradient_family. Each case is built twice. In float64 its gradients must match central
 * differences on the reference, and in float32 they must verify on every instruction set, or with
 * ASSAY_TEST_BACKEND=opencl on the device. */
void test_gradient_family(void **state);
#define GRADIENT_FAMILY(builder, count)                                                                                \
    {                                                                                                                  \
#builder, test_gradient_family, NULL, NULL, &(struct gradient_family) {                                        \
            builder, count                                                                                             \
        }                                                                                                              \
    }

/* An input, uniform between the limits, whose gradient is checked. */
struct value *add_variable(struct gradient_case *test, assay_shape shape, double low, double high);
/* The same or, now and then, a constant. */
struct value *add_operand(struct gradient_case *test, assay_shape shape, double low, double high);

/* Builds the gradient of sum(result * seed) for each variable, as the network's next outputs. */
void add_gradients(struct gradient_case *test, struct value *result, struct value *seed);

/* The inputs of that operator that a gradient other than zero has been checked through, in the families run so far. */
input_set checked_inputs(const struct op *op);

#endif
