INLINE vi load_or_repeat(const uint8_t *row, bool moves, size_t at, size_t length, int32_t flip) {
    uint8_t spare[LANES];
    return moves ? vi_load_bytes(readable(row + at, row + length, spare), flip) : vi_splat(signed_byte(*row, flip));
}

/* Goes on four vectors at a time until a result is in doubt, and returns where that is. */
INLINE size_t estimate_flipped_sums(const struct integer_binary_params *p, uint8_t *y, const uint8_t *a,
                                    const uint8_t *b, size_t at, size_t end, const int32_t flip) {
    const struct sum_estimate estimate = p->estimate;
    const struct byte_range range = byte_range_of(&p->result);
    for (; at + VECTOR_BYTES <= end; at += VECTOR_BYTES) {
        vi sums[4], least_fraction = vi_splat(INT32_MAX);
        UNROLLED_FOR (size_t j = 0; j < 4; j++) {
            vi sum = vi_load_bytes(a + at + j * LANES, flip) * estimate.factors[0] +
                     vi_load_bytes(b + at + j * LANES, flip) * estimate.factors[1] + estimate.offset;
            least_fraction = vi_min(least_fraction, sum & ((1 << estimate.fraction_bits) - 1));
            sums[j] = sum >> estimate.fraction_bits;
        }
        if (vi_signs(least_fraction - estimate.doubt))
            break;
        vi_store(y + at, narrow_results(sums, range));
    }
    return at;
}

INLINE size_t estimate_sums(const struct integer_binary_params *p, uint8_t *y, const uint8_t *a, const uint8_t *b,
                            size_t at, size_t end) {
    return p->flip ? estimate_flipped_sums(p, y, a, b, at, end, SIGN_FLIP)
                   : estimate_flipped_sums(p, y, a, b, at, end, 0);
}

static void binary_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct integer_binary_params p = *(const struct integer_binary_params *)params;
    const struct loop_nest *nest = &p.rows.nest;
    size_t last = nest->depth - 1, start = task % p.rows.row_pieces * p.rows.piece_length;
    size_t first = task / p.rows.row_pieces * p.rows.per_task,
           length = min_size(start + p.rows.piece_length, nest->extents[last]);
    bool a_moves = nest->strides[1][last] != 0, b_moves = nest->strides[2][last] != 0;
    bool estimates = a_moves && b_moves && p.estimate.fraction_bits;
    bool adds_floats = !p.multiplies && p.result.scaling == SCALE_FLOAT;
    float a_factor = (float)p.inputs[0].real, b_factor = (float)(p.subtracts ? -p.inputs[1].real : p.inputs[1].real);
    struct result_range range = range_of(&p.result);
    struct scalers of_a, of_b, of_result;
    spread_scaler(&of_a, &p.inputs[0]);
    spread_scaler(&of_b, &p.inputs[1]);
    spread_scaler(&of_result, &p.scaler);
    (void)scratch;
    for (size_t row = first; row < min_size(first + p.rows.per_task, p.rows.count); row++) {
        ptrdiff_t offsets[3];
        nest_locate(nest, last, row, offsets);
        uint8_t *y = (uint8_t *)operands[0] + offsets[0];
        const uint8_t *a_row = (const uint8_t *)operands[1] + offsets[1],
                      *b_row = (const uint8_t *)operands[2] + offsets[2];
        for (size_t at = start; at < length; at += LANES) {
            if (estimates && (at - start) % VECTOR_BYTES == 0)
                at = estimate_sums(&p, y, a_row, b_row, at, length);
            if (at == length)
                break;
            vi a = load_or_repeat(a_row, a_moves, at, length, p.flip) - p.zero_points[0];
            vi b = load_or_repeat(b_row, b_moves, at, length, p.flip) - p.zero_points[1];
            if (adds_floats) {
                vi sum = round_small(vi_to_float(a) * a_factor + vi_to_float(b) * b_factor, false);
                store_result(y + at, sum, range, min_size(LANES, length - at));
                continue;
            }
            if (!p.multiplies) {
                a = scale(SCALE_FIXED_AWAY, a, &of_a);
                b = scale(SCALE_FIXED_AWAY, b, &of_b);
            }
            vi combined = p.multiplies ? a * b : p.subtracts ? a - b : a + b;
            store_result(y + at, scale(p.result.scaling, combined, &of_result), range, min_size(LANES, length - at));
        }
    }
}

static void look_up_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct integer_map_params *p = params;
    uint8_t *y = operands[0];
    const uint8_t *x = operands[1], *table = operands[2];
    (void)scratch;
    for (size_t i = task * p->per_task, end = min_size(i + p->per_task, p->count); i < end; i++)
        y[i] = table[x[i]];
}

INLINE vi load_float_bits(const float *x, size_t lanes) {
    float tail[LANES] = {0};
    return vi_load(lanes == LANES ? x : __builtin_memcpy(tail, x, lanes * sizeof *x));
}

INLINE void store_16_bits(uint16_t *y, vi codes, size_t lanes) {
    int32_t wide[LANES];
    vi_store(wide, codes);
    for (size_t i = 0; i < lanes; i++)
        y[i] = (uint16_t)wide[i];
}

/* As signed numbers, like vi_load_bytes. */
INLINE vi load_16_bits(const uint16_t *x, size_t lanes, int32_t flip) {
    int32_t wide[LANES] = {0};
    for (size_t i = 0; i < lanes; i++)
        wide[i] = (int16_t)(x[i] ^ flip);
    return vi_load(wide);
}

static void quantize_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    enum { BITS_OF_INFINITY = 0x7f800000 };
    const struct integer_map_params p = *(const struct integer_map_params *)params;
    int32_t half_range = p.has_16_bits ? -INT16_MIN : -INT8_MIN;
    (void)scratch;
    for (size_t i = task * p.per_task, end = min_size(i + p.per_task, p.count); i < end; i += LANES) {
        size_t lanes = min_size(LANES, end - i);
        vf steps = vf_of_bits(load_float_bits((const float *)operands[1] + i, lanes)) / p.scale;
        vi y = round_small(steps, p.ties_away) + p.zero_point;
        y = vi_min(vi_max(y, vi_splat(p.flip - half_range)), vi_splat(p.flip + half_range - 1));
        vi is_nan = vi_less(vi_splat(BITS_OF_INFINITY), vi_bits(steps) & INT32_MAX);
        if (p.has_16_bits)
            store_16_bits((uint16_t *)operands[0] + i, y & ~is_nan, lanes);
        else
            vi_store_some_bytes((uint8_t *)operands[0] + i, y & ~is_nan, lanes);
    }
}

INLINE void widen_extent(struct extent *extent, int32_t above, int32_t below) {
    *extent =
        (struct extent){above > extent->above ? above : extent->above, below > extent->below ? below : extent->below};
}

static void measure_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct integer_map_params *p = params;
    vi above = vi_splat(0), below = vi_splat(0);
    (void)scratch;
    for (size_t i = task * p->per_task, end = min_size(i + p->per_task, p->count); i < end; i += LANES) {
        vi bits = load_float_bits((const float *)operands[1] + i, min_size(LANES, end - i));
        above = vi_max(above, bits);
        below = vi_max(below, bits ^ INT32_MIN);
    }
    int32_t lanes[2][LANES];
    vi_store(lanes[0], above);
    vi_store(lanes[1], below);
    struct extent extent = {0};
    for (size_t i = 0; i < LANES; i++)
        widen_extent(&extent, lanes[0][i], lanes[1][i]);
    ((struct extent *)operands[0])[task] = extent;
}

static void dynamic_quantize_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    enum { EXTENTS = 2, SCALE, ZERO_POINT };
    struct integer_map_params p = *(const struct integer_map_params *)params;
    const struct extent *parts = operands[EXTENTS];
    struct extent whole = {0};
    for (size_t i = 0; i < divide_up(p.count, p.per_task); i++)
        widen_extent(&whole, parts[i].above, parts[i].below);
    float above, below;
    __builtin_memcpy(&above, &whole.above, sizeof above);
    __builtin_memcpy(&below, &whole.below, sizeof below);
    p.scale = above + below == 0 ? 1 : (above + below) / UINT8_MAX;
    uint8_t zero_point;
    quantize_kernel(&(struct integer_map_params){.count = 1, .per_task = 1, .scale = p.scale, .flip = p.flip},
                    (void *[]){&zero_point, &below}, 0, scratch);
    p.zero_point = zero_point;
    quantize_kernel(&p, operands, task, scratch);
    if (task == 0) {
        *(float *)operands[SCALE] = p.scale;
        *(uint8_t *)operands[ZERO_POINT] = zero_point;
    }
}

static void dequantize_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct integer_map_params p = *(const struct integer_map_params *)params;
    (void)scratch;
    for (size_t i = task * p.per_task, end = min_size(i + p.per_task, p.count); i < end; i += LANES) {
        vi codes = p.has_16_bits ? load_16_bits((const uint16_t *)operands[1] + i, min_size(LANES, end - i), p.flip)
                                 : load_or_repeat(operands[1], true, i, end, p.flip);
        vf y = vi_to_float(codes + (p.flip - p.zero_point)) * p.scale;
        if (end - i >= LANES)
            vi_store((float *)operands[0] + i, vi_bits(y));
        else
            __builtin_memcpy((float *)operands[0] + i, &y, (end - i) * sizeof(float));
    }
}
