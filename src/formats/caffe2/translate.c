/* One node: finding its importer, running it, and noting why it is unsupported. */
#include "formats/caffe2/node.h"
#include "formats/import.h"

#include <inttypes.h>
#include <string.h>

/* Arguments that choose an implementation. Caffe2's Python helpers also put "order" and "is_test" on operators that
 * have no use for them. */
static const char *const HINTS[] = {
    "algo",
    "convolution_transform_strategy",
    "cudnn_exhaustive_search",
    "cudnn_state",
    "deterministic",
    "enable_tensor_core",
    "engine",
    "exhaustive_search",
    "float16_compute",
    "force_algo",
    "force_algo_dgrad",
    "force_algo_fwd",
    "force_algo_wgrad",
    "is_test",
    "net_pos",
    "order",
    "shared_buffer",
    "use_cudnn",
    "use_gpu_engine",
    "ws_nbytes_limit",
};

static const char RECOMMENDER[] = "recommender operators are not supported";

/* Parts of the names of the families that are left out. */
static const struct {
    const char *part, *reason;
} LEFT_OUT[] = {
    {"Int8", "Caffe2's Int8 operators are not supported"},
    {"Sparse", RECOMMENDER},
    {"Lengths", RECOMMENDER},
    {"Embedding", RECOMMENDER},
    {"GatherRanges", RECOMMENDER},
    {"BatchOneHot", RECOMMENDER},
    {"BatchBoxCox", RECOMMENDER},
    {"Bucketize", RECOMMENDER},
    {"FillExamplesWithIndicator", RECOMMENDER},
};

const struct caffe2_operator *caffe2_find_operator(const char *type) {
    static const struct caffe2_operator *const FAMILIES[] = {CAFFE2_FILLS, CAFFE2_LAYERS, CAFFE2_ELEMENTWISE,
                                                             CAFFE2_MOVEMENTS, CAFFE2_REDUCTIONS};
    for (size_t i = 0; i < COUNT_OF(FAMILIES); i++)
        for (const struct caffe2_operator *row = FAMILIES[i]; row->name; row++)
            if (strcmp(row->name, type) == 0)
                return row;
    return NULL;
}

static const char *why_unknown(const char *type) {
    for (size_t i = 0; i < COUNT_OF(LEFT_OUT); i++)
        if (strstr(type, LEFT_OUT[i].part))
            return LEFT_OUT[i].reason;
    return UNKNOWN_OPERATOR;
}

static assay_status check_arity(const struct caffe2_node *node, const struct caffe2_operator *row, assay_error *error) {
    if (node->input_count < row->min_inputs)
        return FAIL(error, ASSAY_BAD_MODEL, "input %zu is missing", node->input_count);
    if (node->input_count > row->max_inputs)
        return FAIL(error, ASSAY_BAD_MODEL, "it has %zu inputs, but takes at most %" PRIu32, node->input_count,
                    row->max_inputs);
    return node->output_count ? ASSAY_OK : FAIL(error, ASSAY_BAD_MODEL, "it has no output");
}

/* Every output must be a new value, which can take its name. */
static void finish_outputs(struct caffe2_node *node) {
    for (size_t i = 0; i < node->output_count && node->builder->status == ASSAY_OK; i++) {
        if (!node->outputs[i] && node->is_read[i])
            caffe2_refuse(node, "output %zu is not supported", i);
        else if (node->outputs[i] && node->outputs[i]->name)
            node->outputs[i] = BUILD(node->builder, &op_identity, NULL, node->outputs[i]);
    }
}

void caffe2_translate(struct caffe2_node *node) {
    const struct caffe2_operator *row = node->custom ? &CAFFE2_CUSTOM : caffe2_find_operator(node->op->type);
    if (!row) {
        node->refusal = why_unknown(node->op->type);
        return;
    }
    node->builder->status = check_arity(node, row, node->builder->error);
    if (node->builder->status != ASSAY_OK)
        return;
    node->variant = row->variant;
    node->rank = row->traits & KEEPS_RANK ? node->input_ranks[0] : ASSAY_OPEN;
    node->outputs[0] = row->import(node);
    for (size_t i = 0; i < COUNT_OF(HINTS); i++)
        caffe2_dismiss(node, HINTS[i]);
    for (size_t i = 0; i < node->op->arguments.count; i++)
        if (!node->op->arguments.items[i].was_read)
            caffe2_refuse(node, "argument \"%s\" is not supported", node->op->arguments.items[i].name);
    finish_outputs(node);
}
