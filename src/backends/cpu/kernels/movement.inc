/* A rectangle of elements; the strides count bytes. */
struct copy_block {
    char *to;
    const char *from;
    size_t rows, columns;
    ptrdiff_t to_row, to_column, from_row, from_column;
};

INLINE void copy_elements(struct copy_block block, const size_t size) {
    for (ptrdiff_t i = 0; i < (ptrdiff_t)block.rows; i++)
        for (ptrdiff_t j = 0; j < (ptrdiff_t)block.columns; j++)
            __builtin_memcpy(block.to + i * block.to_row + j * block.to_column,
                             block.from + i * block.from_row + j * block.from_column, size);
}

/* Elements of a few dozen bytes, such as a pixel's channels, for which a call of memcpy would be most of the cost. */
enum { COPIED_CHUNK = 16, MOST_CHUNKED_BYTES = 128 };

INLINE void copy_in_chunks(struct copy_block block, ptrdiff_t size) {
    for (ptrdiff_t j = 0; j < (ptrdiff_t)block.columns; j++)
        for (ptrdiff_t first = 0; first < size; first += COPIED_CHUNK) {
            ptrdiff_t at = min_int(first, size - COPIED_CHUNK);
            __builtin_memcpy(block.to + j * block.to_column + at, block.from + j * block.from_column + at,
                             COPIED_CHUNK);
        }
}

INLINE void copy_rectangle(struct copy_block block, size_t size) {
    if (block.to_column == (ptrdiff_t)size && block.from_column == (ptrdiff_t)size) {
        size *= block.columns; /* each row is one element, and the rows become the inner loop */
        block = (struct copy_block){block.to, block.from, 1, block.rows, 0, block.to_row, 0, block.from_row};
    }
    bool has_words = size == 4 && block.rows > 1 && block.columns > 1 && max_size(block.rows, block.columns) >= QUAD;
    if (has_words && block.to_column == 4 && block.from_row == 4)
        transpose_words(block.to, block.to_row / 4, block.from, block.from_column / 4, block.columns, block.rows);
    else if (has_words && block.to_row == 4 && block.from_column == 4)
        transpose_words(block.to, block.to_column / 4, block.from, block.from_row / 4, block.rows, block.columns);
    else if (size == 4)
        copy_elements(block, 4);
    else if (size == 1)
        copy_elements(block, 1);
    else if (size == 2)
        copy_elements(block, 2);
    else if (size == 8)
        copy_elements(block, 8);
    else if (block.rows == 1 && size >= COPIED_CHUNK && size <= MOST_CHUNKED_BYTES)
        copy_in_chunks(block, (ptrdiff_t)size);
    else
        copy_elements(block, size);
}

static void copy_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct copy_params *p = params;
    const struct loop_nest *nest = &p->nest;
    size_t row_loop = nest->depth - 2, column_loop = nest->depth - 1;
    size_t across = divide_up(nest->extents[column_loop], p->block_columns);
    size_t down = divide_up(nest->extents[row_loop], p->block_rows);
    ptrdiff_t size = (ptrdiff_t)p->element_size;
    struct copy_block block = {
        .to_row = nest->strides[0][row_loop] * size,
        .to_column = nest->strides[0][column_loop] * size,
        .from_row = nest->strides[1][row_loop] * size,
        .from_column = nest->strides[1][column_loop] * size,
    };
    (void)scratch;
    /* Blocks that are whole planes of the last two loops may be small, and follow each other along the loop before. */
    bool has_runs = across * down == 1 && row_loop > 0;
    size_t plane_loop = has_runs ? row_loop - 1 : 0, planes = has_runs ? nest->extents[plane_loop] : 1;
    for (size_t b = task * p->blocks_per_task, end = min_size(b + p->blocks_per_task, p->blocks); b < end;) {
        size_t row = b / across % down * p->block_rows, column = b % across * p->block_columns;
        ptrdiff_t offsets[3];
        nest_locate(nest, row_loop, b / across / down, offsets);
        block.rows = min_size(p->block_rows, nest->extents[row_loop] - row);
        block.columns = min_size(p->block_columns, nest->extents[column_loop] - column);
        block.to = (char *)operands[0] +
                   (offsets[0] * size + (ptrdiff_t)row * block.to_row + (ptrdiff_t)column * block.to_column);
        block.from = (const char *)operands[1] +
                     (offsets[1] * size + (ptrdiff_t)row * block.from_row + (ptrdiff_t)column * block.from_column);
        for (size_t run_end = min_size(end, b - b % planes + planes);;) {
            copy_rectangle(block, p->element_size);
            if (++b == run_end)
                break;
            block.to += nest->strides[0][plane_loop] * size;
            block.from += nest->strides[1][plane_loop] * size;
        }
    }
}

static void gather_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct gather_params *p = params;
    (void)scratch;
    for (size_t s = task * p->slices_per_task; s < min_size((task + 1) * p->slices_per_task, p->slices); s++) {
        size_t i = s % p->count;
        int64_t index = p->has_short_indices ? ((const int32_t *)operands[2])[i] : ((const int64_t *)operands[2])[i];
        size_t row = s / p->count * p->extent + (size_t)(index < 0 ? index + (int64_t)p->extent : index);
        __builtin_memcpy((char *)operands[0] + s * p->bytes, (const char *)operands[1] + row * p->bytes, p->bytes);
    }
}
