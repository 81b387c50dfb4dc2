/* A model that comes from no file. */
#ifndef FORMATS_BUILT_H
#define FORMATS_BUILT_H

#include "formats/import.h"
#include "graph/builder.h"

/* Lists a node, and makes it the source of what the builder builds next. The names are borrowed. */
const struct source_node *built_add_source(struct imported_model *model, struct builder *builder, const char *name,
                                           const char *op_type);
/* Gives the model the builder's graph, and declares that graph's inputs and outputs, which must have
 * names. State is left out. */
MUST_USE assay_status built_finish(struct imported_model *model, struct builder *builder, const char *format);

#endif
