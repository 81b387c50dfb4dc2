#include "ops/terms.h"

#include "ops/rounding.h"

enum { FUNCTION_ROUNDINGS = 16 }; /* of a polynomial exp or log */

size_t terms_scratch_bytes(size_t capacity) {
    return capacity * (sizeof(union cell) + sizeof(double)) + term_repetition_scratch_bytes(capacity);
}

struct terms terms_start(const struct evaluation *evaluation, size_t capacity) {
    struct terms terms = {.dtype = evaluation->inputs[0].type.dtype, .cells = evaluation->scratch};
    if (capacity) {
        terms.bounds = (double *)(terms.cells + capacity);
        terms.scratch = terms.bounds + capacity;
    }
    for (size_t i = 0; i < evaluation->node->output_count; i++)
        terms.bounded |= evaluation->outputs[i].bounds != NULL;
    return terms;
}

void terms_append(struct terms *terms, const struct wide_tensor *tensor, size_t first, size_t count, size_t stride) {
    for (size_t i = 0; i < count; i++) {
        terms->cells[terms->count + i] = tensor->cells[first + i * stride];
        terms->bounds[terms->count + i] = bound_at(tensor, first + i * stride);
    }
    terms->count += count;
}

static bool beats(enum dtype_kind kind, union cell a, union cell b, bool smallest) {
    union cell low = smallest ? a : b, high = smallest ? b : a;
    if (kind == KIND_FLOAT)
        return low.real < high.real || (isnan(a.real) && !isnan(b.real));
    return integer_less(low.integer, high.integer, kind == KIND_SIGNED);
}

size_t terms_find_extreme(const struct terms *terms, bool smallest, bool last_of_ties) {
    enum dtype_kind kind = dtype_traits(terms->dtype)->kind;
    size_t best = 0;
    for (size_t i = 1; i < terms->count; i++)
        if (last_of_ties ? !beats(kind, terms->cells[best], terms->cells[i], smallest)
                         : beats(kind, terms->cells[i], terms->cells[best], smallest))
            best = i;
    return best;
}

union cell terms_extreme(const struct terms *terms, bool smallest, double *bound) {
    *bound = 0;
    if (terms->count == 0)
        return smallest || terms->dtype != ASSAY_BOOL ? cell_from_real(terms->dtype, smallest ? INFINITY : -INFINITY)
                                                      : (union cell){.integer = 0};
    size_t best = terms_find_extreme(terms, smallest, false);
    *bound = terms->bounds[best];
    /* A runner-up matters only as far as its bound reaches past the winner. */
    for (size_t i = 0; terms->bounded && i < terms->count; i++)
        if (terms->bounds[i] > *bound)
            *bound = fmax(*bound, terms->bounds[i] - fabs(terms->cells[i].real - terms->cells[best].real));
    return terms->cells[best];
}

struct estimate terms_sum(const struct terms *terms) {
    struct sum_profile sum = {.count = terms->count};
    double carried = 0;
    for (size_t i = 0; i < terms->count; i++) {
        sum.total += terms->cells[i].real;
        sum.magnitude += fabs(terms->cells[i].real);
        carried += terms->bounds[i];
    }
    if (!terms->bounded)
        return (struct estimate){sum.total, 0};
    if (repetition_matters((double)terms->count))
        sum.repetition = term_repetition(terms->cells, terms->count, terms->scratch);
    return (struct estimate){sum.total, carried + summation_error(terms->dtype, &sum)};
}

struct estimate terms_mean(const struct terms *terms, double divisor) {
    struct estimate sum = terms_sum(terms);
    double mean = sum.value / divisor;
    return (struct estimate){mean, sum.bound / divisor + rounding_error(terms->dtype, 2, fabs(mean))};
}

struct estimate estimate_power(assay_dtype dtype, struct estimate base, double exponent) {
    double power = pow(base.value, exponent), bound = 0;
    if (base.bound != 0) {
        bound = widen_bound(bound, power, pow(base.value + base.bound, exponent));
        bound = widen_bound(bound, power, pow(fmax(base.value - base.bound, 0), exponent));
    }
    double logarithm = power > 0 ? fabs(log(power)) : 0;
    return (struct estimate){power, bound + rounding_error(dtype, FUNCTION_ROUNDINGS + 2 * logarithm, fabs(power))};
}

void terms_raise(struct terms *terms, int32_t power) {
    for (size_t i = 0; i < terms->count; i++) {
        struct estimate term = {fabs(terms->cells[i].real), terms->bounds[i]};
        if (power == 2) {
            term = estimate_product(term, term);
            term.bound += terms->bounded ? rounding_error(terms->dtype, 1, term.value) : 0;
        } else if (power != 1) {
            term = estimate_power(terms->dtype, term, power);
        }
        terms->cells[i].real = term.value;
        terms->bounds[i] = term.bound;
    }
}

struct estimate terms_norm(struct terms *terms, int32_t power) {
    terms_raise(terms, power);
    struct estimate sum = terms_sum(terms);
    return power == 1 ? sum : estimate_power(terms->dtype, sum, 1.0 / power);
}

double terms_exponentiate(struct terms *terms) {
    double shift = terms->count ? terms->cells[terms_find_extreme(terms, false, false)].real : 0;
    shift = isfinite(shift) ? shift : 0;
    for (size_t i = 0; i < terms->count; i++) {
        double exponent = terms->cells[i].real - shift, power = exp(exponent), carried = terms->bounds[i];
        terms->cells[i].real = power;
        /* The rounding of the subtraction is absolute, so exp makes it relative. */
        double magnitude = power > 0 ? power * (1 + fabs(exponent)) : 0;
        if (terms->bounded)
            terms->bounds[i] = rounding_error(terms->dtype, FUNCTION_ROUNDINGS, magnitude) +
                               (carried != 0 ? widen_bound(0, power, exp(exponent + carried)) : 0);
    }
    return shift;
}

/* The 1 comes off the largest term first, so that the small ones are not lost beside it. There must be a term. */
static double sum_less_one(const struct terms *terms) {
    size_t largest = terms_find_extreme(terms, false, false);
    double sum = terms->cells[largest].real - 1;
    for (size_t i = 0; i < terms->count; i++)
        sum += i == largest ? 0 : terms->cells[i].real;
    return sum;
}

struct estimate terms_log_sum(const struct terms *terms) {
    struct estimate sum = terms_sum(terms);
    double logarithm = fabs(sum.value - 1) < 0.5 ? log1p(sum_less_one(terms)) : log(sum.value);
    return (struct estimate){logarithm, widen_bound(0, logarithm, log(sum.value - sum.bound)) +
                                            rounding_error(terms->dtype, FUNCTION_ROUNDINGS, fabs(logarithm))};
}
