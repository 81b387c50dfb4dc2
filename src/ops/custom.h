/* Operators that the user supplies. Each node gets a record of its own, which holds its attributes. */
#ifndef OPS_CUSTOM_H
#define OPS_CUSTOM_H

#include "base/file.h"
#include "graph/builder.h"

#include <assay/custom.h>

struct custom_operators LIST_OF(assay_custom_operator);
struct custom_attributes LIST_OF(assay_attribute);

/* Checks the user's structs, and copies them and their names. */
MUST_USE assay_status custom_operators_copy(const assay_custom_operator *const *given, size_t count,
                                            struct arena *arena, struct custom_operators *operators,
                                            assay_error *error);
/* NULL if there is none of that name. */
const assay_custom_operator *custom_operator_find(const struct custom_operators *operators, const char *name);

/* What a file says of a node. The attributes and the options must live as long as the graph. */
struct custom_node {
    const assay_custom_operator *definition;
    struct custom_attributes attributes;
    struct bytes options;
    struct value *const *inputs;
    size_t input_count, output_count;
    assay_dtype output_dtypes[ASSAY_CUSTOM_MAX_OPERANDS]; /* ASSAY_NO_DTYPE: that of input 0 */
};

/* Stores the results in `outputs`, unless the builder fails. */
void custom_build(struct builder *builder, const struct custom_node *node, struct value **outputs);

#endif
