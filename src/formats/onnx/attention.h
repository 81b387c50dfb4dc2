/* The one composition of attention, and the pieces that its operators share.
 *
 * Heads are [batch, heads, length, size]. Packed heads are [batch, length, heads * size]. Scores, and the masks and
 * biases that broadcast to them, are [batch, heads, queries, keys]. */
#ifndef FORMATS_ONNX_ATTENTION_H
#define FORMATS_ONNX_ATTENTION_H

#include "formats/compose.h"
#include "formats/onnx/node.h"

/* ---- Heads ---- */

/* A required attribute that counts heads. At least 1, also where it has failed the builder. */
int32_t onnx_head_count(struct node_import *node, const char *name);

/* Cuts the last axis into [heads, size]. */
struct value *heads_unpack(struct builder *builder, struct value *packed, int64_t heads);
/* From packed heads, and back. */
struct value *heads_split(struct builder *builder, struct value *packed, int64_t heads);
struct value *heads_merge(struct builder *builder, struct value *x);
/* The same for an operand that is packed if its rank is 3, and for a result that is packed if `like` is. */
struct value *heads_split_if_packed(struct builder *builder, struct value *x, int64_t heads);
struct value *heads_merge_if_packed(struct builder *builder, struct value *x, struct value *like, int64_t heads);
/* heads_unpack if the rank is 3. `heads` is a vector of one. */
struct value *heads_unpack_if_packed(struct builder *builder, struct value *x, struct value *heads);
/* Input `past_key` and the past value after it must come together. */
void heads_check_past(struct node_import *node, size_t past_key);
/* The past, which may be NULL, followed by the new positions. */
struct value *heads_append(struct builder *builder, struct value *past, struct value *x);

struct projections {
    struct value *query, *key, *value;
};
/* Cuts an axis in three: by `sizes`, or equally if that is NULL. */
struct projections projections_split(struct builder *builder, struct value *x, int32_t axis, struct value *sizes);

/* ---- Masks ---- */

/* One number for each sequence, as int64 [batch, 1, 1, 1]. */
struct value *attention_per_sequence(struct builder *builder, struct value *numbers);
/* `offset` + 0, 1, 2 ... down the axis of the queries. The offset may be NULL, or one for each sequence. */
struct value *attention_query_positions(struct builder *builder, struct value *query, struct value *offset);
/* 0, 1, 2 ... along the axis of the keys. */
struct value *attention_key_positions(struct builder *builder, struct value *key);

enum { UNBOUNDED = -1 };
/* Where a key lies at most `before` positions before a query and `after` after it; NULL if both are UNBOUNDED. */
struct value *attention_window(struct builder *builder, struct value *queries, struct value *keys, int64_t before,
                               int64_t after);
/* Where both masks hold. NULL is a mask that holds everywhere. */
struct value *attention_both(struct builder *builder, struct value *a, struct value *b);
/* `bias` where the mask holds, and `filler` elsewhere. NULL is a bias of zeros, as an operand and as the result. */
struct value *attention_mask_bias(struct builder *builder, struct value *bias, struct value *mask, assay_dtype dtype,
                                  double filler);

/* ---- Attention ---- */

/* All of one dtype. Callers widen 16-bit floats, so that scores cannot overflow and the result is rounded once. */
struct attention {
    struct value *query, *key, *value; /* heads; several of the query's may share one of the others' */
    float scale;                       /* 0 for 1 / sqrt(size) */
    float softcap;                     /* 0 for none */
    struct value *bias;                /* optional */
    struct value *sinks;               /* optional: for each head, the score of one more key, whose value is zero */
    bool zeroes_blind_rows;            /* a query whose bias is -infinity throughout gives zeros, not NaN */
};

/* The stages from the scores to the result. Those that nobody uses cost nothing. */
struct attended {
    struct value *products, *capped, *biased, *weights, *result;
};
struct attended attend(struct builder *builder, const struct attention *attention);

/* x * scale, or x / sqrt(size) if the scale is 0. */
struct value *attention_scale(struct builder *builder, struct value *x, float scale, struct value *size);
/* The two products, for an operator with stages of its own in between. */
struct value *attention_scores(struct builder *builder, struct value *query, struct value *key, float scale);
struct value *attention_mix(struct builder *builder, struct value *weights, struct value *value);

/* ---- Rotary embedding ---- */

struct rotation {
    struct value *cosines, *sines; /* broadcast to the heads, with one element along the last axis for each pair */
    bool interleaved;              /* a pair is two neighbours, rather than one element from each half */
    struct value *width;           /* how many elements turn, as a vector of one; NULL for all */
};
struct value *heads_rotate(struct builder *builder, struct value *x, const struct rotation *rotation);

#endif
