/* From a piece that differs to a smallest one, in few runs. A piece that is refused counts as one that agrees. */
#include "diagnose/contest.h"

#include <string.h>

/* Leaving out each node in turn takes a run for each. */
enum { LARGEST_PICKED_OVER = 24 };

assay_status contest_try(struct contestants *contestants, struct group candidate, struct contest *contest,
                         bool *differs) {
    struct contest other;
    assay_status status = contest_hold(contestants, candidate, contest->screen, &other);
    *differs = status == ASSAY_OK && other.outcome == CONTEST_DIFFERS;
    contest_release(*differs ? contest : &other);
    if (*differs)
        *contest = other;
    return status;
}

/* Keeps the shortest beginning that differs, whose last node therefore has a part in the fault. */
static assay_status trim_end(struct contestants *contestants, struct contest *contest) {
    for (size_t agreeing = 0; agreeing + 1 < contest->group.count;) {
        size_t count = (agreeing + contest->group.count) / 2;
        bool differs;
        TRY(contest_try(contestants, (struct group){contest->group.places, count}, contest, &differs));
        agreeing = differs ? agreeing : count;
    }
    return ASSAY_OK;
}

/* Likewise the shortest ending. Most faults take a node or two, so lengths are doubled before they are halved. */
static assay_status trim_start(struct contestants *contestants, struct contest *contest) {
    for (size_t agreeing = 0; agreeing + 1 < contest->group.count;) {
        const struct group *group = &contest->group;
        size_t doubled = agreeing ? 2 * agreeing : 1, halfway = (agreeing + group->count) / 2;
        size_t count = doubled < halfway ? doubled : halfway;
        bool differs;
        TRY(contest_try(contestants, (struct group){group->places + group->count - count, count}, contest, &differs));
        agreeing = differs ? agreeing : count;
    }
    return ASSAY_OK;
}

/* Drops the nodes that merely lie among the guilty ones. `settled` of them at either end are known to be needed. */
static assay_status pick_over(struct contestants *contestants, struct contest *contest, size_t settled) {
    size_t rest[LARGEST_PICKED_OVER];
    for (size_t i = settled; contest->group.count > 1 && i + settled < contest->group.count;) {
        const struct group *group = &contest->group;
        memcpy(rest, group->places, i * sizeof *rest);
        memcpy(rest + i, group->places + i + 1, (group->count - i - 1) * sizeof *rest);
        bool differs;
        TRY(contest_try(contestants, (struct group){rest, group->count - 1}, contest, &differs));
        i += !differs;
    }
    return ASSAY_OK;
}

assay_status contest_shrink(struct contestants *contestants, struct contest *contest) {
    size_t refusals = contestants->refusals;
    TRY(trim_end(contestants, contest));
    TRY(trim_start(contestants, contest));
    if (contest->group.count > LARGEST_PICKED_OVER)
        return ASSAY_OK;
    return pick_over(contestants, contest, contestants->refusals == refusals);
}
