/* Transposition of four-byte elements, in squares that every instruction set can hold. */

enum { QUAD = 4 };

INLINE void transpose_quads(char *to, ptrdiff_t to_row, const char *from, ptrdiff_t from_row) {
#ifndef __GNUC__
    const ptrdiff_t size = sizeof(float);
    for (ptrdiff_t j = 0; j < QUAD; j++)
        for (ptrdiff_t i = 0; i < QUAD; i++)
            memcpy(to + j * to_row + i * size, from + i * from_row + j * size, sizeof(float));
#else
    typedef float quad __attribute__((vector_size(QUAD * sizeof(float))));
    quad rows[QUAD], pairs[QUAD];
    UNROLLED_FOR (ptrdiff_t i = 0; i < QUAD; i++)
        __builtin_memcpy(&rows[i], from + i * from_row, sizeof(quad));
    UNROLLED_FOR (int i = 0; i < QUAD; i += 2) {
        pairs[i] = (quad){rows[i][0], rows[i + 1][0], rows[i][1], rows[i + 1][1]};
        pairs[i + 1] = (quad){rows[i][2], rows[i + 1][2], rows[i][3], rows[i + 1][3]};
    }
    UNROLLED_FOR (ptrdiff_t i = 0; i < 2; i++) {
        quad even = {pairs[i][0], pairs[i][1], pairs[i + 2][0], pairs[i + 2][1]};
        quad odd = {pairs[i][2], pairs[i][3], pairs[i + 2][2], pairs[i + 2][3]};
        __builtin_memcpy(to + 2 * i * to_row, &even, sizeof even);
        __builtin_memcpy(to + (2 * i + 1) * to_row, &odd, sizeof odd);
    }
#endif
}

/* Fewer streams than a square has rows, such as a picture's colours, in batches that the compiler vectorises. */
enum { WOVEN_WORDS = 8 };

INLINE void weave_batch(const bool weaves, const ptrdiff_t streams, char *restrict to, const char *restrict from,
                        ptrdiff_t stream_step) {
    const ptrdiff_t size = sizeof(float);
    for (ptrdiff_t j = 0; j < WOVEN_WORDS; j++)
        UNROLLED_FOR (ptrdiff_t i = 0; i < streams; i++) {
            ptrdiff_t woven = (j * streams + i) * size, apart = i * stream_step + j * size;
            __builtin_memcpy(to + (weaves ? woven : apart), from + (weaves ? apart : woven), sizeof(float));
        }
}

/* Interleaves the streams, or takes them apart. The last batch overlaps the one before it. */
INLINE void weave(const bool weaves, const ptrdiff_t streams, char *to, const char *from, ptrdiff_t stream_step,
                  ptrdiff_t length) {
    const ptrdiff_t size = sizeof(float);
    for (ptrdiff_t first = 0; first < length; first += WOVEN_WORDS) {
        ptrdiff_t at = min_int(first, length - WOVEN_WORDS) * size;
        weave_batch(weaves, streams, to + at * (weaves ? streams : 1), from + at * (weaves ? 1 : streams), stream_step);
    }
}

/* to[j][i] = from[i][j] for the rows and columns of `from`. The strides count elements. The last square of each
 * direction overlaps the one before it. */
OUTLINE void transpose_words(void *to, ptrdiff_t to_stride, const void *from, ptrdiff_t from_stride, size_t rows,
                             size_t columns) {
    const ptrdiff_t size = sizeof(float), to_row = to_stride * size, from_row = from_stride * size;
    const ptrdiff_t height = (ptrdiff_t)rows, width = (ptrdiff_t)columns;
    if (height < QUAD || width < QUAD) {
        bool weaves = to_stride == height && width >= WOVEN_WORDS,
             parts = from_stride == width && height >= WOVEN_WORDS;
        if (weaves && height == 2)
            weave(true, 2, to, from, from_row, width);
        else if (weaves && height == 3)
            weave(true, 3, to, from, from_row, width);
        else if (parts && width == 2)
            weave(false, 2, to, from, to_row, height);
        else if (parts && width == 3)
            weave(false, 3, to, from, to_row, height);
        else
            for (ptrdiff_t j = 0; j < width; j++)
                for (ptrdiff_t i = 0; i < height; i++)
                    __builtin_memcpy((char *)to + j * to_row + i * size, (const char *)from + i * from_row + j * size,
                                     sizeof(float));
        return;
    }
    for (ptrdiff_t row = 0; row < height; row += QUAD)
        for (ptrdiff_t column = 0, i = min_int(row, height - QUAD); column < width; column += QUAD) {
            ptrdiff_t j = min_int(column, width - QUAD);
            transpose_quads((char *)to + j * to_row + i * size, to_row, (const char *)from + i * from_row + j * size,
                            from_row);
        }
}
