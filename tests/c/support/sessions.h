/* Running and verifying built networks. Any failure fails the test. */
#ifndef SUPPORT_SESSIONS_H
#define SUPPORT_SESSIONS_H

#include "backends/backends.h"
#include "support/network.h"

enum { MAX_CPU_BACKENDS = 4 };

/* The CPU back end on the best instruction set. */
const struct backend *cpu_backend(void);
/* The CPU back end on each instruction set that this machine has, then NULL. */
const struct backend *const *cpu_backends(void);

/* Has the network's inputs set, where they have data. No threads means one. */
assay_session *open_session(const struct network *network, const struct backend *backend,
                            assay_session_options options);
/* On the CPU back end, with one thread. */
assay_session *open_cpu_session(const struct network *network);

/* Runs the session and gives its first output. */
const assay_tensor *run_session(assay_session *session);
/* `options` may be NULL. */
assay_report *verify_session(assay_session *session, const assay_verify_options *options);
/* The steps of the session's plan, without running them. */
assay_profile *describe_plan(assay_session *session);
/* The session's run has no fault, and leaves `uncovered` nodes of the file out. */
void assert_verifies(assay_session *session, size_t uncovered);
/* Likewise on every instruction set, with no node left out. */
void assert_verifies_on_every_isa(const struct network *network);

/* Prints each faulty step to standard error. */
void print_faults(const assay_report *report);

struct text {
    char text[1024];
};

/* "conv norm relu"; "(layout)" for a step that stands for no node. */
struct text step_nodes(const assay_step_info *step);
/* The nodes of each faulty step, or of each step of the plan, with " | " between steps. */
struct text blamed_nodes(const assay_report *report);
struct text planned_nodes(assay_session *session);
/* blamed_nodes of one verified run. */
struct text blamed_on(const struct network *network, const struct backend *backend);

#endif
