/* Softmax and layer normalisation. */

/* Sums side by side along a row, since each addition to one must wait for the last. */
enum { ROW_CHAINS = 4 };

/* In every lane. A NaN may be lost, but spoils the sum of the powers anyway. */
INLINE vf largest_lane(vf v) {
    UNROLLED_FOR (int halving = 1; halving <= LANE_HALVINGS; halving++)
        v = vf_max(v, vf_swap_lanes(v, LANES >> halving));
    return v;
}

INLINE vf largest_of_row(const float *x, size_t count) {
    vf largest = vf_splat(-FLOAT_INFINITY);
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        largest = vf_max(largest, vf_load(x + i));
    return largest_lane(i < count ? vf_max(largest, vf_load_first(x + i, count - i, largest)) : largest);
}

/* y = exp(x - largest). Returns their sum, in every lane. */
INLINE vf exponentiate_row(float *y, const float *x, size_t count, vf largest) {
    vf total = vf_zero();
    size_t i = 0;
    while (i + LANES <= count) {
        vf part = vf_zero();
        for (size_t end = min_size(i + (size_t)SUM_BLOCK * LANES, count); i + LANES <= end; i += LANES) {
            vf power = exp_of_negative(vf_load(x + i) - largest);
            vf_store(y + i, power);
            part += power;
        }
        total += part;
    }
    if (i < count) {
        vf power = exp_of_negative(vf_load_first(x + i, count - i, vf_splat(-FLOAT_INFINITY)) - largest);
        vf_store_first(y + i, power, count - i);
        total += power;
    }
    return merge_lanes(REDUCER_SUM, total);
}

INLINE void scale_row(float *y, size_t count, vf factor) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        vf_store(y + i, vf_load(y + i) * factor);
    if (i < count)
        vf_store_first(y + i, vf_load_some(y + i, count - i) * factor, count - i);
}

static void softmax_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct axis_params *p = params;
    (void)scratch;
    for (struct strip_walk walk = strips_of_task(p, task); walk.result < walk.end; next_strip(p, &walk)) {
        const struct strip strip = walk.strip;
        const float *x = (const float *)operands[1] + walk.offset;
        float *y = (float *)operands[0] + walk.offset;
        if (strip.is_row) {
            scale_row(y, p->length, vf_splat(1) / exponentiate_row(y, x, p->length, largest_of_row(x, p->length)));
            continue;
        }
        vf largest = reduce_strip_by(REDUCER_MAX, &strip, x, vf_zero());
        for (size_t i = 0; i < strip.vectors; i++)
            strip_store(&strip, y, i, exp_of_negative(strip_load(&strip, x, i, largest) - largest));
        vf scale = vf_splat(1) / reduce_strip_by(REDUCER_SUM, &strip, y, vf_zero());
        for (size_t i = 0; i < strip.vectors; i++)
            strip_store(&strip, y, i, strip_load(&strip, y, i, scale) * scale);
    }
}

/* log(1 + excess), where 0 <= excess < limit. The sum is halved to below sqrt 2, for the series of atanh. */
INLINE vf log_past_one(vf excess, size_t limit) {
    static const float SERIES[] = {2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2};
    vf halvings = vf_zero(), most = vf_splat(0.41421356F);
    for (; limit > 0; limit /= 2) {
        halvings = vf_if_less(most, excess, halvings + vf_splat(1), halvings);
        excess = vf_if_less(most, excess, (excess - vf_splat(1)) * vf_splat(0.5F), excess);
    }
    vf ratio = excess / (excess + vf_splat(2));
    return vf_madd(halvings, vf_splat(0.693147181F), ratio * vf_polynomial(ratio * ratio, SERIES, 5));
}

/* The largest terms, which are 1, are counted apart, so that the small ones are not lost beside them. */
static void log_softmax_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct axis_params *p = params;
    (void)scratch;
    for (struct strip_walk walk = strips_of_task(p, task); walk.result < walk.end; next_strip(p, &walk)) {
        const struct strip strip = walk.strip;
        const float *x = (const float *)operands[1] + walk.offset;
        float *y = (float *)operands[0] + walk.offset;
        vf largest = reduce_strip_by(REDUCER_MAX, &strip, x, vf_zero()), ones = vf_zero();
        for (size_t i = 0; i < strip.vectors; i++) {
            vf v = strip_load(&strip, x, i, vf_splat(-FLOAT_INFINITY));
            ones = vf_if_less(v, largest, ones, ones + vf_splat(1));
            strip_store(&strip, y, i, vf_if_less(v, largest, exp_of_negative(v - largest), vf_zero()));
        }
        vf ties = (strip.is_row ? merge_lanes(REDUCER_SUM, ones) : ones) - vf_splat(1);
        vf logarithm = log_past_one(ties + reduce_strip_by(REDUCER_SUM, &strip, y, vf_zero()), p->length);
        for (size_t i = 0; i < strip.vectors; i++)
            strip_store(&strip, y, i, strip_load(&strip, x, i, largest) - largest - logarithm);
    }
}

/* The means of a row's deviations from a centre and of their squares, in every lane. */
struct moments {
    vf first, second;
};

INLINE struct moments moments_of_row(const float *x, size_t count, vf centre) {
    const size_t stretch = (size_t)ROW_CHAINS * LANES;
    vf sum = vf_zero(), squares = vf_zero(), length = vf_splat((float)count);
    size_t i = 0;
    while (i + stretch <= count) {
        struct moments parts[ROW_CHAINS];
        UNROLLED_FOR (int j = 0; j < ROW_CHAINS; j++)
            parts[j] = (struct moments){vf_zero(), vf_zero()};
        for (size_t end = min_size(i + SUM_BLOCK * stretch, count); i + stretch <= end; i += stretch)
            UNROLLED_FOR (size_t j = 0; j < ROW_CHAINS; j++) {
                vf deviation = vf_load(x + i + j * LANES) - centre;
                parts[j] = (struct moments){parts[j].first + deviation, vf_madd(deviation, deviation, parts[j].second)};
            }
        sum += (parts[0].first + parts[1].first) + (parts[2].first + parts[3].first);
        squares += (parts[0].second + parts[1].second) + (parts[2].second + parts[3].second);
    }
    for (; i < count; i += LANES) {
        vf deviation = (i + LANES <= count ? vf_load(x + i) : vf_load_first(x + i, count - i, centre)) - centre;
        sum += deviation;
        squares = vf_madd(deviation, deviation, squares);
    }
    return (struct moments){merge_lanes(REDUCER_SUM, sum) / length, merge_lanes(REDUCER_SUM, squares) / length};
}

INLINE void normalize_lanes(float *y, const float *x, const float *gamma, const float *beta, size_t at, size_t lanes,
                            vf mean, vf scale) {
    vf normal = (vf_load_some(x + at, lanes) - mean) * scale;
    vf_store_some(y + at,
                  vf_madd(normal, gamma ? vf_load_some(gamma + at, lanes) : vf_splat(1),
                          beta ? vf_load_some(beta + at, lanes) : vf_zero()),
                  lanes);
}

/* Each stage goes over all rows before the next, so that one short row's waiting overlaps another's work. */
enum { MOST_NORMALIZED_ROWS = 8, NORMALIZED_BLOCK_FLOATS = 2048 };

/* The mean is found in two rounds. The second also gives the variance about the first's estimate, which lies
 * so near the mean that little cancels in correcting it. */
static void normalize_rows(const struct layer_norm_params *p, float *y, const float *x, const float *gamma,
                           const float *beta, size_t rows) {
    const size_t length = p->axis.length;
    vf means[MOST_NORMALIZED_ROWS], scales[MOST_NORMALIZED_ROWS];
    for (size_t row = 0; row < rows; row++) {
        vf first = vf_splat(x[row * length]);
        means[row] = p->is_centred ? first + moments_of_row(x + row * length, length, first).first : vf_zero();
    }
    for (size_t row = 0; row < rows; row++) {
        struct moments moments = moments_of_row(x + row * length, length, means[row]);
        vf shift = p->is_centred ? moments.first : vf_zero();
        means[row] += shift;
        scales[row] = vf_max(vf_zero(), moments.second - shift * shift) + vf_splat(p->epsilon);
    }
    for (size_t row = 0; row < rows; row++)
        scales[row] = vf_splat(1) / vf_sqrt(scales[row]);
    for (size_t row = 0; row < rows; row++, x += length, y += length) {
        vf mean = means[row], scale = scales[row];
        size_t i = 0;
        for (; i + LANES <= length; i += LANES)
            normalize_lanes(y, x, gamma, beta, i, LANES, mean, scale);
        if (i < length)
            normalize_lanes(y, x, gamma, beta, i, length - i, mean, scale);
    }
}

static void layer_norm_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct layer_norm_params *p = params;
    const size_t length = p->axis.length, end = min_size((task + 1) * p->axis.per_task, p->axis.outer);
    const size_t block = min_size(divide_up(NORMALIZED_BLOCK_FLOATS, length), MOST_NORMALIZED_ROWS);
    (void)scratch;
    for (size_t row = task * p->axis.per_task; row < end; row += block)
        normalize_rows(p, (float *)operands[0] + row * length, (const float *)operands[1] + row * length, operands[2],
                       operands[3], min_size(block, end - row));
}
