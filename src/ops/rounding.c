#include "ops/rounding.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* The worst that trained networks were measured to need is about a quarter of this. */
static const double SUM_ROUNDINGS = 32;

double rounding_error(assay_dtype dtype, double roundings, double magnitude) {
    const struct dtype_traits *traits = dtype_traits(dtype);
    if (!(magnitude <= traits->highest))
        return INFINITY;
    /* Hardware and library functions may flush what is subnormal in float32 or wider. */
    double flushed = traits->smallest_normal < FLT_MIN ? traits->smallest_normal : FLT_MIN;
    return roundings * (traits->roundoff * (magnitude + traits->smallest_normal) + flushed);
}

bool repetition_matters(double repetition) {
    return repetition / 2 > SUM_ROUNDINGS;
}

double summation_error(assay_dtype dtype, const struct sum_profile *sum) {
    assay_dtype accumulator = assay_dtype_size(dtype) < 4 ? ASSAY_FLOAT32 : dtype;
    double roundings = repetition_matters(sum->repetition) ? sum->repetition / 2 : SUM_ROUNDINGS;
    /* Terms of one sign keep the running sum large, and its random walk has a deviation of sqrt(count) / 4. */
    double walk = 2 * sqrt((double)sum->count);
    return rounding_error(accumulator, roundings, sum->magnitude) +
           rounding_error(accumulator, walk, fabs(sum->total)) + rounding_error(dtype, 1, fabs(sum->total));
}

/* Terms that differ by less than the running sum's last place round alike, as equal ones do. For float32 sums of a
 * thousand terms or two, that leaves this many bits of the fraction to tell them apart. */
enum { TELLING_BITS = 12 };

struct tally {
    uint64_t bits; /* of a magnitude; 0 in a free entry */
    uint64_t count;
};

static int tally_bits(size_t count) {
    int bits = 1;
    while ((size_t)1 << bits < 2 * count)
        bits++;
    return bits;
}

size_t term_repetition_scratch_bytes(size_t count) {
    return sizeof(struct tally) << tally_bits(count);
}

double term_repetition(const union cell *terms, size_t count, void *scratch) {
    int table_bits = tally_bits(count);
    size_t mask = ((size_t)1 << table_bits) - 1;
    struct tally *table = memset(scratch, 0, term_repetition_scratch_bytes(count));
    double squares = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = (uint64_t)terms[i].integer << 1 >> (DBL_MANT_DIG - TELLING_BITS);
        if (bits == 0)
            continue;
        size_t slot = (size_t)((bits ^ bits >> 32) * 0x9e3779b97f4a7c15U >> (64 - table_bits));
        while (table[slot].bits != 0 && table[slot].bits != bits)
            slot = (slot + 1) & mask;
        table[slot].bits = bits;
        squares += (double)(2 * table[slot].count++ + 1);
    }
    return sqrt(squares);
}
