/* FlexBuffers, the schemaless encoding in which TFLite's custom operators keep their options. */
#ifndef FORMATS_FLEXBUFFER_H
#define FORMATS_FLEXBUFFER_H

#include "ops/custom.h"

/* The number or bool under `key` in the map at the buffer's root. False if there is none, or the bytes are no map. */
MUST_USE bool flexbuffer_find_number(struct bytes buffer, const char *key, double *number);
/* The numbers, strings and vectors of numbers in that map; whatever else is left out. False if memory has run out. */
MUST_USE bool flexbuffer_read_map(struct bytes buffer, struct arena *arena, struct custom_attributes *entries);

#endif
