/* A contest: Assay and another runtime run the same piece of a model on the same inputs. */
#ifndef DIAGNOSE_CONTEST_H
#define DIAGNOSE_CONTEST_H

#include "api/session.h"
#include "diagnose/causes.h"

#include <assay/cut.h>
#include <assay/narrow.h>

/* Some nodes of the model, as their places in its topology, in that order. */
struct group {
    const size_t *places;
    size_t count;
};

/* What the contests over one model share. */
struct contestants {
    const assay_session *session;
    const assay_narrow_options *options;
    const assay_topology *topology;
    const assay_recording *recording;
    size_t runs, refusals;
    assay_error refusal; /* the latest */
    bool has_answered;   /* the runner has, for some piece */
    bool has_ended;      /* there will be no more runs, for the reason in `refusal` */
    assay_error *error;
};

/* A short piece has little honest drift, and is held to much less than an end result. */
enum screen { SCREEN_SHORT_PIECE, SCREEN_END_RESULT };

enum contest_outcome { CONTEST_REFUSED, CONTEST_AGREES, CONTEST_DIFFERS };

struct contest {
    struct group group;
    enum screen screen;
    enum contest_outcome outcome;
    struct arena arena;
    assay_model *piece;
    const assay_tensor **inputs;
    assay_session *ours;
    assay_tensor **theirs;
    assay_difference *differences; /* of theirs from ours, by output */
};

/* The piece and its inputs alone. It has no piece if the group cannot be cut out. Release it even after a failure. */
MUST_USE assay_status contest_prepare(struct contestants *contestants, struct group group, enum screen screen,
                                      struct contest *contest);
/* Runs the prepared piece, on the session's back end unless `backend` is given. The caller closes the session. */
MUST_USE assay_status contest_run_here(const struct contestants *contestants, const struct contest *contest,
                                       const struct backend *backend, assay_session **session, assay_error *error);
/* Prepares it, and has both sides run it. */
MUST_USE assay_status contest_hold(struct contestants *contestants, struct group group, enum screen screen,
                                   struct contest *contest);
void contest_release(struct contest *contest);

/* One side's result, or NULL if the piece has no output of that name. */
const assay_tensor *contest_output(const struct contest *contest, bool of_ours, const char *name);

/* ---- screen.c. These return NULL or false if memory has run out. ---- */

struct wide_tensor *widen_tensor(struct arena *arena, const assay_tensor *tensor);
struct tolerance screen_tolerance(enum screen screen, const assay_model *model, const struct wide_tensor *expected);
/* Compares two results for an output of the model, allowing for the roundings that may flip in it. */
MUST_USE bool screen_output(enum screen screen, const assay_model *model, size_t output, const assay_tensor *actual,
                            const assay_tensor *expected, assay_difference *difference);

/* ---- referee.c ---- */

struct ruling {
    bool is_rounding; /* both sides are honest; the rest is then unset */
    assay_side right_side;
    size_t output;               /* the first that is wrong */
    assay_difference difference; /* of a wrong side from the reference */
    struct cause cause;
};

/* Decides a contest that differs, and whose group is as small as it gets. */
MUST_USE assay_status referee_rule(struct contestants *contestants, struct contest *contest, struct ruling *ruling);

/* ---- shrink_group.c ---- */

/* Replaces a contest that differs by that of the candidate, if that differs too. */
MUST_USE assay_status contest_try(struct contestants *contestants, struct group candidate, struct contest *contest,
                                  bool *differs);
/* Likewise by that of a smallest part of its group. */
MUST_USE assay_status contest_shrink(struct contestants *contestants, struct contest *contest);

#endif
