/* Lays out weights in panels. An item writes one vector; axis 2 of the grid counts matrices. Axis 1 counts panels,
 * or has one group if the items are to run across all panels, as the source does. */
#include "backends/gpu/kernels/common/lanes.cl"
#include "backends/gpu/kernels/products/product_params.h"

INLINED int locate_term(const struct packing_params *p, int matrix, int term) {
    int tap = term / p->depth, at = (term - tap * p->depth) * p->depth_stride;
    UNROLLED
    for (int i = SWEEP_AXES - 1; i >= 0; i--)
        if (tap > 0) {
            at += tap % p->taps[i] * p->tap_strides[i];
            tap /= p->taps[i];
        }
    UNROLLED
    for (int i = 0; i < MOST_BATCH_LOOPS; i++)
        if (i < p->loop_count) {
            at += matrix % p->extents[i] * p->strides[i];
            matrix /= p->extents[i];
        }
    return at;
}

KERNEL(product_pack, struct packing_params) {
    int vectors = p.panels_abreast * p.panel_width / LANES, term = ITEM(0) / vectors;
    if (term >= p.terms)
        return;
    int first = GROUP(1) * p.panel_width + (ITEM(0) - term * vectors) * LANES;
    int panel = first / p.panel_width, in_panel = first - panel * p.panel_width;
    int at = locate_term(&p, GROUP(2), term);
    GLOBAL float *to =
        OPERAND(float, 0) + (((size_t)GROUP(2) * p.panels + panel) * p.terms + term) * p.panel_width + in_panel;
    if (p.present_parts & 1 && first + LANES <= p.part_columns) {
        const GLOBAL float *from = OPERAND(const float, 1) + at + first * p.column_stride;
        if (p.column_stride == 1)
            STORE_VECTOR(LANES, to, LOAD_VECTOR(LANES, from));
        else
            for (int i = 0; i < LANES; i++)
                to[i] = from[i * p.column_stride];
        return;
    }
    STORE_VECTOR(LANES, to, splat(0.0f));
    for (int i = 0; i < min(LANES, p.columns - first); i++) {
        int part = (first + i) / p.part_columns, column = first + i - part * p.part_columns;
        const GLOBAL float *from = part == 0   ? OPERAND(const float, 1)
                                   : part == 1 ? OPERAND(const float, 2)
                                   : part == 2 ? OPERAND(const float, 3)
                                               : OPERAND(const float, 4);
        if (p.present_parts >> part & 1)
            to[i] = from[at + column * p.column_stride];
    }
}
