/* Where two segments are built alike, their structure tells what their values cannot. */
#include "diagnose/pair.h"
#include "ops/ops.h"

#include <math.h>

/* A constant addend up to this is taken for an epsilon, and two epsilons are the same within this share. */
static const double LARGEST_EPSILON = 1e-3, SAME_EPSILON = 1e-2;

static size_t count_products(const struct pair_side *side, const struct segment *segment) {
    size_t count = 0;
    for (size_t i = 0; i < segment->nodes.count; i++)
        count += is_product(segment->nodes.items[i]) && !is_fixed(side, segment->nodes.items[i]->outputs[0]);
    return count;
}

static bool is_loose(const struct pair_side *side, const struct value *value) {
    return value && !is_fixed(side, value) && !is_settled(side, value);
}

/* The first loose input of the segment's last product, or of the last node at which loose branches meet. */
static const struct value *last_joint(const struct pair_side *side, const struct segment *segment,
                                      const struct op **op) {
    for (size_t n = segment->nodes.count; n-- > 0;) {
        const struct node *node = segment->nodes.items[n];
        const struct value *first = NULL;
        size_t loose = 0;
        for (size_t i = node->input_count; i-- > 0;)
            if (is_loose(side, node->inputs[i])) {
                first = node->inputs[i];
                loose++;
            }
        *op = node->op;
        if (is_product(node) || loose > 1)
            return first;
    }
    return NULL;
}

bool move_to_first_fault(struct pair *pair, struct link *link, struct arena *arena) {
    for (struct link tried = *link;;) {
        struct segment theirs, ours;
        if (!find_segment(pair->leader, tried.leading, arena, &theirs) ||
            !find_segment(pair->follower, tried.following, arena, &ours))
            return false;
        size_t products = count_products(pair->follower, &ours);
        if (products == 0 || products != count_products(pair->leader, &theirs))
            return true;
        *link = tried;
        const struct op *ops[2] = {0};
        const struct value *leading = last_joint(pair->leader, &theirs, &ops[0]);
        const struct value *following = last_joint(pair->follower, &ours, &ops[1]);
        if (products == 1 || !leading || !following || ops[0] != ops[1] || !are_of_one_kind(leading, following) ||
            !can_be_linked(pair->leader, leading) || !can_be_linked(pair->follower, following))
            return true;
        tried = guess_link(pair, leading, following);
    }
}

bool find_masked_fault(const struct pair *pair, const struct judgement *judgement, struct link *masked) {
    const struct node *twin = value_made_by(judgement->link.leading, &op_unary);
    const struct node *node = value_made_by(judgement->link.following, &op_unary);
    if (pair->is_coarse || !twin || !node || memcmp(twin->attrs, node->attrs, sizeof(struct unary_attrs)) != 0)
        return false;
    const struct follower_value *before = &pair->values[node->inputs[0]->id];
    if (before->products == 0 || before->resembles != twin->inputs[0] || !is_loose(pair->leader, twin->inputs[0]))
        return false;
    *masked = guess_link(pair, twin->inputs[0], node->inputs[0]);
    return true;
}

/* That of a normalisation, whole or spelt out; negative if the node has none. */
static double epsilon_of(const struct pair_side *side, const struct node *node) {
    for (const struct attr_field *field = node->op->fields; field && field->name; field++)
        if (field->kind == ATTR_FLOAT && strcmp(field->name, "epsilon") == 0)
            return *(const float *)node_field(node, field);
    if (node->op != &op_binary || ((const struct binary_attrs *)node->attrs)->kind != BINARY_ADD)
        return -1;
    const struct tensor *addend = stepper_tensor(&side->stepper, node->inputs[1]);
    bool is_number = is_fixed(side, node->inputs[1]) && shape_count(&addend->type.shape) == 1;
    return is_number && number_at(addend, 0) <= LARGEST_EPSILON ? number_at(addend, 0) : -1;
}

bool find_other_epsilon(const struct pair *pair, const struct link *link, struct link *twins) {
    const struct node *node = link->following->producer;
    double ours = pair->is_coarse || pair->options.fixed_rule ? -1 : epsilon_of(pair->follower, node);
    const struct value *input = ours >= 0 ? pair->values[node->inputs[0]->id].link.leading : NULL;
    if (!input)
        return false;
    /* A tiny addend changes no bit, and then the link is to the twin's input. */
    const struct node *twin = link->leading == input ? first_reader(pair->leader, input) : link->leading->producer;
    if (!twin || twin->op != node->op || twin->inputs[0] != input || is_settled(pair->leader, twin->outputs[0]))
        return false;
    double theirs = epsilon_of(pair->leader, twin);
    *twins = (struct link){twin->outputs[0], link->following, link->arrangement, .must_be_exact = true};
    return theirs >= 0 && fabs(theirs - ours) > SAME_EPSILON * fmax(theirs, ours) &&
           link->following == node->outputs[0] && isfinite(link_distance(pair, twins));
}
