/* Reductions along one axis, and the operators built on them. */

/* Sums start afresh after this many terms, which keeps their error from growing with their length. */
enum { SUM_BLOCK = 64 };

/* The elements that meet in one result per lane (a column of vectors), or in one result for all lanes (a row). */
struct strip {
    size_t vectors, stride;
    size_t lanes, last_lanes; /* in each vector but the last, and in the last */
    bool is_row;
};

INLINE struct strip row_strip(size_t length) {
    size_t vectors = divide_up(length, LANES);
    return (struct strip){vectors, LANES, LANES, length - (vectors - 1) * LANES, true};
}

INLINE size_t strip_lanes(const struct strip *strip, size_t vector) {
    return vector + 1 < strip->vectors ? strip->lanes : strip->last_lanes;
}

INLINE vf strip_load(const struct strip *strip, const float *x, size_t vector, vf filler) {
    size_t lanes = strip_lanes(strip, vector);
    x += vector * strip->stride;
    return lanes == LANES ? vf_load(x) : vf_load_first(x, lanes, filler);
}

INLINE void strip_store(const struct strip *strip, float *y, size_t vector, vf v) {
    vf_store_some(y + vector * strip->stride, v, strip_lanes(strip, vector));
}

INLINE vf reducer_start(const enum reducer reducer) {
    return vf_splat(reducer == REDUCER_MAX ? -FLOAT_INFINITY : reducer == REDUCER_MIN ? FLOAT_INFINITY : 0);
}

INLINE vf reducer_merge(const enum reducer reducer, vf a, vf b) {
    return reducer == REDUCER_MAX ? vf_strict_max(a, b) : reducer == REDUCER_MIN ? vf_strict_min(a, b) : a + b;
}

/* The logarithm of LANES, since clang cannot count the turns of a loop that halves. */
enum { LANE_HALVINGS = (LANES > 1) + (LANES > 2) + (LANES > 4) + (LANES > 8) };

/* Leaves the result in every lane. */
INLINE vf merge_lanes(const enum reducer reducer, vf v) {
    UNROLLED_FOR (int halving = 1; halving <= LANE_HALVINGS; halving++)
        v = reducer_merge(reducer, v, vf_swap_lanes(v, LANES >> halving));
    return v;
}

/* Of `width` strips side by side, which are whole columns if they are several. Each value comes as its strip's centre
 * and leaves as its result. */
INLINE void reduce_strips(const enum reducer reducer, const struct strip *strip, const float *x, vf *values,
                          const size_t width) {
    const bool deviates = reducer == REDUCER_DEVIATION || reducer == REDUCER_SQUARED_DEVIATION;
    vf totals[WIDE_STRIPS], lost[WIDE_STRIPS], parts[WIDE_STRIPS];
    UNROLLED_FOR (size_t j = 0; j < width; j++) {
        totals[j] = reducer_start(reducer);
        lost[j] = vf_zero();
    }
    for (size_t first = 0; first < strip->vectors; first += SUM_BLOCK) {
        UNROLLED_FOR (size_t j = 0; j < width; j++)
            parts[j] = reducer_start(reducer);
        for (size_t i = first; i < min_size(first + SUM_BLOCK, strip->vectors); i++)
            UNROLLED_FOR (size_t j = 0; j < width; j++) {
                vf term = width > 1 ? vf_load(x + i * strip->stride + j * LANES)
                                    : strip_load(strip, x, i, deviates ? values[j] : reducer_start(reducer));
                term = deviates ? term - values[j] : term;
                parts[j] = reducer == REDUCER_SQUARED_DEVIATION ? vf_madd(term, term, parts[j])
                                                                : reducer_merge(reducer, term, parts[j]);
            }
        UNROLLED_FOR (size_t j = 0; j < width; j++) {
            vf merged = reducer_merge(reducer, parts[j], totals[j]);
            lost[j] =
                lost[j] + (parts[j] - (merged - totals[j])); /* Kahan's compensation between the blocks of a sum */
            totals[j] = merged;
        }
    }
    UNROLLED_FOR (size_t j = 0; j < width; j++) {
        vf total = totals[j];
        if (reducer != REDUCER_MAX && reducer != REDUCER_MIN)
            total = vf_if_nan(total + lost[j], total, total + lost[j]);
        values[j] = width == 1 && strip->is_row ? merge_lanes(reducer, total) : total;
    }
}

OUTLINE void reduce_strips_by(enum reducer wanted, const struct strip *strip, const float *x, vf *values,
                              size_t width) {
    UNROLLED_FOR (int reducer = 0; reducer < REDUCER_COUNT; reducer++) {
        if (reducer == (int)wanted && width == 1)
            reduce_strips((enum reducer)reducer, strip, x, values, 1);
        else if (reducer == (int)wanted)
            reduce_strips((enum reducer)reducer, strip, x, values, WIDE_STRIPS);
    }
}

INLINE vf reduce_strip_by(enum reducer reducer, const struct strip *strip, const float *x, vf centre) {
    reduce_strips_by(reducer, strip, x, &centre, 1);
    return centre;
}

/* The strips of a task, one after the other. */
struct strip_walk {
    struct strip strip;
    size_t offset;        /* of the strip in x */
    size_t result, lanes; /* where its results go in [outer][inner], and how many they are */
    size_t end;
};

static inline struct strip_walk strips_of_task(const struct axis_params *p, size_t task) {
    if (p->inner == 1) {
        size_t first = task * p->per_task;
        return (struct strip_walk){row_strip(p->length), first * p->length, first, 1,
                                   min_size(first + p->per_task, p->outer)};
    }
    size_t pieces = divide_up(p->inner, p->per_task), outer = task / pieces, first = task % pieces * p->per_task;
    size_t count = min_size(p->per_task, p->inner - first), lanes = min_size(count, LANES);
    size_t result = outer * p->inner + first;
    return (struct strip_walk){{p->length, p->inner, lanes, lanes, false},
                               outer * p->length * p->inner + first,
                               result,
                               lanes,
                               result + count};
}

static inline void next_strip(const struct axis_params *p, struct strip_walk *walk) {
    walk->result += walk->lanes;
    walk->offset += walk->strip.is_row ? p->length : walk->lanes;
    if (!walk->strip.is_row)
        walk->lanes = walk->strip.lanes = walk->strip.last_lanes = min_size(walk->end - walk->result, LANES);
}

/* The deviations of a constant strip from its first element are exactly zero. But that element may be an outlier, to
 * whose size they are all rounded, so a mean takes them once more, from its first estimate. */
static void reduce_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct reduce_params *p = params;
    const bool refines = p->reducer == REDUCER_DEVIATION;
    (void)scratch;
    for (struct strip_walk walk = strips_of_task(&p->axis, task); walk.result < walk.end;) {
        size_t width = !walk.strip.is_row && walk.end - walk.result >= (size_t)WIDE_STRIPS * LANES ? WIDE_STRIPS : 1;
        const float *x = (const float *)operands[1] + walk.offset;
        const float *given = refines ? x : optional_at(operands[2], walk.result);
        vf y[WIDE_STRIPS], results[WIDE_STRIPS];
        for (size_t j = 0; j < width; j++)
            y[j] = results[j] = given ? load_or_repeat(given, !walk.strip.is_row, j * LANES, walk.lanes) : vf_zero();
        for (int round = 0; round < 1 + refines; round++) {
            reduce_strips_by(p->reducer, &walk.strip, x, results, width);
            for (size_t j = 0; j < width; j++) {
                vf quotient = results[j] / vf_splat(p->divisor);
                y[j] = results[j] = refines ? y[j] + quotient : quotient;
            }
        }
        for (size_t j = 0; j < width; j++, next_strip(&p->axis, &walk))
            vf_store_some((float *)operands[0] + walk.result, p->takes_root ? vf_sqrt(y[j]) : y[j], walk.lanes);
    }
}

/* A NaN beats any number. */
static void arg_reduce_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct arg_reduce_params *p = params;
    const size_t length = p->axis.length, inner = p->axis.inner,
                 end = min_size((task + 1) * p->axis.per_task, p->axis.outer * inner);
    const ptrdiff_t start = p->last_of_ties ? (ptrdiff_t)length - 1 : 0, direction = p->last_of_ties ? -1 : 1;
    const float sign = p->find_min ? -1 : 1;
    (void)scratch;
    for (size_t result = task * p->axis.per_task; result < end; result++) {
        const float *x = (const float *)operands[1] + result / inner * length * inner + result % inner;
        float best = -FLOAT_INFINITY;
        ptrdiff_t found = start, i = start;
        for (size_t left = length; left > 0; left--, i += direction) {
            float term = sign * x[i * (ptrdiff_t)inner];
            if (__builtin_isnan(term)) {
                found = i;
                break;
            }
            found = term > best ? i : found;
            best = term > best ? term : best;
        }
        ((int64_t *)operands[0])[result] = found;
    }
}

static void lrn_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct lrn_params *p = params;
    float *squares = __builtin_memset(scratch, 0, (p->axis.length + p->size + LANES) * sizeof(float));
    for (struct strip_walk walk = strips_of_task(&p->axis, task); walk.result < walk.end; next_strip(&p->axis, &walk)) {
        const struct strip strip = walk.strip;
        const float *x = (const float *)operands[1] + walk.offset;
        for (size_t i = 0; i < strip.vectors; i++) {
            vf v = strip_load(&strip, x, i, vf_zero());
            vf_store(squares + (p->size - 1) / 2 + i * LANES, v * v);
        }
        for (size_t i = 0; i < strip.vectors; i++) {
            vf energy = vf_zero();
            for (size_t k = 0; k < p->size; k++)
                energy += vf_load(squares + i * LANES + k);
            vf root = vf_sqrt(vf_madd(energy, vf_splat(p->scale), vf_splat(p->bias)));
            strip_store(&strip, (float *)operands[0] + walk.offset, i,
                        strip_load(&strip, x, i, root) / (p->three_quarters ? root * vf_sqrt(root) : root));
        }
    }
}

/* A task is an image. The work is tiny, so it is done in double. */
static void normalizer_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct normalizer_params *p = params;
    size_t image = task * p->channels;
    const float *gamma = operands[1], *beta = operands[2];
    const float *means = (const float *)operands[3] + image, *variances = (const float *)operands[4] + image;
    float *scales = (float *)operands[0] + image, *shifts = scales + (size_t)p->images * p->channels;
    float *centres = shifts + (size_t)p->images * p->channels;
    (void)scratch;
    for (size_t first = 0; first < p->channels; first += p->group_size) {
        size_t end = first + p->group_size;
        double mean = 0, variance = 0;
        for (size_t c = first; c < end; c++)
            mean += means[c];
        mean /= p->group_size;
        for (size_t c = first; c < end; c++)
            variance += (variances[c] + (means[c] - mean) * (means[c] - mean)) / p->group_size;
        for (size_t c = first; c < end; c++) {
            scales[c] = (float)(gamma[c / p->channels_per_gamma] / __builtin_sqrt(variance + p->epsilon));
            shifts[c] = beta[c / p->channels_per_gamma];
            centres[c] = (float)mean;
        }
    }
}
