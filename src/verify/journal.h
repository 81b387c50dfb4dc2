/* Tells what each step of a run stands for in the user's file. Profiles and verdicts are both built on it. */
#ifndef VERIFY_JOURNAL_H
#define VERIFY_JOURNAL_H

#include "graph/trace.h"
#include "plan/executor.h"

#include <assay/profile.h>

/* One for each step, however often it runs. */
struct journal_entry {
    assay_step_info info;
    void *findings; /* the journal's user's */
};

/* How far the run has come in one routine's imported graph. */
struct journal_routine {
    struct trace trace;
    bool *is_fixed;   /* by value id: it follows from constants and shapes alone */
    bool *is_lasting; /* by value id: it is an input of the routine or an output of a stage */
    /* Long computations of folded constants, which only the first step that reads them stands for. Their results stay
     * held. Those from `first_new` on are of the step in hand. */
    struct node_list shared;
    size_t first_new;
};

struct journal {
    struct arena *arena;
    struct journal_routine *routines;
    struct map by_step;
    struct LIST_OF(struct journal_entry *) entries; /* in the order in which they first ran */
    bool has_device;
};

/* All functions that return bool return false if memory has run out. */
MUST_USE bool journal_start(struct journal *journal, struct arena *arena, const struct program *program);
MUST_USE bool journal_enter(struct journal *journal, const struct routine *routine);

/* Leaves the nodes between the step's inputs and outputs in the routine's trace, until journal_close_step. */
MUST_USE bool journal_open_step(struct journal *journal, const struct step_event *event, struct journal_entry **entry);
void journal_close_step(struct journal *journal, const struct step_event *event);

/* Whether an input of a step was made by an earlier step of the same plan, and so has been seen under each origin. */
static inline bool is_passing(const struct step_event *event, const struct value *input) {
    return event->plan && input && input->producer;
}

/* Whether an output of a step outlives its plan. */
bool is_lasting(const struct step_event *event, const struct value *output);

/* Gives the step these nodes, each once and in the file's order. It sorts `sources`. */
MUST_USE bool list_step_nodes(struct arena *arena, const struct source_node **sources, size_t count,
                              assay_step_info *info);

/* A name for a value of an imported graph, also inside a composition. */
const char *source_value_name(const struct value *value);

#endif
