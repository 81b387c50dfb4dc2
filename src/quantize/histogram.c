#include "quantize/histogram.h"

#include <math.h>

enum { BINS = 4096, LEVELS = 256, THRESHOLDS = 128 };

/* The divergence favours any range that resolves a spike, such as a plain background, however much that cuts off. */
static const double MOST_CLIPPED_SHARE = 1e-3;

struct histogram {
    struct range extremes;
    double low, width; /* of the first bin; the bins span the extremes and zero */
    /* Zeros are left out: every scale holds them exactly, and in a sparse tensor they would dwarf the rest. */
    uint64_t total;
    uint64_t bins[BINS];
};

struct histogram *histogram_create(struct arena *arena, struct range extremes) {
    struct histogram *histogram = ARENA_NEW(arena, struct histogram);
    struct range span = range_union(extremes, (struct range){0, 0});
    if (histogram) {
        histogram->extremes = extremes;
        histogram->low = span.low;
        histogram->width = ((double)span.high - span.low) / BINS;
    }
    return histogram;
}

static int bin_at(double position) {
    return position <= 0 ? 0 : position >= BINS ? BINS - 1 : (int)position;
}

static int bin_of(const struct histogram *histogram, double x) {
    return bin_at((x - histogram->low) / histogram->width);
}

void histogram_add(struct histogram *histogram, const float *elements, size_t count) {
    double low = histogram->low, density = 1 / histogram->width;
    uint64_t added = 0;
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(elements[i]))
            continue;
        bool counts = elements[i] != 0; /* after a ReLU, a branch on this would be a toss-up */
        histogram->bins[bin_at((elements[i] - low) * density)] += counts;
        added += counts;
    }
    histogram->total += added;
}

static struct range range_of_bins(const struct histogram *histogram, int first, int last) {
    double low = histogram->low + first * histogram->width, high = histogram->low + (last + 1) * histogram->width;
    return (struct range){(float)fmax(low, histogram->extremes.low), (float)fmin(high, histogram->extremes.high)};
}

struct range range_by_percentile(const struct histogram *histogram, double percentile) {
    uint64_t allowed = (uint64_t)((double)histogram->total * (100 - percentile) / 100);
    int first = 0, last = BINS - 1, zero = bin_of(histogram, 0);
    for (uint64_t outside = 0; first < zero && (outside += histogram->bins[first]) <= allowed;)
        first++;
    for (uint64_t outside = 0; last > zero && (outside += histogram->bins[last]) <= allowed;)
        last--;
    return range_of_bins(histogram, first, last);
}

static uint64_t sum_bins(const struct histogram *histogram, int first, int end) {
    uint64_t sum = 0;
    for (int i = first; i < end; i++)
        sum += histogram->bins[i];
    return sum;
}

/* Of the kept bins merged into levels, from the same bins with all that is clipped added to the outermost. A level is
 * shared out evenly among those of its bins that are in use. */
static double divergence(const struct histogram *histogram, int first, int last) {
    double below = (double)sum_bins(histogram, 0, first), above = (double)sum_bins(histogram, last + 1, BINS);
    double total = (double)histogram->total, kept = total - below - above, sum = 0;
    if (below + above > total * MOST_CLIPPED_SHARE)
        return INFINITY;
    for (int level = 0, count = last + 1 - first; level < LEVELS; level++) {
        int begin = first + level * count / LEVELS, end = first + (level + 1) * count / LEVELS, used = 0;
        for (int i = begin; i < end; i++)
            used += histogram->bins[i] > 0;
        /* A level that only clipped values reach counts as half an element. */
        double merged = used ? (double)sum_bins(histogram, begin, end) / used : 0.5;
        for (int i = begin; i < end; i++) {
            double clipped = (double)histogram->bins[i] + (i == first ? below : 0) + (i == last ? above : 0);
            if (clipped > 0)
                sum += clipped / total * log(clipped / total / (merged / kept));
        }
    }
    return sum;
}

struct range range_by_divergence(const struct histogram *histogram) {
    double reach = fmax(-histogram->low, histogram->low + BINS * histogram->width), least = INFINITY;
    struct range best = histogram->extremes;
    for (int step = THRESHOLDS; step > 0 && histogram->total > 0; step--) {
        double threshold = reach * step / THRESHOLDS;
        int first = bin_of(histogram, -threshold), last = bin_of(histogram, threshold);
        double loss = last + 1 - first >= LEVELS ? divergence(histogram, first, last) : INFINITY;
        if (loss < least) {
            least = loss;
            best = range_of_bins(histogram, first, last);
        }
    }
    return best;
}
