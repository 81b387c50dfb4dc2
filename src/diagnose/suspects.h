/* What is known of each node while a difference from another runtime is narrowed down. */
#ifndef DIAGNOSE_SUSPECTS_H
#define DIAGNOSE_SUSPECTS_H

#include "base/map.h"
#include "diagnose/contest.h"

#include <string.h>

struct suspect {
    bool is_set_aside; /* it has a part in a fault, and is in no further piece */
    bool is_amplifier; /* of rounding, and is in no further sweep */
    bool is_tried;     /* a piece with it was run, and agreed */
    bool is_sorted;    /* its kind of operator has had a sweep of its own */
    bool is_marked;    /* for the function in hand */
    /* Where the node ends a fault, that; otherwise its result, if that was seen to agree. */
    assay_step_verdict *verdict;
    assay_runtime_fault *fault;
};

struct search {
    struct contestants contestants;
    struct arena *arena; /* the result's */
    assay_narrowing *result;
    struct suspect *suspects;                       /* by place */
    struct map makers;                              /* from a tensor's name to its suspect */
    struct LIST_OF(const assay_step_info *) faults; /* in the order in which they were found */
};

static inline const assay_node_links *links_at(const struct search *search, size_t place) {
    return search->contestants.topology->nodes[place];
}

static inline struct suspect *maker_of(const struct search *search, const char *tensor) {
    return map_get(&search->makers, tensor, strlen(tensor));
}

static inline assay_status fail_search(const struct search *search) {
    return fail_no_memory(search->contestants.error);
}

static inline bool is_excluded(const struct suspect *suspect, enum screen screen) {
    return suspect->is_set_aside || (suspect->is_amplifier && screen == SCREEN_SHORT_PIECE);
}

MUST_USE assay_status note_agreements(struct search *search, const struct contest *contest);
/* Traces each output that differs to a fault or an amplifier, unless one that was found meanwhile may account for it.
 */
MUST_USE assay_status follow_up(struct search *search, struct contest *contest);

#endif
