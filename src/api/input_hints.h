/* What shapes and values a model's inputs must have for it to run, as far as its graph and its names show. */
#ifndef API_INPUT_HINTS_H
#define API_INPUT_HINTS_H

#include "base/map.h"
#include "formats/import.h"

struct input_hints {
    const struct value_range *ranges; /* by input: the random values that suit it */
    const struct weighted_sizes *sizes;
    int64_t open_size; /* one for the whole model, so that dimensions which must match across inputs do */
    struct map leading_names;
    bool has_open_batch, has_past;
};

/* For all inputs at once, in one pass over the graph. The hints lie in the model's arena. */
MUST_USE assay_status input_hints_find(const struct imported_model *model, struct input_hints *hints,
                                       assay_error *error);

/* Gives each open dimension of `shape`, which is meant for the input `index`, a size. */
void input_hints_settle(const struct input_hints *hints, const assay_value_info *input, size_t index,
                        assay_shape *shape);

#endif
