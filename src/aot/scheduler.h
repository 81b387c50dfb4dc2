/* What the parts of the scheduler share. */
#ifndef AOT_SCHEDULER_H
#define AOT_SCHEDULER_H

#include "aot/schedule.h"

struct scheduler {
    struct schedule *schedule;
    struct program *program;
    struct thread_pool *pool;
    assay_error *error;
    const size_t *output_number; /* by the id of a value of the main routine, counting from 1; 0 for none */
    size_t repeated_calls;       /* that unrolling has made, in vain or not */
    size_t unrolling;            /* loops that are being unrolled now */
};

/* One call of a routine. */
struct call {
    const struct routine *routine;
    struct located *values; /* by id */
};

MUST_USE assay_status schedule_refuse(const struct scheduler *scheduler, const struct node *node, const char *reason);
MUST_USE assay_status schedule_add(const struct scheduler *scheduler, struct action action);
MUST_USE assay_status schedule_copy(const struct scheduler *scheduler, struct located to, struct located from);
/* As if all copies happened at once. It may change `from`. */
MUST_USE assay_status schedule_copies(const struct scheduler *scheduler, const struct located *to, struct located *from,
                                      size_t count);

struct located located_constant(struct type type, const void *data);
MUST_USE assay_status schedule_room(const struct scheduler *scheduler, struct type type, struct located *room);
/* Gives a value memory of its own. An output of the model is written where the caller wants it. */
MUST_USE assay_status call_settle(const struct scheduler *scheduler, const struct call *call, const struct value *value,
                                  struct type type);
/* Lets a value be a tensor that exists already, which is copied only if it is an output of the model. */
MUST_USE assay_status call_alias(const struct scheduler *scheduler, const struct call *call, const struct value *value,
                                 struct located tensor);
struct located call_result(const struct call *call, size_t index);

MUST_USE assay_status schedule_call(struct scheduler *scheduler, const struct routine *routine,
                                    const struct located *arguments, struct call *call);
MUST_USE assay_status schedule_plan(const struct scheduler *scheduler, const struct call *call,
                                    const struct stage *stage);
MUST_USE assay_status schedule_if(struct scheduler *scheduler, const struct call *call, const struct stage *stage,
                                  const struct located *inputs);
MUST_USE assay_status schedule_loop(struct scheduler *scheduler, const struct call *call, const struct stage *stage,
                                    const struct located *inputs);

/* Lets rooms that are not needed at the same time share memory, and adds up the arena. False if memory has run out. */
MUST_USE bool schedule_memory(struct schedule *schedule);

#endif
