/* Convolutions and matrix products of bytes. A group of ITEMS_DOWN x ITEMS_ACROSS takes a tile of the result, and each
 * item ITEM_ROWS vectors of it. The factors pass through local memory, CHUNK terms at a time, less their zero points.
 *
 * They are multiplied as floats, which every device does at its full rate, and few do so for integers. That is exact:
 * EXACT_TERMS products of at most 255 * 255 stay below 2^24, and the sums are then moved to integers. */
#include "backends/gpu/kernels/integer/sums.cl"

enum {
    ITEMS = ITEMS_DOWN * ITEMS_ACROSS,
    TILE_ROWS = ITEMS_DOWN * ITEM_ROWS,
    TILE_COLUMNS = ITEMS_ACROSS * LANES,
    PIECES = CHUNK / LANES,  /* vectors in a row of the chunk */
    ROW_PIECES = PIECES + 1, /* which keeps neighbouring rows in different banks */
    EXACT_TERMS = 256
};

/* Where the first tap of a row of the product falls. */
struct row_origin {
    int32_t image, places[SLIDE_AXES], x_offset;
};

FUNCTION void locate_row(const struct byte_product_params *p, int row, LOCAL struct row_origin *origin) {
    for (int axis = ACROSS; axis >= DEEP; axis--) {
        origin->places[axis] = row % p->axes[axis].output * p->axes[axis].stride - p->axes[axis].pad;
        row /= p->axes[axis].output;
    }
    origin->image = row;
}

/* The vector that starts at `start` of a line. What lies outside the line is padding, and stands for zero. */
FUNCTION ints load_from_line(const GLOBAL uint8_t *line, int length, int start, int sign, int offset) {
    if (start >= 0 && start <= length - LANES)
        return (load_bytes(line + start, LANES) ^ sign) - offset;
    if (start <= -LANES || start >= length)
        return (ints)(0);
    int32_t lanes[LANES];
    for (int i = 0; i < LANES; i++)
        lanes[i] = start + i >= 0 && start + i < length ? (line[start + i] ^ sign) - offset : 0;
    return LOAD_VECTOR(LANES, lanes);
}

/* `within` counts elements from the start of the pixel that the tap falls on. */
FUNCTION ints gather(const struct byte_product_params *p, const GLOBAL uint8_t *x, struct row_origin origin,
                     const int reach[SLIDE_AXES], int within) {
    int places[SLIDE_AXES];
    bool meets_x = true;
    for (int axis = DEEP; axis <= ACROSS; axis++) {
        places[axis] = origin.places[axis] + reach[axis];
        if (p->is_transposed) {
            meets_x &= places[axis] % p->spacings[axis] == 0;
            places[axis] /= p->spacings[axis];
        }
        meets_x &= axis == ACROSS || (places[axis] >= 0 && places[axis] < p->axes[axis].input);
    }
    if (!meets_x)
        return (ints)(0);
    int line = (origin.image * p->axes[DEEP].input + places[DEEP]) * p->axes[DOWN].input + places[DOWN];
    int length = p->axes[ACROSS].input;
    return load_from_line(x + line * length, length, places[ACROSS] * p->pixel_stride + within, p->form.x.sign,
                          origin.x_offset);
}

/* One vector of each of this item's share of the rows: that which starts at `term`. */
FUNCTION void stage_rows(const struct byte_product_params *p, const GLOBAL uint8_t *x, int batch_start, int term,
                         const LOCAL struct row_origin *origins, LOCAL floats *staged) {
    int within = batch_start + term, reach[SLIDE_AXES] = {0, 0, 0};
    if (term >= p->padded_run) { /* which spares a pointwise product the divisions */
        int tap = term / p->padded_run;
        within -= tap * p->padded_run;
        for (int axis = ACROSS; axis >= DEEP; axis--) {
            reach[axis] = tap % p->axes[axis].size * p->axes[axis].dilation;
            tap /= p->axes[axis].size;
        }
    }
    for (int row = ITEM_IN_GROUP(0) / PIECES; row < TILE_ROWS; row += ITEMS / PIECES)
        staged[row * ROW_PIECES] = TO(float, gather(p, x, origins[row], reach, within));
}

INLINED void multiply_chunk(const LOCAL floats *rows, const LOCAL floats *weights, int count, floats sums[ITEM_ROWS]) {
    const LOCAL float *x = (const LOCAL float *)rows;
    for (int first = 0; first < count; first += 4) {
        UNROLLED
        for (int step = 0; step < 4; step++) {
            floats factors = weights[(first + step) * ITEMS_ACROSS];
            UNROLLED
            for (int i = 0; i < ITEM_ROWS; i++)
                sums[i] = fma((floats)(x[i * ITEMS_DOWN * ROW_PIECES * LANES + first + step]), factors, sums[i]);
        }
    }
}

KERNEL(multiply_bytes, struct byte_product_params) {
    SHARED struct row_origin origins[TILE_ROWS];
    SHARED floats x_chunk[TILE_ROWS * ROW_PIECES], weight_chunk[CHUNK * ITEMS_ACROSS];
    int item = ITEM_IN_GROUP(0), down = item / ITEMS_ACROSS, across = item % ITEMS_ACROSS;
    int tiles_across = (p.columns - 1) / TILE_COLUMNS + 1, tiles_down = (p.rows - 1) / TILE_ROWS + 1;
    int column = GROUP(0) % tiles_across * TILE_COLUMNS + across * LANES;
    int first_row = GROUP(0) / tiles_across % tiles_down * TILE_ROWS, batch = GROUP(0) / tiles_across / tiles_down;
    int starts[2];
    locate_in_loops(&p.batches, batch, starts);
    bool has_columns = column < p.columns, has_results = has_columns && first_row + down < p.rows;
    const GLOBAL uint8_t *weights = OPERAND(uint8_t, 2) + starts[1] + (has_columns ? column : 0);

    /* Rows past the end repeat the last. */
    for (int i = item; i < TILE_ROWS; i += ITEMS) {
        int row = first_row + i < p.rows ? first_row + i : p.rows - 1;
        locate_row(&p, row, &origins[i]);
        origins[i].x_offset = x_offset_of(&p.form, OPERAND(uint8_t, 3), batch * p.rows + row);
    }

    ints sums[ITEM_ROWS];
    floats partial_sums[ITEM_ROWS];
    UNROLLED
    for (int i = 0; i < ITEM_ROWS; i++) {
        sums[i] = (ints)(0);
        partial_sums[i] = (floats)(0);
    }
    for (int first = 0; first < p.terms; first += CHUNK) {
        int count = p.terms - first < CHUNK ? p.terms - first : CHUNK, piece = item % PIECES;
        BARRIER();
        if (piece * LANES < count)
            stage_rows(&p, OPERAND(uint8_t, 1), starts[0], first + piece * LANES, origins, x_chunk + piece);
        if (has_columns) {
            ints zero_points = load_packed(weights);
            for (int k = down; k < count; k += ITEMS_DOWN)
                weight_chunk[k * ITEMS_ACROSS + across] =
                    TO(float, load_packed(weights + (1 + first + k) * p.padded_columns) - zero_points);
        }
        BARRIER();
        if (has_results)
            multiply_chunk(x_chunk + down * ROW_PIECES, weight_chunk + across, count, partial_sums);
        if ((first + CHUNK) % EXACT_TERMS == 0 || first + CHUNK >= p.terms) {
            UNROLLED
            for (int i = 0; i < ITEM_ROWS; i++) {
                sums[i] = wrapping_sum(sums[i], TO(int32_t, partial_sums[i]));
                partial_sums[i] = (floats)(0);
            }
        }
    }

    if (!has_results)
        return;
    int row = first_row + down;
    struct product_result result = PRODUCT_RESULT;
    struct sums_place place = {batch * p.y_batch_stride + row * p.y_row_stride + column, ITEMS_DOWN * p.y_row_stride,
                               (p.rows - 1 - row) / ITEMS_DOWN + 1, batch * p.batch_channels + column,
                               p.columns - column};
    finish_sums(&p.form, result, place, sums);
}

/* For a matrix product of a few rows. A group takes one of them, and the items down it share out the terms. */
KERNEL(multiply_byte_row, struct byte_product_params) {
    SHARED ints shares[ITEMS];
    int item = ITEM_IN_GROUP(0), down = item / ITEMS_ACROSS, tiles_across = (p.columns - 1) / TILE_COLUMNS + 1;
    int column = GROUP(0) % tiles_across * TILE_COLUMNS + item % ITEMS_ACROSS * LANES;
    int row = GROUP(0) / tiles_across % p.rows, batch = GROUP(0) / tiles_across / p.rows;
    ints sums = (ints)(0);
    if (column < p.columns) {
        int starts[2], x_offset = x_offset_of(&p.form, OPERAND(uint8_t, 3), batch * p.rows + row);
        locate_in_loops(&p.batches, batch, starts);
        const GLOBAL uint8_t *x = OPERAND(uint8_t, 1) + starts[0] + row * p.pixel_stride;
        const GLOBAL uint8_t *weights = OPERAND(uint8_t, 2) + starts[1] + column;
        ints zero_points = load_packed(weights);
        for (int k = down; k < p.pixel_stride; k += ITEMS_DOWN)
            sums = wrapping_sum(sums, ((x[k] ^ p.form.x.sign) - x_offset) *
                                          (load_packed(weights + (1 + k) * p.padded_columns) - zero_points));
    }
    shares[item] = sums;
    BARRIER();
    if (down == 0 && column < p.columns) {
        for (int i = 1; i < ITEMS_DOWN; i++)
            sums = wrapping_sum(sums, shares[item + i * ITEMS_ACROSS]);
        struct product_result result = PRODUCT_RESULT;
        struct sums_place place = {batch * p.y_batch_stride + row * p.y_row_stride + column, 0, 1, column,
                                   p.columns - column};
        finish_rows(&p.form, result, place, &sums);
    }
}
