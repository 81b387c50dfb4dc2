#include "backends/cpu/lower.h"
#include "ops/attention.h"

enum {
    /* Up to so many queries, packing a head's keys and values costs more than it saves. */
    MOST_UNPACKED_QUERIES = 3,
    /* The scores of a block leave most of the second-level cache to the keys and values. */
    SCORE_BLOCK_BYTES = 128 << 10,
    FEWEST_BLOCK_QUERIES = 3 * TILE_ROWS,
    /* Each task packs its head anew, so heads are divided only as far as the threads need. */
    TASKS_PER_THREAD = 3,
};

_Static_assert(HEAD_LOOPS + 1 == ATTENTION_LOOPS, "the loops over heads, then that over queries");

static struct attention_strides strides_of(const struct attention_layout *layout) {
    struct attention_strides strides = {.query = (size_t)layout->strides[HEAD_LOOPS],
                                        .key = (size_t)layout->key_stride,
                                        .column = (size_t)layout->column_stride};
    for (int loop = 0; loop < HEAD_LOOPS; loop++)
        strides.heads[loop] = (size_t)layout->strides[loop];
    return strides;
}

/* Returns the number of tasks. */
static size_t divide_queries(const struct lowering *lowering, struct attention_params *params, size_t heads) {
    size_t threads = pool_size(lowering->pool), tiles = divide_up(params->queries, TILE_ROWS);
    size_t parts = threads == 1 ? 1 : divide_up(threads * TASKS_PER_THREAD, heads);
    size_t tile_cost = TILE_ROWS * params->keys * (params->depth + params->width) / kernels_of(lowering)->lanes;
    size_t task_tiles = min_size(divide_up(tiles, parts), most_items_per_task(tile_cost));
    params->task_queries = max_size(task_tiles * TILE_ROWS, FEWEST_BLOCK_QUERIES);
    size_t fitting = SCORE_BLOCK_BYTES / (params->score_stride * sizeof(float));
    size_t most = min_size(max_size(fitting, FEWEST_BLOCK_QUERIES), MOST_BLOCK_QUERIES);
    params->block_queries = even_part(min_size(params->task_queries / TILE_ROWS, tiles), most / TILE_ROWS) * TILE_ROWS;
    return heads * divide_up(params->queries, params->task_queries);
}

static size_t scratch_floats(const struct attention_params *params, size_t panel_width) {
    size_t packed =
        round_up(params->keys, panel_width) * params->depth + round_up(params->width, panel_width) * params->keys;
    return (params->block_queries + 1) * params->score_stride + (params->packs ? packed : 0);
}

bool lower_attention(struct lowering *lowering) {
    const struct attention_attrs *attrs = lowering->node->attrs;
    const struct cpu_kernels *kernels = kernels_of(lowering);
    struct attention_params params = {
        .queries = (size_t)attrs->extents[HEAD_LOOPS],
        .keys = (size_t)attrs->keys,
        .depth = (size_t)attrs->depth,
        .width = (size_t)attrs->width,
        .score_stride = staggered((size_t)attrs->keys),
        .scale = attrs->scale,
        .filler = attrs->filler,
        .fills_where = attrs->fills_where,
        .zeroes_nan = attrs->zeroes_nan,
    };
    size_t heads = 1;
    for (int loop = 0; loop < HEAD_LOOPS; loop++)
        heads *= params.heads[loop] = (size_t)attrs->extents[loop];

    struct launch launch =
        LAUNCH(kernels->attention, params, divide_queries(lowering, &params, heads), lowering_output(lowering, 0));
    params.strides[ATTEND_Y] = strides_of(&attrs->layouts[ATTENTION_RESULT]);
    for (size_t i = 0; i < ATTENTION_RESULT; i++) {
        size_t element_size = i == ATTENTION_CONDITION ? 1 : sizeof(float);
        params.strides[ATTEND_QUERY + i] = strides_of(&attrs->layouts[i]);
        launch.operands[ATTEND_QUERY + i] =
            place_at(lowering_input(lowering, i), (size_t)attrs->layouts[i].offset * element_size);
    }
    params.packs = params.queries > MOST_UNPACKED_QUERIES || params.strides[ATTEND_KEY].column != 1 ||
                   params.strides[ATTEND_VALUE].column != 1;
    launch.thread_scratch_bytes = scratch_floats(&params, kernels->panel_width) * sizeof(float);
    lowering->step->kernel = "attention";
    lowering_launch(lowering, launch);
    return true;
}
