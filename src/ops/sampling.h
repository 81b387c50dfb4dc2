/* Operators that read a picture, [batch, channels, spatial...], at positions that come from data. */
#ifndef OPS_SAMPLING_H
#define OPS_SAMPLING_H

#include "ops/ops.h"

enum sample_mode { SAMPLE_LINEAR, SAMPLE_NEAREST, SAMPLE_CUBIC };

/* What lies outside the picture. */
enum sample_padding {
    OUTSIDE_ZEROS,
    OUTSIDE_BORDER,
    OUTSIDE_REFLECTION,
    OUTSIDE_MARGIN /* the border for positions up to a pixel away, and zero for those beyond */
};

/* A grid is [batch, spatial..., coordinates], with the last axis's coordinate first. -1 and 1 are the outer edges of
 * the corner pixels, or their centres if corners are aligned. */
struct grid_attrs {
    enum sample_mode mode;
    enum sample_padding padding;
    attr_bool align_corners;
};
extern const struct op op_grid_sample; /* x, grid */
/* Matrices [batch, axes, axes + 1], and the shape of the picture that the grid is for; grid_attrs. */
extern const struct op op_affine_grid;

/* What a deformable convolution multiplies its filter with: [batch, channels, taps, output's spatial...]. The offsets
 * are [batch, offset groups * taps * axes, output's spatial...], and the mask is the same without the axes. */
struct deform_attrs {
    struct window window;
    int32_t offset_groups;
};
enum { DEFORM_X, DEFORM_KERNEL_SHAPE, DEFORM_OFFSETS, DEFORM_MASK, DEFORM_INPUT_COUNT };
extern const struct op op_deform_taps; /* the mask may be left out */

/* Regions are [count, 4], as left, top, right and bottom. The result is [count, channels, height, width]. */
struct region_attrs {
    int32_t height, width;
    float scale;            /* from the regions' units to pixels */
    int32_t sampling_ratio; /* samples along each side of a bin; 0 for about one in each pixel */
    attr_bool half_pixel;
    attr_bool takes_largest; /* of the weighted pixels of all samples, rather than the samples' mean */
};
enum { REGION_X, REGION_BOXES, REGION_IMAGES };
extern const struct op op_roi_align; /* x, regions, the place of each in the batch */
/* x, and regions that start with their place in the batch. Each bin gives the largest of the whole pixels that it
 * meets. Only the first three attributes count. */
extern const struct op op_roi_max_pool;

#endif
