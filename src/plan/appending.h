/* Inserting into a sequence copies it. So a loop whose body only appends to one hands each turn an empty sequence,
 * keeps what comes back in the result's slot, and joins those pieces once at the end. */
#ifndef PLAN_APPENDING_H
#define PLAN_APPENDING_H

#include "plan/executor.h"

/* Whether the body does nothing else with its carried value `index`. */
bool only_appends(const struct routine *body, size_t index);
struct tensor empty_sequence(void);

/* The first piece replaces what the slot held. Until they are joined, its tensor is no sequence. */
MUST_USE assay_status pieces_add(struct executor *executor, struct slot *slot, const struct tensor *piece,
                                 bool is_first, assay_error *error);
MUST_USE assay_status pieces_join(struct executor *executor, struct slot *slot, assay_error *error);

#endif
