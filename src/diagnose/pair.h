/* Holds two models against each other, segment by segment.
 *
 * The finer model leads: it runs first, on its own. The other follows node by node, and each of its tensors is looked
 * for among the leader's by value. One that is found is *linked*: it takes the leader's numbers, so that no difference
 * is inherited. The nodes between links form a segment, which is judged on equal inputs against what rounding can do.
 * Where links dry up, a fault has changed the values. Then one loose tensor after another is fed with a likely one of
 * the leader's, until the nodes behind it agree again: that pair is where the difference arises. */
#ifndef DIAGNOSE_PAIR_H
#define DIAGNOSE_PAIR_H

#include "diagnose/causes.h"
#include "diagnose/numbers.h"
#include "diagnose/stepper.h"
#include "formats/import.h"

/* The leader's tensor, rearranged, is the follower's or should be. */
struct link {
    const struct value *leading, *following;
    struct arrangement arrangement;
    bool is_misshapen;  /* the two should have one shape, and have not */
    bool must_be_exact; /* what parts the two is known to be no rounding */
};

/* What it takes to work out a value from those that are settled. */
struct segment {
    struct node_list nodes;
    struct value_list inputs; /* the settled ones that it reads; the value itself if it is settled */
};

/* One model's share of a step. */
struct step_half {
    const struct value *value;
    assay_shape shape;
    struct node_list nodes; /* without those that work on shapes, or that an earlier step has */
    bool is_gap;            /* it has none, and `nodes` are the two around the place of the other model's */
};

struct pair_step {
    struct step_half halves[2]; /* in the order in which the models were given */
    struct link link;
    assay_difference difference;     /* the first model's tensor is the actual one, and gives the layout */
    const char *cause, *explanation; /* of a fault, where known */
};

struct pair_side {
    const struct imported_model *model;
    const struct value_range *input_ranges; /* may be NULL; they tell inputs apart that their names do not */
    struct stepper stepper;
    struct trace trace; /* holds the settled values */
    bool *is_live;      /* by node id: it leads to an output */
    bool *is_covered;   /* by node id: a step has it */
};

/* What is known of a value of the follower. */
struct follower_value {
    struct link link;              /* without `leading` while it is loose */
    double error;                  /* the largest that its link forgave */
    int products;                  /* convolutions and the like on the longest way back to links */
    int depth;                     /* what its counterpart's is likely to be */
    const struct value *resembles; /* a tensor that is close, but not close enough */
    bool was_fed;                  /* in vain */
};

/* A tensor of the leader that others can be linked to. */
struct landmark {
    const struct value *value;
    size_t count;
    double spread;
};

struct pair {
    /* Set by the caller, with the `model` and `input_ranges` of the sides. All else starts as zeros. */
    struct pair_side sides[2];
    struct arena *arena; /* for the steps */
    assay_verify_options options;
    struct thread_pool *pool;
    assay_error *error;

    /* Results. */
    struct LIST_OF(struct pair_step *) steps; /* one for each link but the inputs', in the first model's order */
    struct LIST_OF(struct link) outputs;
    struct tensor *second_inputs; /* the inputs as the second model takes them */

    struct pair_side *leader, *follower;
    bool is_coarse; /* a side has quantised or 16-bit numbers */
    bool may_clip;  /* the follower is fed with numbers that it was not calibrated for */
    struct follower_value *values;
    int *depths;   /* by the id of a value of the leader: the products on the longest way from the inputs */
    bool *has_run; /* by the id of a node of the follower */
    size_t next_node;
    struct LIST_OF(struct landmark) landmarks; /* by count, then by spread */
    size_t trial_budget;                       /* products that trials may still run, which keeps the cost linear */
};

/* `inputs` are the first model's. After a failure too, the pair must be released; its results stay in the arena. */
MUST_USE assay_status pair_compare(struct pair *pair, const struct tensor *inputs);
void pair_release(struct pair *pair);

/* ---- For the files of the comparison ---- */

static inline const struct tensor *leading_tensor(const struct pair *pair, const struct value *value) {
    return stepper_tensor(&pair->leader->stepper, value);
}

static inline const struct tensor *following_tensor(const struct pair *pair, const struct value *value) {
    return stepper_tensor(&pair->follower->stepper, value);
}

static inline bool is_fixed(const struct pair_side *side, const struct value *value) {
    return side->stepper.routine.is_fixed[value->id];
}

static inline bool is_settled(const struct pair_side *side, const struct value *value) {
    return side->trace.held[value->id] == KNOW_DATA;
}

static inline bool have_same_name(const struct value *a, const struct value *b) {
    return a->name && b->name && strcmp(a->name, b->name) == 0;
}

/* pair_links.c */
bool is_product(const struct node *node);
/* It passes numbers on, at most in another order or type. */
bool only_conveys(const struct node *node);
bool can_be_linked(const struct pair_side *side, const struct value *value);
/* A quantiser may put into a bias what the rounding of the weights has taken, so the two are judged together. */
bool awaits_bias(const struct pair *pair, const struct value *result);
bool are_of_one_kind(const struct value *a, const struct value *b);
MUST_USE bool list_landmarks(struct pair *pair);
/* That of the tensor which `following` is a quantised or dequantised form of; NULL if there is none. */
const struct link *link_before_recoding(const struct pair *pair, const struct value *following);
/* Finds the leader's tensor that is closest to a value of the follower. False if none is near. */
bool find_link(const struct pair *pair, const struct value *following, struct link *link, double *distance);
/* Guesses the layout of a link whose numbers do not tell, from shapes and channel axes. */
struct link guess_link(const struct pair *pair, const struct value *leading, const struct value *following);
/* Infinite if the two differ in size. */
double link_distance(const struct pair *pair, const struct link *link);
/* Gives the follower the leader's numbers, or the reverse. */
MUST_USE assay_status feed_follower(struct pair *pair, const struct link *link);
MUST_USE assay_status feed_leader(struct pair *pair, const struct link *link);

/* pair_judge.c */
struct judgement {
    struct link link;
    struct arena arena;         /* holds what follows; the caller releases it */
    struct segment segments[2]; /* as the sides */
    struct wide_tensor *actual, *expected;
    int channel_axis;
    assay_difference difference;
    bool needed_noise; /* the last few bits alone do not explain the difference */
};
MUST_USE bool find_segment(struct pair_side *side, const struct value *value, struct arena *arena,
                           struct segment *segment);
MUST_USE assay_status judge_link(struct pair *pair, const struct link *link, struct judgement *judgement);

/* pair_steps.c */
/* Of its data; NULL if there is none. */
struct node *first_reader(const struct pair_side *side, const struct value *value);
/* Makes a step of the judgement, and settles the leader's segment. */
MUST_USE assay_status record_step(struct pair *pair, const struct judgement *judgement);
/* Settles the follower's value, and feeds it. */
MUST_USE assay_status make_link(struct pair *pair, const struct link *link, double error);
/* Judges, records and makes the link, whatever the verdict. */
MUST_USE assay_status settle_link(struct pair *pair, const struct link *link);

/* pair_explain.c */
MUST_USE bool explain_fault(struct pair *pair, const struct judgement *judgement, struct pair_step *step);

/* pair_twins.c */
/* Faults in a row, or in branches that meet, leave nothing between them to confirm the first. If the link's segments
 * are built alike, this moves it back to where the first one ends. False if memory has run out. */
MUST_USE bool move_to_first_fault(struct pair *pair, struct link *link, struct arena *arena);
/* Whether the link is between equal activations whose inputs differ, as where a ReLU keeps a channel shut on these
 * inputs. */
bool find_masked_fault(const struct pair *pair, const struct judgement *judgement, struct link *masked);
/* Whether the follower's node of an agreeing link has a twin with another epsilon, whose effect on these inputs is as
 * small as rounding. */
bool find_other_epsilon(const struct pair *pair, const struct link *link, struct link *twins);

/* pair_search.c */
struct fault_search {
    struct value *const *values; /* of the follower: the fault lies in their segments */
    size_t value_count;
    int most_products;            /* deeper tensors have too little behind them to be tried yet */
    const struct node *failed;    /* a node that cannot run as things are, or NULL */
    const struct judgement *goal; /* or NULL: a link that agrees, but may hide a diluted fault */
};
/* If it finds a fault, it records it and moves `next_node` back to the nodes that must run again. */
MUST_USE assay_status search_fault(struct pair *pair, const struct fault_search *search, bool *found);

/* pair_ends.c */
const struct value *output_of(const struct pair_side *side, size_t index);
MUST_USE assay_status link_inputs(struct pair *pair, const struct tensor *inputs);
/* Stops, with `next_node` moved back, at the first fault that lies before the outputs' own segments. */
MUST_USE assay_status link_outputs(struct pair *pair);

#endif
