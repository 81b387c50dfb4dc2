/* How a tensor's values are spread, and the ranges that leave out its outliers. */
#ifndef QUANTIZE_HISTOGRAM_H
#define QUANTIZE_HISTOGRAM_H

#include "quantize/quantizer.h"

struct histogram;

/* For values within `extremes`, which must differ. NULL if memory has run out. */
struct histogram *histogram_create(struct arena *arena, struct range extremes);
void histogram_add(struct histogram *histogram, const float *elements, size_t count);

/* At either end, at most 100 - `percentile` percent of the values lie outside. */
struct range range_by_percentile(const struct histogram *histogram, double percentile);
/* The range in which 256 levels leave the distribution closest to what it is, by Kullback-Leibler divergence. */
struct range range_by_divergence(const struct histogram *histogram);

#endif
