/* Why an importer cannot take a node that is valid in its format. */
#ifndef FORMATS_REFUSAL_H
#define FORMATS_REFUSAL_H

#include "graph/builder.h"

/* Sets *refusal to a text in the builder's arena, unless it holds an earlier reason. */
void note_refusal(struct builder *builder, const char **refusal, const char *format, va_list arguments);

#endif
