/* A detector's boxes. They overlap in float32, because that is what decides between them on a device. */
#ifndef OPS_BOXES_H
#define OPS_BOXES_H

#include <math.h>
#include <stddef.h>

enum { BOX_SIZE = 4 };

/* (y, x) of two corners. */
struct box {
    float low[2], high[2];
};

static inline float box_area(const struct box *box) {
    return (box->high[0] - box->low[0]) * (box->high[1] - box->low[1]);
}

/* Intersection over union. */
static inline float box_overlap(const struct box *a, const struct box *b) {
    for (size_t axis = 0; axis < 2; axis++)
        if (a->high[axis] <= b->low[axis] || b->high[axis] <= a->low[axis])
            return 0;
    if (box_area(a) <= 0 || box_area(b) <= 0)
        return 0;
    float shared = 1;
    for (size_t axis = 0; axis < 2; axis++)
        shared *= fmaxf(fminf(a->high[axis], b->high[axis]) - fmaxf(a->low[axis], b->low[axis]), 0);
    return shared / (box_area(a) + box_area(b) - shared);
}

#endif
