/* An element-wise function of few bits is a table, which the reference fills in. */
#ifndef BACKENDS_COMMON_TABULATE_H
#define BACKENDS_COMMON_TABULATE_H

#include "plan/backend.h"

/* The node's results if it had only `count` inputs from `first` on: one of 8 or 16 bits, or two of 8. Their bits index
 * the table, the first one's being the higher. SPACE_NONE if it could not be made. */
struct place tabulate_node(struct lowering *lowering, size_t first, size_t count);

#endif
