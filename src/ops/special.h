/* Operators that few models use, and that no short composition stands for. */
#ifndef OPS_SPECIAL_H
#define OPS_SPECIAL_H

#include "ops/ops.h"

extern const struct op op_determinant; /* x, whose last two axes form square matrices */

/* Only with a rounding: x of 8 bits over its norm along the last axis, in steps of 1/128 about the type's middle. */
extern const struct op op_l2_normalize;

/* Decodes the boxes of a single-shot detector, and keeps the best of those that do not overlap. */
struct detect_attrs {
    int32_t class_count; /* the scores may have one more, first, for the background */
    int32_t max_detections;
    attr_bool per_class;           /* boxes compete within each class, rather than by their best class */
    int32_t detections_per_class;  /* if per_class */
    int32_t classes_per_detection; /* otherwise */
    float score_threshold, overlap_threshold;
    float y_scale, x_scale, height_scale, width_scale; /* divide the encodings */
};
/* encodings [1, boxes, 4 or more], scores [1, boxes, classes], anchors [boxes, 4], with boxes as (y, x, height, width)
 */
enum { DETECT_ENCODINGS, DETECT_SCORES, DETECT_ANCHORS, DETECT_INPUT_COUNT };
/* Floats all: corners [1, n, 4], classes [1, n], scores [1, n] and the count [1], where n is max_detections *
 * classes_per_detection. Places that no detection takes hold zeros. */
enum { DETECTED_BOXES, DETECTED_CLASSES, DETECTED_SCORES, DETECTED_COUNT, DETECT_OUTPUT_COUNT };
extern const struct op op_detect;

#endif
