/* Non-maximum suppression: the best boxes of each class, less those that overlap a better one. */
#include "base/arithmetic.h"
#include "ops/boxes.h"
#include "ops/indexing.h"
#include "ops/ranking.h"

static assay_status suppress_types(const struct node *node, assay_error *error) {
    for (size_t i = 0; i < node->input_count; i++)
        if (i != SUPPRESS_LIMIT && node->inputs[i] && !dtype_is_float(node->inputs[i]->type.dtype))
            return FAIL(error, ASSAY_BAD_MODEL, "input %zu must hold floats, not %s", i,
                        assay_dtype_name(node->inputs[i]->type.dtype));
    set_output_dtype(node, 0, ASSAY_INT64);
    return check_index_types(node, INPUT(SUPPRESS_LIMIT), error);
}

static assay_status suppress_shapes(const struct node *node, assay_error *error) {
    const assay_shape *boxes = input_shape(node, SUPPRESS_BOXES), *scores = input_shape(node, SUPPRESS_SCORES);
    if (scores->rank != 3 || !shape_equal(boxes, &(assay_shape){3, {scores->dims[0], scores->dims[2], BOX_SIZE}}))
        return FAIL(error, ASSAY_BAD_MODEL, "boxes of shape %s do not fit scores of shape %s", shape_text(boxes).text,
                    shape_text(scores).text);
    /* An empty one counts as left out. */
    for (size_t i = SUPPRESS_LIMIT; i < node->input_count; i++)
        if (node->inputs[i] && shape_count(input_shape(node, i)) > 1)
            return FAIL(error, ASSAY_BAD_MODEL, "input %zu must be one number, not of shape %s", i,
                        shape_text(input_shape(node, i)).text);
    const struct value *limit = node_input(node, SUPPRESS_LIMIT);
    int64_t most = limit && shape_count(&limit->type.shape) ? constant_integer(limit, 0) : 0;
    *output_shape(node, 0) = (assay_shape){3, {scores->dims[0], scores->dims[1], clamp_int(most, 0, scores->dims[2])}};
    return ASSAY_OK;
}

static size_t suppress_scratch_bytes(const struct node *node) {
    return (size_t)input_shape(node, SUPPRESS_SCORES)->dims[2] * sizeof(size_t) +
           (size_t)output_shape(node, 0)->dims[2] * sizeof(struct box);
}

static struct box read_box(const union cell *cells, bool centred) {
    struct box box;
    for (size_t axis = 0; axis < 2; axis++) {
        float first = (float)cells[axis].real, second = (float)cells[2 + axis].real;
        box.low[axis] = centred ? first - second / 2 : fminf(first, second);
        box.high[axis] = centred ? first + second / 2 : fmaxf(first, second);
    }
    return box;
}

/* The boxes that score above the threshold, for one class of one image. */
static struct ranking rank_candidates(const struct evaluation *evaluation, size_t row, size_t *memory) {
    const struct wide_tensor *scores = &evaluation->inputs[SUPPRESS_SCORES];
    const struct wide_tensor *threshold = &evaluation->inputs[SUPPRESS_SCORE];
    size_t count = (size_t)scores->type.shape.dims[2];
    struct ranking ranking = ranking_of_elements(scores, row * count, 1, memory);
    ranking.descending = true;
    for (size_t box = 0; box < count; box++)
        if (threshold->count ? ranking.cells[box].real > threshold->cells->real : !isnan(ranking.cells[box].real))
            ranking.items[ranking.count++] = box;
    ranking_start(&ranking);
    return ranking;
}

static float overlap_threshold(const struct evaluation *evaluation) {
    const struct wide_tensor *threshold = &evaluation->inputs[SUPPRESS_OVERLAP];
    return threshold->count ? (float)threshold->cells->real : 0;
}

static bool overlaps_any(const struct box *box, const struct box *others, size_t count, float threshold) {
    for (size_t i = 0; i < count; i++)
        if (box_overlap(box, &others[i]) > threshold)
            return true;
    return false;
}

static void suppress_row(void *context, size_t row, size_t thread) {
    const struct evaluation *evaluation = context;
    size_t *memory = (size_t *)((char *)evaluation->scratch + thread * evaluation->scratch_stride);
    const struct suppress_attrs *attrs = evaluation->node->attrs;
    const assay_shape *scores = &evaluation->inputs[SUPPRESS_SCORES].type.shape;
    size_t box_count = (size_t)scores->dims[2], image = row / (size_t)scores->dims[1];
    size_t places = (size_t)evaluation->outputs[0].type.shape.dims[2], count = 0;
    const union cell *boxes = evaluation->inputs[SUPPRESS_BOXES].cells + image * box_count * BOX_SIZE;
    union cell *chosen = evaluation->outputs[0].cells + row * places;
    struct box *kept = (struct box *)(memory + box_count);
    for (struct ranking ranking = rank_candidates(evaluation, row, memory); ranking.count > 0 && count < places;) {
        if (pool_is_stopped(evaluation->pool))
            break;
        size_t best = ranking_take(&ranking);
        kept[count] = read_box(boxes + best * BOX_SIZE, attrs->centred);
        if (!overlaps_any(&kept[count], kept, count, overlap_threshold(evaluation)))
            chosen[count++].integer = (int64_t)best;
    }
    while (count < places)
        chosen[count++].integer = -1;
}

static assay_status suppress_reference(const struct evaluation *evaluation) {
    float threshold = overlap_threshold(evaluation);
    if (!(threshold >= 0 && threshold <= 1))
        return FAIL(evaluation->error, ASSAY_BAD_INPUT, "the overlap threshold is %g, outside [0, 1]", threshold);
    pool_run(evaluation->pool, suppress_row, (void *)evaluation, shape_span(&evaluation->outputs[0].type.shape, 0, 2));
    return ASSAY_OK;
}

static const struct attr_field SUPPRESS_FIELDS[] = {ATTR_FIELD(struct suppress_attrs, centred, ATTR_BOOL), {0}};

const struct op op_suppress = {
    .name = "suppress",
    .min_inputs = 2,
    .max_inputs = SUPPRESS_INPUT_COUNT,
    .attrs_size = sizeof(struct suppress_attrs),
    .fields = SUPPRESS_FIELDS,
    .shape_operands = INPUT(SUPPRESS_LIMIT),
    .infer_types = suppress_types,
    .infer_shapes = suppress_shapes,
    .reference = suppress_reference,
    .scratch_bytes = suppress_scratch_bytes,
};
