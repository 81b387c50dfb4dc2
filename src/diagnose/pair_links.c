/* Finding one model's tensors among the other's. */
#include "diagnose/pair.h"
#include "ops/quantized/integer_ops.h"
#include "ops/recurrent.h"

#include <math.h>
#include <stdlib.h>

enum { FEWEST_ELEMENTS = 4 };

/* How far apart, as a share of their spread, two tensors may be and still be worth judging. */
static const double FINE_REACH = 1e-2, COARSE_REACH = 0.5;
/* Under noise, distances within this factor are a tie: a small bias can bring a tensor closer by chance. */
static const double COARSE_TIE = 1.1;

bool is_product(const struct node *node) {
    const struct op *op = node->op;
    return op == &op_conv || op == &op_conv_transpose || op == &op_matmul || op == &op_integer_conv ||
           op == &op_integer_matmul || op == &op_rnn || op == &op_gru || op == &op_lstm || node->subgraphs[0];
}

static bool only_rearranges(const struct node *node) {
    return node->op == &op_transpose || (node->op->is_view && node->op != &op_reinterpret);
}

bool only_conveys(const struct node *node) {
    const struct op *op = node->op;
    return op == &op_transpose || op->is_view || op == &op_quantize || op == &op_dequantize || op == &op_cast;
}

static bool holds_reals(const struct value *value) {
    return dtype_is_float(value->type.dtype) || value->type.quantization;
}

bool are_of_one_kind(const struct value *a, const struct value *b) {
    return holds_reals(a) == holds_reals(b) && (a->type.dtype == ASSAY_LIST) == (b->type.dtype == ASSAY_LIST);
}

/* The sums of an integer product, as floats that are yet to be scaled. */
static bool is_unscaled_sum(const struct value *value) {
    const struct node *cast = value_made_by(value, &op_cast);
    return cast && cast->inputs[0]->producer && is_product(cast->inputs[0]->producer) && !holds_reals(cast->inputs[0]);
}

static bool ends_product(const struct node *node) {
    return is_product(node) || (node->op == &op_binary && is_unscaled_sum(node->inputs[0]));
}

bool awaits_bias(const struct pair *pair, const struct value *result) {
    const struct node *reader = pair->is_coarse && result->producer && ends_product(result->producer)
                                    ? first_reader(pair->follower, result)
                                    : NULL;
    return reader && reader->op == &op_binary && ((const struct binary_attrs *)reader->attrs)->kind == BINARY_ADD &&
           is_fixed(pair->follower, reader->inputs[reader->inputs[0] == result]);
}

bool can_be_linked(const struct pair_side *side, const struct value *value) {
    const struct tensor *tensor = stepper_tensor(&side->stepper, value);
    bool is_bare_code = (value_made_by(value, &op_reinterpret) && !value->type.quantization) || is_unscaled_sum(value);
    return tensor->data && !is_fixed(side, value) && value->type.dtype != ASSAY_LIST && !is_bare_code &&
           shape_count(&tensor->type.shape) > 0;
}

/* Tiny and uniform tensors are equal by chance too often. */
static struct landmark describe(const struct pair_side *side, const struct value *value) {
    const struct tensor *tensor = stepper_tensor(&side->stepper, value);
    size_t count = can_be_linked(side, value) ? shape_count(&tensor->type.shape) : 0;
    return (struct landmark){value, count, count >= FEWEST_ELEMENTS ? tensor_spread(tensor) : 0};
}

static int by_count_and_spread(const void *a, const void *b) {
    const struct landmark *first = a, *second = b;
    if (first->count != second->count)
        return first->count < second->count ? -1 : 1;
    return (first->spread > second->spread) - (first->spread < second->spread);
}

bool list_landmarks(struct pair *pair) {
    struct stepper *stepper = &pair->leader->stepper;
    for (size_t i = 0; i < stepper->graph->values.count; i++) {
        struct landmark landmark = describe(pair->leader, stepper->graph->values.items[i]);
        if (landmark.spread > 0 && !LIST_PUSH(&stepper->arena, &pair->landmarks, landmark))
            return false;
    }
    if (pair->landmarks.count > 1)
        qsort(pair->landmarks.items, pair->landmarks.count, sizeof(struct landmark), by_count_and_spread);
    return true;
}

static size_t first_landmark_from(const struct pair *pair, const struct landmark *least) {
    size_t low = 0, high = pair->landmarks.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (by_count_and_spread(&pair->landmarks.items[middle], least) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_plain(const struct pair *pair, const struct link *link) {
    return permutation_is_identity(&link->arrangement.order) &&
           shape_equal(&leading_tensor(pair, link->leading)->type.shape,
                       &following_tensor(pair, link->following)->type.shape);
}

/* Decides between tensors that hold the same numbers. */
static int merit(const struct pair *pair, const struct link *link) {
    const struct node *ours = link->following->producer;
    bool is_twin = ours && value_made_by(link->leading, ours->op) && !is_settled(pair->leader, link->leading);
    return 4 * have_same_name(link->leading, link->following) + 2 * is_twin + is_plain(pair, link);
}

static bool is_preferred(const struct pair *pair, const struct link *link, double apart, const struct link *other,
                         double other_apart) {
    double tie = pair->is_coarse ? COARSE_TIE : 1;
    int lead = apart <= tie * other_apart && other_apart <= tie * apart ? merit(pair, link) - merit(pair, other) : 0;
    if (lead)
        return lead > 0;
    return apart != other_apart ? apart < other_apart : link->leading->id < other->leading->id;
}

/* A few outliers make the tensors of different layers look alike, more so than a tensor and its noisy counterpart.
 * So under noise, one that lies at another depth counts as this many times as far away. */
static double remoteness(const struct pair *pair, const struct link *link) {
    int gap = abs(pair->depths[link->leading->id] - pair->values[link->following->id].depth);
    return pair->is_coarse ? 1 + 2 * gap : 1;
}

static bool only_recodes(const struct node *node) {
    return node->op == &op_quantize || node->op == &op_dequantize || node->op == &op_reinterpret;
}

const struct link *link_before_recoding(const struct pair *pair, const struct value *following) {
    const struct value *source = following;
    while (source->producer && only_recodes(source->producer) && !is_settled(pair->follower, source))
        source = source->producer->inputs[0];
    const struct link *link = &pair->values[source->id].link;
    return source != following && link->leading && holds_reals(source) && holds_reals(following) ? link : NULL;
}

/* A tensor keeps its counterpart through quantising, however far a coarse step or clipping moves it. */
static bool inherit_link(const struct pair *pair, const struct value *following, struct link *link, double *distance) {
    const struct link *former = link_before_recoding(pair, following);
    if (!former || !can_be_linked(pair->follower, following))
        return false;
    *link = *former;
    link->following = following;
    *distance = link_distance(pair, link);
    return isfinite(*distance);
}

bool find_link(const struct pair *pair, const struct value *following, struct link *link, double *distance) {
    struct landmark sought = describe(pair->follower, following);
    double limit = !holds_reals(following) ? 0 : sought.spread * (pair->is_coarse ? COARSE_REACH : FINE_REACH);
    double margin = fmax(limit, 1e-6 * sought.spread);
    /* A transposition always holds its input's numbers in some order. Only the very order says that it is right. */
    bool must_be_plain = following->producer && only_rearranges(following->producer);
    *distance = INFINITY;
    for (size_t i = first_landmark_from(pair, &(struct landmark){NULL, sought.count, sought.spread - margin});
         i < pair->landmarks.count && sought.spread > 0; i++) {
        const struct landmark *landmark = &pair->landmarks.items[i];
        if (landmark->count != sought.count || landmark->spread > sought.spread + margin)
            break;
        /* Spreads differ by no more than the distance does. */
        if (!are_of_one_kind(landmark->value, following) ||
            fabs(landmark->spread - sought.spread) > COARSE_TIE * *distance + 1e-6 * sought.spread)
            continue;
        struct link tried = {.leading = landmark->value, .following = following};
        double factor = remoteness(pair, &tried);
        double apart = factor * find_arrangement(leading_tensor(pair, tried.leading), following_tensor(pair, following),
                                                 limit / factor, &tried.arrangement);
        if (isinf(apart) || (must_be_plain && !is_plain(pair, &tried)))
            continue;
        if (is_preferred(pair, &tried, apart, link, *distance)) {
            *link = tried;
            *distance = apart;
        }
    }
    return isfinite(*distance) || inherit_link(pair, following, link, distance);
}

struct link guess_link(const struct pair *pair, const struct value *leading, const struct value *following) {
    const assay_shape *from = &leading_tensor(pair, leading)->type.shape;
    const assay_shape *to = &following_tensor(pair, following)->type.shape;
    struct link link = {leading, following, .arrangement.view = *from};
    if (from->rank < 3 || to->rank < 3)
        return link;
    struct permutation to_last = permutation_to_channels_last(from->rank);
    int was = pair->leader->stepper.known[leading->id].channel_axis, last = from->rank - 1;
    int is = pair->follower->stepper.known[following->id].channel_axis;
    /* The ranks differ where a sequence is convolved as a picture of one row. */
    if (was < 0 || is < 0)
        link.arrangement.order = from->rank == to->rank ? layout_between(from, to) : (struct permutation){0};
    else if (was == 1 && is == to->rank - 1)
        link.arrangement.order = to_last;
    else if (was == last && is == 1)
        link.arrangement.order = permutation_inverse(&to_last);
    return link;
}

double link_distance(const struct pair *pair, const struct link *link) {
    const struct tensor *from = leading_tensor(pair, link->leading), *to = following_tensor(pair, link->following);
    bool fits = shape_count(&from->type.shape) == shape_count(&to->type.shape);
    return fits ? tensor_distance(from, &link->arrangement, to) : INFINITY;
}

/* The target keeps its shape if that has room for just these numbers. */
static assay_status feed(struct stepper *stepper, const struct value *target, const struct tensor *source,
                         const struct arrangement *arrangement) {
    assay_shape shape = shape_permute(&arrangement->view, &arrangement->order);
    const assay_shape *own = &stepper_tensor(stepper, target)->type.shape;
    if (shape_is_known(own) && shape_count(own) == shape_count(&shape))
        shape = *own;
    const struct tensor *tensor = stepper_replace(stepper, target, &shape);
    if (!tensor)
        return fail_no_memory(stepper->error);
    if (permutation_is_identity(&arrangement->order) && source->type.dtype == tensor->type.dtype &&
        quantization_equal(source->type.quantization, tensor->type.quantization)) {
        memcpy(tensor->data, source->data, type_bytes(&tensor->type));
        return ASSAY_OK;
    }
    struct arena scratch = {.allocator = stepper->arena.allocator};
    const struct wide_tensor *numbers = numbers_of(&scratch, source, arrangement);
    if (numbers)
        store_numbers(numbers, tensor);
    arena_release(&scratch);
    return numbers ? ASSAY_OK : fail_no_memory(stepper->error);
}

assay_status feed_follower(struct pair *pair, const struct link *link) {
    return feed(&pair->follower->stepper, link->following, leading_tensor(pair, link->leading), &link->arrangement);
}

assay_status feed_leader(struct pair *pair, const struct link *link) {
    struct arrangement back = arrangement_inverse(&link->arrangement);
    return feed(&pair->leader->stepper, link->leading, following_tensor(pair, link->following), &back);
}
