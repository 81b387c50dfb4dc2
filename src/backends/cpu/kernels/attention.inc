/* Attention, a block of queries at a time, whose scores stay in the cache from one product to the next. */

/* So many rows of a panel of values stay in the first-level cache. It decides the order of additions. */
enum { KEYS_PER_SUM = 256 };

struct attention_task {
    const struct attention_params *p;
    float *y;
    const float *queries, *keys, *values, *bias;
    const uint8_t *condition;
    float *scores, *flags;
};

/* The operands at the first query of a head's task. */
static struct attention_task find_attention_task(const struct attention_params *p, void *const *operands, size_t head,
                                                 size_t query) {
    size_t at[ATTEND_OPERANDS];
    for (int i = 0; i < ATTEND_OPERANDS; i++)
        at[i] = query * p->strides[i].query;
    for (size_t loop = HEAD_LOOPS; loop-- > 0; head /= p->heads[loop])
        for (int i = 0; i < ATTEND_OPERANDS; i++)
            at[i] += head % p->heads[loop] * p->strides[i].heads[loop];
    const uint8_t *condition = operands[ATTEND_CONDITION];
    return (struct attention_task){
        .p = p,
        .y = (float *)operands[ATTEND_Y] + at[ATTEND_Y],
        .queries = (const float *)operands[ATTEND_QUERY] + at[ATTEND_QUERY],
        .keys = (const float *)operands[ATTEND_KEY] + at[ATTEND_KEY],
        .values = (const float *)operands[ATTEND_VALUE] + at[ATTEND_VALUE],
        .bias = optional_at(operands[ATTEND_BIAS], at[ATTEND_BIAS]),
        .condition = condition ? condition + at[ATTEND_CONDITION] : NULL,
    };
}

/* ---- The two products, for many queries ---- */

/* Returns the end of the panels. */
static float *pack_head(float *to, const float *from, size_t depth, size_t depth_stride, size_t columns,
                        size_t column_stride) {
    for (size_t first = 0; first < columns; first += PANEL_WIDTH, to += depth * PANEL_WIDTH) {
        size_t width = min_size(PANEL_WIDTH, columns - first);
        if (width < PANEL_WIDTH)
            __builtin_memset(to, 0, depth * PANEL_WIDTH * sizeof(float));
        pack_rows(to, PANEL_WIDTH, from + first * column_stride, depth_stride, column_stride, depth, width);
    }
    return to;
}

/* y [count][columns] = x [count][depth] * panels */
static void multiply_head(float *y, size_t y_stride, const float *x, size_t x_stride, const float *panels, size_t count,
                          size_t depth, size_t columns) {
    const float *rows[MOST_BLOCK_QUERIES];
    struct tiling tiling = tiling_of(count);
    struct tile tile = {.segments = 1, .y_stride = y_stride, .ahead = (uintptr_t)rows};
    for (size_t first = 0; first < depth; first += KEYS_PER_SUM) {
        for (size_t i = 0; i < count; i++)
            rows[i] = x + i * x_stride + first;
        tile.depth = min_size(KEYS_PER_SUM, depth - first);
        tile.accumulates = first > 0;
        for (size_t column = 0; column < columns; column += PANEL_WIDTH) {
            tile.weights = panels + column * depth + first * PANEL_WIDTH;
            tile.width = min_size(PANEL_WIDTH, columns - column);
            for (size_t t = 0, row = 0; t < tiling.tiles; t++, row += tile.height) {
                tile.rows = rows + row;
                tile.height = tile_height(&tiling, t);
                tile.y = y + row * y_stride + column;
                multiply_tile(&tile);
            }
        }
    }
}

/* ---- The same for one query, on keys and values where they lie ---- */

static void score_in_place(const struct attention_params *p, float *scores, const float *query, const float *key) {
    size_t whole = p->depth / LANES * LANES, rest = p->depth - whole;
    for (size_t i = 0; i < p->keys; i++, key += p->strides[ATTEND_KEY].key) {
        vf sum = rest ? vf_load_some(query + whole, rest) * vf_load_some(key + whole, rest) : vf_zero();
        for (size_t k = 0; k < whole; k += LANES)
            sum = vf_madd(vf_load(query + k), vf_load(key + k), sum);
        vf_store_first(scores + i, merge_lanes(REDUCER_SUM, sum), 1);
    }
}

static void mix_in_place(const struct attention_params *p, float *y, const float *weights, const float *value) {
    size_t stride = p->strides[ATTEND_VALUE].key, column = 0;
    for (; column + (size_t)ROW_CHAINS * LANES <= p->width; column += (size_t)ROW_CHAINS * LANES) {
        vf sums[ROW_CHAINS];
        UNROLLED_FOR (int j = 0; j < ROW_CHAINS; j++)
            sums[j] = vf_zero();
        for (size_t i = 0; i < p->keys; i++)
            UNROLLED_FOR (size_t j = 0; j < ROW_CHAINS; j++)
                sums[j] = vf_madd(vf_splat(weights[i]), vf_load(value + i * stride + column + j * LANES), sums[j]);
        UNROLLED_FOR (size_t j = 0; j < ROW_CHAINS; j++)
            vf_store(y + column + j * LANES, sums[j]);
    }
    for (; column < p->width; column += LANES) {
        size_t lanes = min_size(LANES, p->width - column);
        vf sum = vf_zero();
        for (size_t i = 0; i < p->keys; i++)
            sum = vf_madd(vf_splat(weights[i]), vf_load_some(value + i * stride + column, lanes), sum);
        vf_store_some(y + column, sum, lanes);
    }
}

/* ---- From scores to weights ---- */

/* Scales a row of scores, and fills those that its condition hides. */
static void fill_scores(const struct attention_task *task, float *scores, const uint8_t *condition, bool is_new) {
    const struct attention_params *p = task->p;
    for (size_t i = 0; is_new && i < p->keys; i++)
        task->flags[i] = (float)((condition[i] != 0) == p->fills_where);
    for (size_t i = 0; i < p->keys; i += LANES) {
        size_t lanes = min_size(LANES, p->keys - i);
        vf scaled = vf_load_some(scores + i, lanes) * vf_splat(p->scale);
        vf_store(scores + i, vf_if_less(vf_zero(), vf_load_some(task->flags + i, lanes), vf_splat(p->filler), scaled));
    }
}

/* Scales a row of scores and adds its bias, pads it to whole vectors with what has no weight, and gives its largest. */
INLINE vf bias_scores(float *scores, size_t count, vf scale, const float *bias, const bool has_bias) {
    vf lowest = vf_splat(-FLOAT_INFINITY), largest = lowest;
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        vf score = vf_madd(vf_load(scores + i), scale, has_bias ? vf_load(bias + i) : vf_zero());
        vf_store(scores + i, score);
        largest = vf_max(largest, score);
    }
    if (i < count) {
        static const float ZEROS[LANES] = {0};
        vf addend = vf_load_first(has_bias ? bias + i : ZEROS, count - i, lowest);
        vf score = vf_madd(vf_load_some(scores + i, count - i), scale, addend);
        vf_store(scores + i, score);
        largest = vf_max(largest, score);
    }
    return largest_lane(largest);
}

/* Each stage goes over all rows before the next, so that one row's waiting overlaps another's work. */
static void weigh_scores(const struct attention_task *task, size_t first, size_t count) {
    const struct attention_params *p = task->p;
    const size_t padded = round_up(p->keys, LANES), condition_stride = p->strides[ATTEND_CONDITION].query;
    vf summaries[MOST_BLOCK_QUERIES], scale = vf_splat(task->condition ? 1 : p->scale);
    for (size_t i = 0; task->condition && i < count; i++)
        fill_scores(task, task->scores + i * p->score_stride, task->condition + (first + i) * condition_stride,
                    first + i == 0 || condition_stride != 0);
    for (size_t i = 0; i < count; i++) {
        float *scores = task->scores + i * p->score_stride;
        const float *bias = optional_at(task->bias, (first + i) * p->strides[ATTEND_BIAS].query);
        summaries[i] =
            bias ? bias_scores(scores, p->keys, scale, bias, true) : bias_scores(scores, p->keys, scale, NULL, false);
    }
    for (size_t i = 0; i < count; i++) {
        float *scores = task->scores + i * p->score_stride;
        summaries[i] = vf_splat(1) / exponentiate_row(scores, scores, padded, summaries[i]);
    }
    for (size_t i = 0; i < count; i++) {
        float *scores = task->scores + i * p->score_stride, inverse;
        vf_store_first(&inverse, summaries[i], 1);
        if (p->zeroes_nan && __builtin_isnan(inverse))
            __builtin_memset(scores, 0, padded * sizeof(float));
        else
            scale_row(scores, padded, summaries[i]);
    }
}

static void attention_kernel(const void *params, void *const *operands, size_t index, void *scratch) {
    const struct attention_params *p = params;
    const struct attention_strides *key = &p->strides[ATTEND_KEY], *value = &p->strides[ATTEND_VALUE];
    size_t parts = divide_up(p->queries, p->task_queries), start = index % parts * p->task_queries;
    size_t query_stride = p->strides[ATTEND_QUERY].query, y_stride = p->strides[ATTEND_Y].query;
    struct attention_task task = find_attention_task(p, operands, index / parts, start);
    task.scores = scratch;
    task.flags = task.scores + p->block_queries * p->score_stride;
    float *packed_keys = task.flags + p->score_stride, *packed_values = NULL;
    if (p->packs) {
        packed_values = pack_head(packed_keys, task.keys, p->depth, key->column, p->keys, key->key);
        pack_head(packed_values, task.values, p->keys, value->key, p->width, value->column);
    }
    for (size_t first = 0, end = min_size(p->task_queries, p->queries - start); first < end;
         first += p->block_queries) {
        size_t count = min_size(p->block_queries, end - first);
        const float *queries = task.queries + first * query_stride;
        float *y = task.y + first * y_stride;
        if (p->packs)
            multiply_head(task.scores, p->score_stride, queries, query_stride, packed_keys, count, p->depth,
                          round_up(p->keys, LANES));
        for (size_t i = 0; !p->packs && i < count; i++)
            score_in_place(p, task.scores + i * p->score_stride, queries + i * query_stride, task.keys);
        weigh_scores(&task, first, count);
        if (p->packs)
            multiply_head(y, y_stride, task.scores, p->score_stride, packed_values, count, p->keys, p->width);
        for (size_t i = 0; !p->packs && i < count; i++)
            mix_in_place(p, y + i * y_stride, task.scores + i * p->score_stride, task.values);
    }
}
