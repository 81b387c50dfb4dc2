/* Exact sums from a dot product that saturates. It can do so only where two neighbouring activations add up to 256 or
 * more, which is rare after a ReLU. There the second is taken out, and multiplied on its own. A block with too many of
 * those is widened instead. One with hardly any is tried for the same limit on four activations, which saves more. */

struct excess {
    uint32_t row, at; /* the latter in bytes of the row */
    int32_t word;
};

/* The list is walked in several places at once, since its neighbours add into the same sums. */
enum { EXCESS_STREAMS = 4 };

struct excesses {
    const struct excess *list;
    size_t per_stream;
};

INLINE size_t lowest_set_bit(uint64_t bits) {
#ifdef __GNUC__
    return (size_t)__builtin_ctzll(bits);
#else
    size_t bit = 0;
    while (!(bits >> bit & 1))
        bit++;
    return bit;
#endif
}

INLINE vi neighbour_sums(const uint8_t *staged) {
    vi words = vi_load(staged);
    return (words & EVEN_BYTES) + (words >> 8 & EVEN_BYTES);
}

/* Notes in `at` where the words lie that could saturate: on their own, or as the second of two. Returns their number,
 * or gives up beyond `limit`. */
INLINE size_t find_excesses(const uint8_t *staged, size_t bytes, struct excess *list, size_t limit,
                            const bool in_twos) {
    enum { STRETCH = 64 * DOT_DEPTH, CARRIES = 0x03000300 };
    size_t count = 0;
    for (size_t start = 0; start < bytes; start += STRETCH) {
        uint64_t marks = 0;
        size_t length = min_size(STRETCH, bytes - start);
        for (size_t i = 0; i < length; i += VECTOR_BYTES) {
            vi sums = neighbour_sums(staged + start + i);
            if (in_twos)
                sums += neighbour_sums(staged + start + i + DOT_DEPTH);
            marks |= (uint64_t)vi_signs(-(sums & CARRIES)) << i / DOT_DEPTH;
        }
        if (in_twos)
            marks = marks << 1 & 0xaaaaaaaaaaaaaaaa;
        for (marks &= UINT64_MAX >> (STRETCH - length) / DOT_DEPTH; marks; marks &= marks - 1) {
            if (count == limit)
                return limit + 1;
            list[count++].at = (uint32_t)(start + lowest_set_bit(marks) * DOT_DEPTH);
        }
    }
    return count;
}

/* Moves all but the `kept` bytes of each word that was found into the list. */
INLINE void take_out_excesses(uint8_t *staged, uint32_t row_bytes, struct excess *list, size_t count, int32_t kept) {
    for (size_t i = 0; i < count; i++) {
        uint32_t at = list[i].at;
        int32_t word;
        __builtin_memcpy(&word, staged + at, sizeof word);
        list[i] = (struct excess){at / row_bytes, at % row_bytes, word & ~kept};
        word &= kept;
        __builtin_memcpy(staged + at, &word, sizeof word);
    }
}

INLINE void split_into_halves(uint8_t *staged, size_t bytes, size_t odd_half) {
    for (size_t i = 0; i < bytes; i += VECTOR_BYTES) {
        vi words = vi_load(staged + i);
        vi_store(staged + i, words & EVEN_BYTES);
        vi_store(staged + odd_half + i, words >> 8 & EVEN_BYTES);
    }
}

/* `staged` is where the rows start, and has as much room again from `block_bytes` on. */
OUTLINE struct excesses avoid_saturation(struct tiled_rows *rows, uint8_t *staged, size_t block_bytes,
                                         int32_t zero_point, size_t panels) {
    /* In each panel an excess costs what four words gain by staying bytes, or ten by going in twos. Finding it costs as
     * much again as six panels, and looking at all words what three gain by going in twos. */
    enum { WORDS_AS_BYTES = 4, WORDS_IN_TWOS = 10, PANELS_TO_FIND = 6, PANELS_TO_LOOK = 3, HARDLY_ANY = 256 };
    size_t height = tile_first_row(&rows->tiling, rows->tiling.tiles), row_bytes = rows->row_bytes;
    size_t bytes = height * row_bytes, words = bytes / DOT_DEPTH;
    size_t limit = words * panels / (WORDS_AS_BYTES * (panels + PANELS_TO_FIND));
    struct excess *list = (struct excess *)(staged + block_bytes);
    size_t count = zero_point < INT8_MIN / 2 ? find_excesses(staged, bytes, list, limit, false) : limit + 1;
    if (count > limit) {
        split_into_halves(staged, bytes, block_bytes);
        rows->form = AS_HALVES;
        rows->odd_half = block_bytes;
        return (struct excesses){0};
    }
    take_out_excesses(staged, (uint32_t)row_bytes, list, count, EVEN_BYTES);
    if (count <= words / HARDLY_ANY && panels > PANELS_TO_LOOK && height > 1 &&
        row_bytes % ((size_t)2 * DOT_DEPTH) == 0) {
        limit = words * (panels - PANELS_TO_LOOK) / (WORDS_IN_TWOS * (panels + PANELS_TO_FIND));
        size_t more = find_excesses(staged, bytes, list + count, limit, true),
               tiles = divide_up(height, SMALL_TILE_ROWS);
        if (more <= limit) {
            take_out_excesses(staged, (uint32_t)row_bytes, list + count, more, 0);
            count += more;
            *rows = tiled_rows_of(AS_SMALL_BYTES, staged, row_bytes,
                                  (struct tiling){tiles, height / tiles, height % tiles}, rows->fetch_distance);
        }
    }
    for (; count % EXCESS_STREAMS; count++)
        list[count] = (struct excess){0};
    return (struct excesses){list, count / EXCESS_STREAMS};
}

INLINE void add_excesses(struct excesses excesses, const uint8_t *weights, size_t vectors, vi sums[][TILE_VECTORS]) {
    for (size_t i = 0; i < excesses.per_stream; i++)
        UNROLLED_FOR (size_t stream = 0; stream < EXCESS_STREAMS; stream++) {
            const struct excess excess = excesses.list[stream * excesses.per_stream + i];
            const uint8_t *panel_row = weights + (size_t)excess.at * PANEL_WIDTH;
            vi *row = sums[excess.row];
            UNROLLED_FOR (size_t j = 0; j < TILE_VECTORS; j++) {
                if (j == 0 || j < vectors)
                    row[j] = vi_dot(row[j], vi_splat(excess.word), vi_load(panel_row + j * VECTOR_BYTES));
            }
        }
}
