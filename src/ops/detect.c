/* Decoding and non-maximum suppression for single-shot detectors. Corners, overlaps and scores are compared in float32,
 * because that is what decides between boxes on a device. Of equal scores the earlier class wins, then the earlier box.
 */
#include "base/arithmetic.h"
#include "ops/boxes.h"
#include "ops/rounding.h"
#include "ops/rules.h"
#include "ops/special.h"
#include "ops/terms.h"

#include <inttypes.h>

struct detection {
    size_t box, class_index;
};

struct detector {
    const struct evaluation *evaluation;
    const struct detect_attrs *attrs;
    size_t box_count, class_count, score_width;
    struct detection *kept;
    struct box *boxes;
    float *contenders; /* a score for each box, or NaN for one that is out */
    float *class_scores;
};

static assay_status detect_types(const struct node *node, assay_error *error) {
    const struct detect_attrs *attrs = node->attrs;
    if (node->output_count != DETECT_OUTPUT_COUNT)
        return FAIL(error, ASSAY_BAD_MODEL, "it has %zu outputs, not %d", node->output_count, DETECT_OUTPUT_COUNT);
    if (attrs->class_count < 1 || attrs->max_detections < 0 || attrs->classes_per_detection < 1 ||
        (attrs->per_class && attrs->detections_per_class < 1))
        return FAIL(error, ASSAY_BAD_MODEL, "a number of classes or of detections is out of range");
    if (!(attrs->overlap_threshold > 0 && attrs->overlap_threshold <= 1))
        return FAIL(error, ASSAY_BAD_MODEL, "the overlap threshold is %g, outside (0, 1]", attrs->overlap_threshold);
    return infer_common_float_type(node, error);
}

static assay_status detect_shapes(const struct node *node, assay_error *error) {
    const struct detect_attrs *attrs = node->attrs;
    const assay_shape *encodings = input_shape(node, DETECT_ENCODINGS), *scores = input_shape(node, DETECT_SCORES);
    if (encodings->rank != 3 || encodings->dims[0] != 1 || encodings->dims[2] < BOX_SIZE)
        return FAIL(error, ASSAY_BAD_MODEL, "the boxes have shape %s, not 1 x boxes x 4", shape_text(encodings).text);
    int64_t boxes = encodings->dims[1], classes = attrs->class_count;
    if (!shape_equal(scores, &(assay_shape){3, {1, boxes, classes}}) &&
        !shape_equal(scores, &(assay_shape){3, {1, boxes, classes + 1}}))
        return FAIL(error, ASSAY_BAD_MODEL, "scores of shape %s do not fit %" PRId64 " boxes and %" PRId64 " classes",
                    shape_text(scores).text, boxes, classes);
    if (!shape_equal(input_shape(node, DETECT_ANCHORS), &(assay_shape){2, {boxes, BOX_SIZE}}))
        return FAIL(error, ASSAY_BAD_MODEL, "anchors of shape %s do not fit %" PRId64 " boxes",
                    shape_text(input_shape(node, DETECT_ANCHORS)).text, boxes);
    int64_t places = (int64_t)attrs->max_detections * attrs->classes_per_detection;
    *output_shape(node, DETECTED_BOXES) = (assay_shape){3, {1, places, BOX_SIZE}};
    *output_shape(node, DETECTED_CLASSES) = *output_shape(node, DETECTED_SCORES) = (assay_shape){2, {1, places}};
    *output_shape(node, DETECTED_COUNT) = (assay_shape){1, {1}};
    return shape_check(output_shape(node, DETECTED_BOXES), ASSAY_BAD_MODEL, error);
}

static size_t detect_scratch_bytes(const struct node *node) {
    const struct detect_attrs *attrs = node->attrs;
    return ((size_t)attrs->max_detections + 1) * sizeof(struct detection) +
           (size_t)input_shape(node, DETECT_SCORES)->dims[1] * (sizeof(struct box) + sizeof(float)) +
           (size_t)attrs->class_count * sizeof(float);
}

struct extent {
    struct estimate centre, half;
};

/* Along y, which is axis 0, or x. The bounds leave out rounding. */
static struct extent decode(const struct detector *detector, size_t box, size_t axis) {
    const struct detect_attrs *attrs = detector->attrs;
    const struct wide_tensor *encodings = &detector->evaluation->inputs[DETECT_ENCODINGS];
    const struct wide_tensor *anchors = &detector->evaluation->inputs[DETECT_ANCHORS];
    size_t encoded = box * (size_t)encodings->type.shape.dims[2] + axis, anchor = box * BOX_SIZE + axis;
    double shift_scale = axis ? attrs->x_scale : attrs->y_scale;
    double size_scale = axis ? attrs->width_scale : attrs->height_scale;
    struct estimate shift = {encodings->cells[encoded].real / shift_scale,
                             bound_at(encodings, encoded) / fabs(shift_scale)};
    struct estimate growth = {exp(encodings->cells[encoded + 2].real / size_scale) / 2, 0};
    growth.bound = growth.value * expm1(bound_at(encodings, encoded + 2) / fabs(size_scale));
    struct estimate size = estimate_at(anchors, anchor + 2), offset = estimate_product(shift, size);
    return (struct extent){{offset.value + anchors->cells[anchor].real, offset.bound + bound_at(anchors, anchor)},
                           estimate_product(growth, size)};
}

static void decode_boxes(const struct detector *detector) {
    for (size_t box = 0; box < detector->box_count; box++)
        for (size_t axis = 0; axis < 2; axis++) {
            struct extent extent = decode(detector, box, axis);
            detector->boxes[box].low[axis] = (float)extent.centre.value - (float)extent.half.value;
            detector->boxes[box].high[axis] = (float)extent.centre.value + (float)extent.half.value;
        }
}

static struct estimate score_of(const struct detector *detector, struct detection detection) {
    size_t at = (detection.box + 1) * detector->score_width - detector->class_count + detection.class_index;
    return estimate_at(&detector->evaluation->inputs[DETECT_SCORES], at);
}

static float rounded_score(const struct detector *detector, struct detection detection) {
    return (float)score_of(detector, detection).value;
}

/* The place of the first highest score, which becomes NaN; `count` if all are NaN. */
static size_t take_highest(float *scores, size_t count) {
    size_t best = count;
    for (size_t i = 0; i < count; i++)
        if (best == count ? !isnan(scores[i]) : scores[i] > scores[best])
            best = i;
    if (best < count)
        scores[best] = NAN;
    return best;
}

static void enter_box(const struct detector *detector, struct detection detection) {
    float score = rounded_score(detector, detection);
    detector->contenders[detection.box] = score >= detector->attrs->score_threshold ? score : NAN;
}

/* The best contender, which puts out those that overlap it; box_count if none is left. */
static size_t take_best_box(const struct detector *detector) {
    size_t best = take_highest(detector->contenders, detector->box_count);
    for (size_t i = 0; best < detector->box_count && i < detector->box_count; i++)
        if (!isnan(detector->contenders[i]) &&
            box_overlap(&detector->boxes[best], &detector->boxes[i]) > detector->attrs->overlap_threshold)
            detector->contenders[i] = NAN;
    return best;
}

static void store_detection(const struct detector *detector, size_t place, struct detection detection) {
    struct wide_tensor *outputs = detector->evaluation->outputs, *boxes = &outputs[DETECTED_BOXES];
    for (size_t axis = 0; axis < 2; axis++) {
        struct extent extent = decode(detector, detection.box, axis);
        double anchor = detector->evaluation->inputs[DETECT_ANCHORS].cells[detection.box * BOX_SIZE + axis].real;
        double magnitude = fabs(anchor) + fabs(extent.centre.value) + fabs(extent.half.value);
        double bound = extent.centre.bound + extent.half.bound + rounding_error(boxes->type.dtype, 16, magnitude);
        const struct box *box = &detector->boxes[detection.box];
        store_estimate(boxes, place * BOX_SIZE + axis, (struct estimate){box->low[axis], bound});
        store_estimate(boxes, place * BOX_SIZE + 2 + axis, (struct estimate){box->high[axis], bound});
    }
    outputs[DETECTED_CLASSES].cells[place].real = (double)detection.class_index;
    store_estimate(&outputs[DETECTED_SCORES], place, score_of(detector, detection));
}

static void load_class_scores(const struct detector *detector, size_t box) {
    for (size_t i = 0; i < detector->class_count; i++)
        detector->class_scores[i] = rounded_score(detector, (struct detection){box, i});
}

static size_t detect_by_best_class(const struct detector *detector) {
    size_t classes = detector->class_count, places = (size_t)detector->attrs->classes_per_detection, count = 0;
    for (size_t box = 0; box < detector->box_count; box++) {
        load_class_scores(detector, box);
        size_t best = take_highest(detector->class_scores, classes);
        enter_box(detector, (struct detection){box, best < classes ? best : 0});
    }
    for (; count < (size_t)detector->attrs->max_detections && !pool_is_stopped(detector->evaluation->pool); count++) {
        size_t box = take_best_box(detector);
        if (box == detector->box_count)
            break;
        load_class_scores(detector, box);
        for (size_t i = 0; i < places && !pool_is_stopped(detector->evaluation->pool); i++) {
            size_t best = take_highest(detector->class_scores, classes);
            if (best == classes)
                break;
            store_detection(detector, count * places + i, (struct detection){box, best});
        }
    }
    return count;
}

/* Inserts it among the `count` kept detections, which are in order of score, and returns its place. */
static size_t keep_in_order(const struct detector *detector, size_t count, struct detection detection) {
    size_t place = count;
    for (; place > 0 && rounded_score(detector, detector->kept[place - 1]) < rounded_score(detector, detection);
         place--)
        detector->kept[place] = detector->kept[place - 1];
    detector->kept[place] = detection;
    return place;
}

static size_t detect_per_class(const struct detector *detector) {
    size_t most = (size_t)detector->attrs->max_detections, count = 0;
    for (size_t class_index = 0; class_index < detector->class_count && detector->box_count > 0; class_index++) {
        for (size_t box = 0; box < detector->box_count; box++)
            enter_box(detector, (struct detection){box, class_index});
        for (int32_t i = 0; i < detector->attrs->detections_per_class && !pool_is_stopped(detector->evaluation->pool);
             i++) {
            size_t box = take_best_box(detector);
            if (box == detector->box_count ||
                keep_in_order(detector, count, (struct detection){box, class_index}) == most)
                break;
            count = min_size(count + 1, most);
        }
    }
    for (size_t i = 0; i < count; i++)
        store_detection(detector, i, detector->kept[i]);
    return count;
}

static assay_status detect_reference(const struct evaluation *evaluation) {
    const struct detect_attrs *attrs = evaluation->node->attrs;
    const assay_shape *scores = &evaluation->inputs[DETECT_SCORES].type.shape;
    struct detector detector = {.evaluation = evaluation,
                                .attrs = attrs,
                                .box_count = (size_t)scores->dims[1],
                                .class_count = (size_t)attrs->class_count,
                                .score_width = (size_t)scores->dims[2],
                                .kept = evaluation->scratch};
    detector.boxes = (struct box *)(detector.kept + attrs->max_detections + 1);
    detector.contenders = (float *)(detector.boxes + detector.box_count);
    detector.class_scores = detector.contenders + detector.box_count;
    for (size_t output = 0; output < DETECT_OUTPUT_COUNT; output++)
        for (size_t i = 0; i < evaluation->outputs[output].count; i++)
            store_estimate(&evaluation->outputs[output], i, (struct estimate){0, 0});
    decode_boxes(&detector);
    size_t count = attrs->per_class ? detect_per_class(&detector) : detect_by_best_class(&detector);
    evaluation->outputs[DETECTED_COUNT].cells[0].real = (double)count;
    return ASSAY_OK;
}

static const struct attr_field DETECT_FIELDS[] = {
    ATTR_FIELD(struct detect_attrs, class_count, ATTR_INT),
    ATTR_FIELD(struct detect_attrs, max_detections, ATTR_INT),
    ATTR_FIELD(struct detect_attrs, per_class, ATTR_BOOL),
    ATTR_FIELD(struct detect_attrs, detections_per_class, ATTR_INT),
    ATTR_FIELD(struct detect_attrs, classes_per_detection, ATTR_INT),
    ATTR_FIELD(struct detect_attrs, score_threshold, ATTR_FLOAT),
    ATTR_FIELD(struct detect_attrs, overlap_threshold, ATTR_FLOAT),
    ATTR_FIELD(struct detect_attrs, y_scale, ATTR_FLOAT),
    ATTR_FIELD(struct detect_attrs, x_scale, ATTR_FLOAT),
    ATTR_FIELD(struct detect_attrs, height_scale, ATTR_FLOAT),
    ATTR_FIELD(struct detect_attrs, width_scale, ATTR_FLOAT),
    {0},
};

const struct op op_detect = {
    .name = "detect",
    .min_inputs = DETECT_INPUT_COUNT,
    .max_inputs = DETECT_INPUT_COUNT,
    .max_outputs = DETECT_OUTPUT_COUNT,
    .attrs_size = sizeof(struct detect_attrs),
    .fields = DETECT_FIELDS,
    .infer_types = detect_types,
    .infer_shapes = detect_shapes,
    .reference = detect_reference,
    .scratch_bytes = detect_scratch_bytes,
};
