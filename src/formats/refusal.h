/* Why an importer cannot take a node. */
#ifndef FORMATS_REFUSAL_H
#define FORMATS_REFUSAL_H

#include "graph/builder.h"

/* For a node that is valid in its format. Sets *refusal to a text in the builder's arena, unless it holds an earlier
 * reason. */
void note_refusal(struct builder *builder, const char **refusal, const char *format, va_list arguments);

/* The value of a node's setting; or 0, failing the builder, if it does not fit. `kind` is the format's word for one. */
int32_t narrow_setting(struct builder *builder, const char *kind, const char *name, int64_t value);

#endif
