/* A tensor as the real numbers that it stands for, whatever its type, its quantisation and the order of its axes. */
#ifndef DIAGNOSE_NUMBERS_H
#define DIAGNOSE_NUMBERS_H

#include "graph/op.h"

/* Takes one tensor's elements to another's: they are read in the shape `view`, whose axes are permuted by `order`. */
struct arrangement {
    assay_shape view;
    struct permutation order;
};

struct arrangement arrangement_inverse(const struct arrangement *arrangement);

assay_shape without_unit_axes(const assay_shape *shape);
/* What takes one shape to the other, which may be partly open: moving the channels to the end or back, or nothing. */
struct permutation layout_between(const assay_shape *from, const assay_shape *to);

/* The distance between a type's neighbouring numbers at element `index`, if it is quantised; otherwise 0. */
double step_at(const struct type *type, size_t index);
double number_at(const struct tensor *tensor, size_t index);
/* The nearest number that a quantised type holds at element `index`, if `number` lies beyond its range. */
double saturated(const struct type *type, size_t index, double number);

/* These return floats, or NULL if memory has run out. */
struct wide_tensor *numbers_of_wide(struct arena *arena, const struct wide_tensor *wide);
/* In the tensor's own shape, or in that which `arrangement`, unless NULL, gives it. */
struct wide_tensor *numbers_of(struct arena *arena, const struct tensor *tensor, const struct arrangement *arrangement);

/* Stores as many numbers in a tensor that has its type and memory, rounding to the nearest. */
void store_numbers(const struct wide_tensor *numbers, const struct tensor *tensor);

/* The RMS of those numbers that are no mask's stand-in for infinity. */
double typical_magnitude(const struct wide_tensor *numbers);
/* Their standard deviation, which no rearrangement changes. */
double tensor_spread(const struct tensor *tensor);

/* The RMS of the difference between `from`, so arranged, and `to`, which has as many elements. */
double tensor_distance(const struct tensor *from, const struct arrangement *arrangement, const struct tensor *to);

/* Looks, among reshapes with one transposition before or after, for the arrangement that brings `from` closest to `to`.
 * Returns that distance, or infinity if none is within `limit`. Of equally good ones the plainest wins. */
double find_arrangement(const struct tensor *from, const struct tensor *to, double limit, struct arrangement *found);

#endif
