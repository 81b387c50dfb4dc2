static void unary_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct unary_params *p = params;
    size_t first = task * p->per_task;
    (void)scratch;
    map_function(&p->function, (const float *)operands[1] + first, (float *)operands[0] + first,
                 min_size(p->per_task, p->count - first));
}

INLINE vf combine(const enum combiner combiner, vf a, vf b) {
    switch (combiner) {
    case COMBINE_ADD:
        return a + b;
    case COMBINE_SUB:
        return a - b;
    case COMBINE_MUL:
        return a * b;
    case COMBINE_DIV:
        return a / b;
    case COMBINE_MAX:
        return vf_strict_max(a, b);
    case COMBINE_MIN:
        return vf_strict_min(a, b);
    case COMBINE_SQUARED_DIFFERENCE:
        return (a - b) * (a - b);
    default:
        return vf_if_less(a, vf_zero(), a * b, a);
    }
}

/* Rows of a binary operation. An operand that does not move repeats its one element along a row. */
struct binary_rows {
    float *y;
    const float *a, *b, *shifts, *centres;
    size_t count, length;
    ptrdiff_t y_stride, a_stride, b_stride;
    bool a_moves, b_moves;
    struct clamp clamp;
};

INLINE vf load_or_repeat(const float *row, const bool moves, size_t at, size_t count) {
    return moves ? vf_load_some(row + at, count) : vf_splat(*row);
}

INLINE void combine_vector(const enum combiner combiner, const struct binary_rows *rows, const bool a_moves,
                           const bool b_moves, size_t at, size_t count) {
    vf a = load_or_repeat(rows->a, a_moves, at, count), b = load_or_repeat(rows->b, b_moves, at, count);
    vf y = combiner == COMBINE_NORMALIZE ? vf_madd(a - load_or_repeat(rows->centres, b_moves, at, count), b,
                                                   load_or_repeat(rows->shifts, b_moves, at, count))
                                         : combine(combiner, a, b);
    y = vf_clamp(y, vf_splat(rows->clamp.low), vf_splat(rows->clamp.high));
    vf_store_some(rows->y + at, y, count);
}

INLINE void combine_rows(const enum combiner combiner, struct binary_rows rows, const bool a_moves,
                         const bool b_moves) {
    for (size_t row = 1;; row++) {
        size_t at = 0;
        for (; at + LANES <= rows.length; at += LANES)
            combine_vector(combiner, &rows, a_moves, b_moves, at, LANES);
        if (at < rows.length)
            combine_vector(combiner, &rows, a_moves, b_moves, at, rows.length - at);
        if (row == rows.count)
            return;
        rows.y += rows.y_stride;
        rows.a += rows.a_stride;
        rows.b += rows.b_stride;
        rows.shifts += rows.b_stride;
        rows.centres += rows.b_stride;
    }
}

OUTLINE void combine_rows_by(enum combiner wanted, const struct binary_rows *rows) {
    UNROLLED_FOR (int combiner = 0; combiner < COMBINER_COUNT; combiner++) {
        if (!IS_USED(USED_COMBINERS, combiner) || combiner != (int)wanted)
            continue;
        if (!rows->b_moves)
            combine_rows((enum combiner)combiner, *rows, true, false);
        else if (!rows->a_moves)
            combine_rows((enum combiner)combiner, *rows, false, true);
        else
            combine_rows((enum combiner)combiner, *rows, true, true);
    }
}

static void binary_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct binary_params *p = params;
    const struct loop_nest *nest = &p->rows.nest;
    size_t last = nest->depth - 1, start = task % p->rows.row_pieces * p->rows.piece_length;
    size_t row = task / p->rows.row_pieces * p->rows.per_task, end = min_size(row + p->rows.per_task, p->rows.count);
    struct binary_rows rows = {
        .length = min_size(p->rows.piece_length, nest->extents[last] - start),
        .y_stride = nest->strides[0][last - 1],
        .a_stride = nest->strides[1][last - 1],
        .b_stride = nest->strides[2][last - 1],
        .a_moves = nest->strides[1][last] != 0,
        .b_moves = nest->strides[2][last] != 0,
        .clamp = activation_clamp(&p->activation),
    };
    (void)scratch;
    for (; row < end; row += rows.count) {
        ptrdiff_t offsets[3];
        nest_locate(nest, last, row, offsets);
        ptrdiff_t b_offset = offsets[2] + (rows.b_moves ? (ptrdiff_t)start : 0);
        rows.count = min_size(end - row, nest->extents[last - 1] - row % nest->extents[last - 1]);
        rows.y = (float *)operands[0] + offsets[0] + start;
        rows.a = (const float *)operands[1] + offsets[1] + (rows.a_moves ? start : 0);
        rows.b = (const float *)operands[2] + b_offset;
        rows.shifts = operands[3] ? (const float *)operands[3] + b_offset : rows.b;
        rows.centres = operands[4] ? (const float *)operands[4] + b_offset : rows.b;
        combine_rows_by(p->combiner, &rows);
        size_t pieces = rows.y_stride == (ptrdiff_t)rows.length ? 1 : rows.count,
               length = rows.count / pieces * rows.length;
        for (size_t i = 0; i < pieces && p->activation.kind > FUNCTION_CLIP; i++)
            finish_activation(&p->activation, rows.y + (ptrdiff_t)i * rows.y_stride, length);
    }
}
