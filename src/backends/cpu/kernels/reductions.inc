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

/* Leaves the result in every lane. */
INLINE vf merge_lanes(const enum reducer reducer, vf v) {
    UNROLLED_FOR (int distance = LANES / 2; distance > 0; distance /= 2)
        v = reducer_merge(reducer, v, vf_swap_lanes(v, distance));
    return v;
}

INLINE vf reduce_strip(const enum reducer reducer, const struct strip *strip, const float *x, vf centre) {
    vf filler = reducer == REDUCER_DEVIATION || reducer == REDUCER_SQUARED_DEVIATION ? centre : reducer_start(reducer);
    vf total = reducer_start(reducer), lost = vf_zero();
    for (size_t first = 0; first < strip->vectors; first += SUM_BLOCK) {
        vf part = reducer_start(reducer);
        for (size_t i = first; i < min_size(first + SUM_BLOCK, strip->vectors); i++) {
            vf term = strip_load(strip, x, i, filler);
            part = reducer == REDUCER_SQUARED_DEVIATION
                       ? vf_madd(term - centre, term - centre, part)
                       : reducer_merge(reducer, reducer == REDUCER_DEVIATION ? term - centre : term, part);
        }
        vf merged = reducer_merge(reducer, part, total);
        lost = lost + (part - (merged - total)); /* Kahan's compensation between the blocks of a sum */
        total = merged;
    }
    if (reducer != REDUCER_MAX && reducer != REDUCER_MIN)
        total = vf_if_nan(total + lost, total, total + lost);
    return strip->is_row ? merge_lanes(reducer, total) : total;
}

OUTLINE vf reduce_strip_by(enum reducer wanted, const struct strip *strip, const float *x, vf centre) {
    vf result = centre;
    UNROLLED_FOR (int reducer = 0; reducer < REDUCER_COUNT; reducer++) {
        if (reducer == (int)wanted)
            result = reduce_strip((enum reducer)reducer, strip, x, centre);
    }
    return result;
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

/* Taken from the first element, the deviations of a constant strip are exactly zero. But that element may be an
 * outlier, to whose size they are all rounded, so a second round takes them from the first estimate. */
INLINE vf mean_of_strip(const struct strip *strip, const float *x, vf first, vf length) {
    vf estimate = first + reduce_strip_by(REDUCER_DEVIATION, strip, x, first) / length;
    return estimate + reduce_strip_by(REDUCER_DEVIATION, strip, x, estimate) / length;
}

static void reduce_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct reduce_params *p = params;
    const float *centres = operands[2];
    (void)scratch;
    for (struct strip_walk walk = strips_of_task(&p->axis, task); walk.result < walk.end; next_strip(&p->axis, &walk)) {
        const float *x = (const float *)operands[1] + walk.offset;
        const float *given = p->reducer == REDUCER_DEVIATION ? x : optional_at(centres, walk.result);
        vf centre = given ? load_or_repeat(given, !walk.strip.is_row, 0, walk.lanes) : vf_zero();
        vf divisor = vf_splat(p->divisor);
        vf y = p->reducer == REDUCER_DEVIATION ? mean_of_strip(&walk.strip, x, centre, divisor)
                                               : reduce_strip_by(p->reducer, &walk.strip, x, centre) / divisor;
        vf_store_some((float *)operands[0] + walk.result, p->takes_root ? vf_sqrt(y) : y, walk.lanes);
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
