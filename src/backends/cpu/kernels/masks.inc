/* Making, combining and applying masks, in the batches of casts.inc. */

/* An operand that does not move repeats its one element along a row. */
struct mask_row {
    char *y;
    const char *operands[3];
    bool moves[3];
};

INLINE size_t mask_operand_size(const enum mask_operation operation, int operand) {
    bool is_logical = operation >= MASK_AND && operation != MASK_SELECT;
    return is_logical || (operation == MASK_SELECT && operand == 0) ? 1 : sizeof(float);
}

INLINE void mask_element(const enum mask_operation operation, const union batch in[3], union batch *y, size_t i) {
    if (operation == MASK_SELECT)
        y->words[i] = (int32_t)pick_bits(in[0].bytes[i] != 0, (uint32_t)in[1].words[i], (uint32_t)in[2].words[i]);
    else if (operation == MASK_EQUAL)
        y->bytes[i] = in[0].floats[i] == in[1].floats[i];
    else if (operation == MASK_LESS || operation == MASK_LESS_EQUAL)
        y->bytes[i] = operation == MASK_LESS ? in[0].floats[i] < in[1].floats[i] : in[0].floats[i] <= in[1].floats[i];
    else if (operation == MASK_XOR)
        y->bytes[i] = (in[0].bytes[i] != 0) ^ (in[1].bytes[i] != 0);
    else
        y->bytes[i] = operation == MASK_AND ? (in[0].bytes[i] != 0) & (in[1].bytes[i] != 0)
                                            : (in[0].bytes[i] != 0) | (in[1].bytes[i] != 0);
}

INLINE void mask_batch(const enum mask_operation operation, const struct mask_row *row, union batch in[3], size_t at,
                       size_t count) {
    size_t y_size = operation == MASK_SELECT ? sizeof(float) : 1;
    const int inputs = 2 + (operation == MASK_SELECT);
    union batch y;
    UNROLLED_FOR (int k = 0; k < inputs; k++) {
        size_t size = mask_operand_size(operation, k);
        if (row->moves[k])
            __builtin_memcpy(&in[k], row->operands[k] + at * size, count * size);
    }
    for (size_t i = 0; i < BATCH; i++)
        mask_element(operation, in, &y, i);
    __builtin_memcpy(row->y + at * y_size, &y, count * y_size);
}

INLINE void mask_rows(const enum mask_operation operation, const struct row_division *rows, void *const *operands,
                      size_t task) {
    size_t last = rows->nest.depth - 1, extent = rows->nest.extents[last];
    size_t start = task % rows->row_pieces * rows->piece_length, end = min_size(start + rows->piece_length, extent);
    size_t first_row = task / rows->row_pieces * rows->per_task;
    const int inputs = 2 + (operation == MASK_SELECT);
    union batch in[3] = {0};
    for (size_t r = first_row; r < min_size(first_row + rows->per_task, rows->count); r++) {
        ptrdiff_t offsets[3];
        nest_locate(&rows->nest, last, r, offsets);
        struct mask_row row = {.y = (char *)operands[0] + r * extent * (operation == MASK_SELECT ? sizeof(float) : 1)};
        UNROLLED_FOR (int k = 0; k < inputs; k++) {
            size_t size = mask_operand_size(operation, k);
            row.operands[k] = (const char *)operands[1 + k] + (size_t)offsets[k] * size;
            row.moves[k] = rows->nest.strides[k][last] != 0;
            for (size_t i = 0; !row.moves[k] && i < BATCH; i++)
                __builtin_memcpy((char *)&in[k] + i * size, row.operands[k], size);
        }
        size_t at = start;
        for (; at + BATCH <= end; at += BATCH)
            mask_batch(operation, &row, in, at, BATCH);
        if (at < end)
            mask_batch(operation, &row, in, at, end - at);
    }
}

static void mask_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct mask_params *p = params;
    (void)scratch;
    UNROLLED_FOR (int operation = 0; operation < MASK_OPERATION_COUNT; operation++) {
        if (IS_USED(USED_MASK_OPERATIONS, operation) && operation == (int)p->operation)
            mask_rows((enum mask_operation)operation, &p->rows, operands, task);
    }
}
