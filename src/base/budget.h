/* An allocator that holds another to a limit on the bytes in use. */
#ifndef BASE_BUDGET_H
#define BASE_BUDGET_H

#include "base/memory.h"

/* What it asks of the other for each block, besides the block itself. */
enum { BUDGET_OVERHEAD = CACHE_LINE };

/* `limited` and its copies serve until it has been closed and its last block released. */
MUST_USE assay_status budget_open(const assay_allocator *source, size_t limit, assay_allocator *limited,
                                  assay_error *error);
void budget_close(const assay_allocator *limited);

/* These take any allocator: one without a budget has a limit of 0, and is its own source. */
size_t budget_limit(const assay_allocator *allocator);
const assay_allocator *budget_source(const assay_allocator *allocator);
/* Returns `status`. If the limit is why memory ran out during `activity` ("loading"), adds that to the message. */
assay_status budget_explain(const assay_allocator *allocator, const char *activity, assay_status status,
                            assay_error *error);

#endif
