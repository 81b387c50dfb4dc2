/* Which variants of the kernels a model uses. */
#ifndef AOT_VARIANTS_H
#define AOT_VARIANTS_H

#include "aot/generate.h"
#include "aot/text.h"
#include "aot/tokens.h"

/* Defines the sets of kernels/variants.h. `steps` is the text in which all launches' parameters were printed. */
void print_variants(const struct generation_request *request, struct scanner steps, struct text *text);

#endif
