/* The parameters of the attention kernel. ops/attention.h gives their meaning. */
#ifndef BACKENDS_CPU_KERNELS_ATTENTION_PARAMS_H
#define BACKENDS_CPU_KERNELS_ATTENTION_PARAMS_H

#include "backends/cpu/kernels/params.h"

/* Operands. The last two may be absent. */
enum { ATTEND_Y, ATTEND_QUERY, ATTEND_KEY, ATTEND_VALUE, ATTEND_BIAS, ATTEND_CONDITION, ATTEND_OPERANDS };

enum { HEAD_LOOPS = 4, MOST_BLOCK_QUERIES = 48 };

struct attention_strides {
    size_t heads[HEAD_LOOPS];
    size_t query, key, column;
};

/* A head is all queries that share keys and values, and a task some of one head's. The scratch memory holds the scores
 * of a block of queries and one row more, and then, if it packs them, the head's keys and values in panels. */
struct attention_params {
    size_t heads[HEAD_LOOPS];
    struct attention_strides strides[ATTEND_OPERANDS];
    size_t queries, keys, depth, width;
    size_t task_queries, block_queries, score_stride;
    float scale, filler;
    bool fills_where, zeroes_nan;
    bool packs; /* if not, the columns of keys and values are adjacent */
};

#endif
