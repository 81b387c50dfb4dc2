/* The gradients of clipping and pooling, and the optimisers. */

INLINE vf if_within(vf y, const struct function *clip, vf incoming) {
    return vf_if_less(vf_splat(clip->alpha), y, vf_if_less(y, vf_splat(clip->beta), incoming, vf_zero()), vf_zero());
}

INLINE void clip_gradient_vector(const struct function *clip, float *gradient, const float *y, const float *incoming,
                                 size_t lanes) {
    vf_store_some(gradient, if_within(vf_load_some(y, lanes), clip, vf_load_some(incoming, lanes)), lanes);
}

static void clip_gradient_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct unary_params *p = params;
    const struct function clip = p->function;
    float *gradient = operands[0];
    const float *y = operands[1], *incoming = operands[2];
    size_t at = task * p->per_task, end = min_size(at + p->per_task, p->count);
    (void)scratch;
    for (; at + LANES <= end; at += LANES)
        clip_gradient_vector(&clip, gradient + at, y + at, incoming + at, LANES);
    if (at < end)
        clip_gradient_vector(&clip, gradient + at, y + at, incoming + at, end - at);
}

/* The part of a window that meets the input. */
struct pool_window {
    ptrdiff_t counts[WINDOW_AXES], steps[WINDOW_AXES];
    float divisor;
};

/* The number of the window's first maximum, where NaN wins; or of no tap, if a clip has cut it off. */
INLINE vf find_winner(const struct pool_window *window, const struct function *clip, const float *x, size_t lanes) {
    vf best = vf_splat(-FLOAT_INFINITY), winner = vf_zero(), tap = vf_zero();
    vf none = vf_splat(FLOAT_INFINITY), first_nan = none;
    for (ptrdiff_t kz = 0; kz < window->counts[DEPTH]; kz++)
        for (ptrdiff_t ky = 0; ky < window->counts[HEIGHT]; ky++) {
            const float *line = x + kz * window->steps[DEPTH] + ky * window->steps[HEIGHT];
            for (ptrdiff_t kx = 0; kx < window->counts[WIDTH]; kx++) {
                vf v = vf_load_some(line + kx * window->steps[WIDTH], lanes);
                winner = vf_if_less(best, v, tap, winner);
                best = vf_max(v, best);
                first_nan = vf_min(first_nan, vf_if_nan(v, tap, none));
                tap += vf_splat(1);
            }
        }
    if (clip->kind == FUNCTION_IDENTITY)
        return vf_if_less(first_nan, none, first_nan, winner);
    return vf_if_less(first_nan, none, none, if_within(best, clip, winner + vf_splat(1)) - vf_splat(1));
}

INLINE void spread_window(const struct pool_gradient_params *p, const struct pool_window *window, const bool is_max,
                          const bool adds, float *gradient, const float *x, const float *incoming, size_t lanes) {
    vf share = vf_load_some(incoming, lanes), winner = is_max ? find_winner(window, &p->clip, x, lanes) : vf_zero();
    if (!is_max)
        share = share / vf_splat(window->divisor);
    for (ptrdiff_t kz = 0; kz < window->counts[DEPTH]; kz++)
        for (ptrdiff_t ky = 0; ky < window->counts[HEIGHT]; ky++) {
            float *to = gradient + kz * window->steps[DEPTH] + ky * window->steps[HEIGHT];
            for (ptrdiff_t kx = 0; kx < window->counts[WIDTH]; kx++) {
                float *cell = to + kx * window->steps[WIDTH];
                vf added = is_max ? vf_if_less(vf_abs(winner), vf_splat(1), share, vf_zero()) : share;
                vf_store_some(cell, adds ? vf_load_some(cell, lanes) + added : added, lanes);
                winner -= vf_splat(1);
            }
        }
}

/* The pointers are those of the task's first channel in its image. */
INLINE void spread_image(const struct pool_gradient_params *p, const bool is_max, const bool adds, float *gradient,
                         const float *x, const float *incoming, size_t width) {
    const struct slide *axes = p->axes;
    ptrdiff_t channels = (ptrdiff_t)p->channels, line = axes[WIDTH].input * channels;
    struct pool_window window = {.steps = {axes[DEPTH].dilation * axes[HEIGHT].input * line,
                                           axes[HEIGHT].dilation * line, axes[WIDTH].dilation * channels}};
    struct tap_range taps[WINDOW_AXES];
    for (ptrdiff_t z = 0; z < axes[DEPTH].output; z++) {
        taps[DEPTH] = taps_at(&axes[DEPTH], z, p->counts_padding);
        for (ptrdiff_t y = 0; y < axes[HEIGHT].output; y++) {
            taps[HEIGHT] = taps_at(&axes[HEIGHT], y, p->counts_padding);
            for (ptrdiff_t column = 0; column < axes[WIDTH].output; column++, incoming += channels) {
                taps[WIDTH] = taps_at(&axes[WIDTH], column, p->counts_padding);
                UNROLLED_FOR (int axis = 0; axis < WINDOW_AXES; axis++)
                    window.counts[axis] = taps[axis].end - taps[axis].first;
                window.divisor = (float)(taps[DEPTH].counted * taps[HEIGHT].counted * taps[WIDTH].counted);
                ptrdiff_t at = pixel_of_taps(axes, taps, taps[DEPTH].first, taps[HEIGHT].first) * channels +
                               taps[WIDTH].first * window.steps[WIDTH];
                for (size_t c = 0; c < width; c += LANES) {
                    if (!adds && width >= LANES) /* the last vector may overlap the one before it */
                        c = min_size(c, width - LANES);
                    if (c + LANES <= width)
                        spread_window(p, &window, is_max, adds, gradient + at + c, x + at + c, incoming + c, LANES);
                    else
                        spread_window(p, &window, is_max, adds, gradient + at + c, x + at + c, incoming + c, width - c);
                }
            }
        }
    }
}

static void pool_gradient_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct pool_gradient_params *p = params;
    const struct slide *axes = p->axes;
    size_t pieces = divide_up(p->channels, p->task_channels), image = task / pieces;
    size_t first = task % pieces * p->task_channels, width = min_size(p->task_channels, p->channels - first);
    size_t pixels = (size_t)(axes[DEPTH].input * axes[HEIGHT].input * axes[WIDTH].input);
    size_t windows = (size_t)(axes[DEPTH].output * axes[HEIGHT].output * axes[WIDTH].output);
    float *gradient = (float *)operands[0] + image * pixels * p->channels + first;
    const float *x = (const float *)operands[1] + image * pixels * p->channels + first;
    const float *incoming = (const float *)operands[2] + image * windows * p->channels + first;
    (void)scratch;
    if (!p->is_max || p->windows_overlap || p->leaves_gaps)
        for (size_t i = 0, run = pieces == 1 ? pixels : 1; i < pixels; i += run)
            __builtin_memset(gradient + i * p->channels, 0, run * width * sizeof(float));
    if (!p->is_max)
        spread_image(p, false, true, gradient, x, incoming, width);
    else if (p->windows_overlap)
        spread_image(p, true, true, gradient, x, incoming, width);
    else
        spread_image(p, true, false, gradient, x, incoming, width);
}

/* Some weights of a state, whose rows lie `row` apart. */
struct descent_site {
    float *next;
    const float *state, *gradient;
    size_t row;
};

/* A moment whose gradient stays zero dies away into the subnormal numbers, which are slow and then never leave. */
INLINE vf unless_subnormal(vf v) {
    return vf_if_less(vf_abs(v), vf_splat(FLT_MIN), vf_zero(), v);
}

static inline void sgd_vector(const struct descent_settings *s, struct descent_site site, size_t at, size_t lanes) {
    vf w = vf_load_some(site.state + at, lanes), v = vf_load_some(site.state + site.row + at, lanes);
    vf decay = vf_madd(vf_splat(s->l2), w, vf_if_less(w, vf_zero(), vf_splat(-s->l1), vf_splat(s->l1)));
    v = vf_madd(vf_splat(-s->rate), vf_load_some(site.gradient + at, lanes) + decay, vf_splat(s->momentum) * v);
    vf_store_some(site.next + at, w + v, lanes);
    vf_store_some(site.next + site.row + at, unless_subnormal(v), lanes);
}

static inline void adamw_vector(const struct descent_settings *s, struct descent_site site, size_t at, size_t lanes) {
    vf w = vf_load_some(site.state + at, lanes), g = vf_load_some(site.gradient + at, lanes);
    vf mean = vf_load_some(site.state + site.row + at, lanes);
    vf square = vf_load_some(site.state + 2 * site.row + at, lanes);
    mean = vf_madd(vf_splat(s->momentum), mean, vf_splat(1 - s->momentum) * g);
    square = vf_madd(vf_splat(s->beta2), square, vf_splat(1 - s->beta2) * g * g);
    vf spread = vf_sqrt(square * vf_splat(s->second_correction)) + vf_splat(s->epsilon);
    vf step = mean / spread * vf_splat(s->rate * s->first_correction);
    vf_store_some(site.next + at, vf_madd(w, vf_splat(1 - s->rate * s->l2), -step), lanes);
    vf_store_some(site.next + site.row + at, unless_subnormal(mean), lanes);
    vf_store_some(site.next + 2 * site.row + at, unless_subnormal(square), lanes);
}

typedef void descent_fn(const struct descent_settings *settings, struct descent_site site, size_t at, size_t lanes);

INLINE void descend_by(descent_fn *update, const struct descent_params *p, void *const *operands, size_t task) {
    struct descent_settings settings;
    __builtin_memcpy(&settings, operands[3], sizeof settings);
    struct descent_site site = {operands[0], operands[1], operands[2], p->count};
    size_t at = task * p->per_task, end = min_size(at + p->per_task, p->count);
    for (; at + LANES <= end; at += LANES)
        update(&settings, site, at, LANES);
    if (at < end)
        update(&settings, site, at, end - at);
}

static void sgd_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    (void)scratch;
    descend_by(sgd_vector, params, operands, task);
}

static void adamw_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    (void)scratch;
    descend_by(adamw_vector, params, operands, task);
}
