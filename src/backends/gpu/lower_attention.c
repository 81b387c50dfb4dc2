/* Attention as two products with a softmax between them, for as many queries at a time as their scores fit. */
#include "backends/gpu/product.h"
#include "base/arithmetic.h"
#include "ops/attention.h"

#include "backends/gpu/kernels/products/attention_params.h"

#include <stdio.h>

enum { QUERY_LOOP = ATTENTION_LOOPS - 1, MOST_SCORES = 1 << 24, GPU_ROW_ITEMS = 32 };

_Static_assert((int)SCORE_LOOPS == (int)ATTENTION_LOOPS && (int)QUERY_LOOP <= (int)MOST_BATCH_LOOPS,
               "the kernels have all of attention's loops");

/* The scores of `queries` queries of each head. */
static struct attention_layout score_layout(const struct attention_attrs *attrs, int32_t queries) {
    struct attention_layout layout = {.strides[QUERY_LOOP] = attrs->keys};
    for (int loop = QUERY_LOOP; loop-- > 0;)
        layout.strides[loop] = layout.strides[loop + 1] * (loop + 1 == QUERY_LOOP ? queries : attrs->extents[loop + 1]);
    return layout;
}

static void describe_heads(const struct attention_attrs *attrs, struct product_params *params,
                           const struct attention_layout *y, const struct attention_layout *x,
                           const struct attention_layout *weights) {
    params->x_stride = x->strides[QUERY_LOOP];
    params->y_stride = y->strides[QUERY_LOOP];
    for (int loop = QUERY_LOOP; loop-- > 0;)
        (void)add_batch_loop(params, (struct batch_loop){.extent = attrs->extents[loop],
                                                         .x = x->strides[loop],
                                                         .y = y->strides[loop],
                                                         .weights = weights->strides[loop]});
}

static struct place place_of_query(const struct lowering *lowering, size_t tensor, int32_t query) {
    const struct attention_layout *layout = &((const struct attention_attrs *)lowering->node->attrs)->layouts[tensor];
    struct place place = tensor == ATTENTION_RESULT ? lowering_output(lowering, 0) : lowering_input(lowering, tensor);
    size_t element = (size_t)layout->offset + (size_t)query * (size_t)layout->strides[QUERY_LOOP];
    return place_at(place, element * (tensor == ATTENTION_CONDITION ? 1 : sizeof(float)));
}

static void launch_weighing(struct lowering *lowering, struct place scores, int32_t first, int32_t queries) {
    const struct attention_attrs *attrs = lowering->node->attrs;
    struct place bias = place_of_query(lowering, ATTENTION_BIAS, first);
    struct place condition = place_of_query(lowering, ATTENTION_CONDITION, first);
    struct weighing_params params = {
        .keys = attrs->keys,
        .scale = attrs->scale,
        .filler = attrs->filler,
        .has_bias = bias.space != SPACE_NONE,
        .has_condition = condition.space != SPACE_NONE,
        .fills_where = attrs->fills_where,
        .zeroes_nan = attrs->zeroes_nan,
    };
    size_t rows = 1;
    for (int loop = 0; loop < ATTENTION_LOOPS; loop++) {
        params.extents[loop] = loop == QUERY_LOOP ? queries : attrs->extents[loop];
        params.bias_strides[loop] = attrs->layouts[ATTENTION_BIAS].strides[loop];
        params.condition_strides[loop] = attrs->layouts[ATTENTION_CONDITION].strides[loop];
        rows *= (size_t)params.extents[loop];
    }
    const struct device_limits *limits = limits_of(lowering);
    size_t items = limits->is_cpu ? 1 : GPU_ROW_ITEMS;
    struct prelude prelude;
    (void)snprintf(prelude.text, sizeof prelude.text, "#define LANES %d\n#define ITEMS %zu\n", vector_lanes(lowering),
                   items);
    gpu_launch(lowering, (struct gpu_launch){"products/attention.cl",
                                             prelude.text,
                                             "weigh_scores",
                                             &params,
                                             sizeof params,
                                             {{rows}, {items}},
                                             {scores, bias, condition}});
}

bool gpu_lower_attention(struct lowering *lowering) {
    if (!is_float_product(lowering->node, NULL))
        return false;
    const struct attention_attrs *attrs = lowering->node->attrs;
    const struct attention_layout *layouts = attrs->layouts;
    const struct attention_layout *key = &layouts[ATTENTION_KEY], *value = &layouts[ATTENTION_VALUE];
    size_t keys = (size_t)attrs->keys, queries = (size_t)attrs->extents[QUERY_LOOP], query_scores = keys;
    for (int loop = 0; loop < QUERY_LOOP; loop++)
        query_scores *= (size_t)attrs->extents[loop];
    if (query_scores > INT32_MAX)
        return false;
    size_t blocks = divide_up(queries, max_size(MOST_SCORES / query_scores, 1)), block = divide_up(queries, blocks);

    struct attention_layout between = score_layout(attrs, (int32_t)block);
    struct product scoring = dense_product(block, keys, (size_t)attrs->depth);
    describe_heads(attrs, &scoring.params, &between, &layouts[ATTENTION_QUERY], key);
    product_prepare(lowering, &scoring,
                    (struct weight_source){{place_of_query(lowering, ATTENTION_KEY, 0)},
                                           {.column_stride = key->key_stride, .depth_stride = key->column_stride}});
    struct product mixing = dense_product(block, (size_t)attrs->width, keys);
    describe_heads(attrs, &mixing.params, &layouts[ATTENTION_RESULT], &between, value);
    product_prepare(lowering, &mixing,
                    (struct weight_source){{place_of_query(lowering, ATTENTION_VALUE, 0)},
                                           {.column_stride = value->column_stride, .depth_stride = value->key_stride}});

    struct place scores = lowering_scratch(lowering, block * query_scores * sizeof(float));
    for (size_t i = 0; i < blocks; i++) {
        /* The last block overlaps the one before it, so that all have one shape. */
        int32_t first = (int32_t)min_size(i * block, queries - block);
        product_launch(lowering, &scoring,
                       (struct product_operands){.y = scores, .x = place_of_query(lowering, ATTENTION_QUERY, first)});
        launch_weighing(lowering, scores, first, (int32_t)block);
        product_launch(lowering, &mixing,
                       (struct product_operands){.y = place_of_query(lowering, ATTENTION_RESULT, first), .x = scores});
    }
    lowering->step->kernel = "attention";
    return true;
}
