/* Einsum as transposes, sums and matrix products, taking the operands from left to right. The axes under an ellipsis
 * are never counted: they stay in front, where products broadcast them, and the lettered axes are numbered from the
 * end. */
#include "formats/compose.h"
#include "formats/onnx/node.h"

#include <string.h>

/* A bit for each letter, in the order of ASCII. */
typedef uint64_t letter_set;
enum { NO_ELLIPSIS = -1 };

/* Stand-ins for two occurrences of one letter. They lie between the two cases. */
static const char TWINS[] = "^_";

struct term {
    char letters[ASSAY_MAX_RANK];
    int count;
    int ellipsis; /* how many letters stand before it */
};

struct operand {
    struct value *value;
    struct term term;
};

static letter_set set_of(char letter) {
    return (letter_set)1 << ((unsigned char)letter % 64);
}

static letter_set letters_of(const struct term *term) {
    letter_set letters = 0;
    for (int i = 0; i < term->count; i++)
        letters |= set_of(term->letters[i]);
    return letters;
}

static bool has_ellipsis(const struct term *term) {
    return term->ellipsis != NO_ELLIPSIS;
}

/* Without letters, and with an ellipsis in front if `like` has one. */
static struct term start_term(const struct term *like) {
    return (struct term){.ellipsis = has_ellipsis(like) ? 0 : NO_ELLIPSIS};
}

static void append_letter(struct builder *builder, struct term *term, char letter) {
    if (term->count < ASSAY_MAX_RANK)
        term->letters[term->count++] = letter;
    else
        builder_fail(builder, ASSAY_UNSUPPORTED, "the equation needs a rank above %d", ASSAY_MAX_RANK);
}

/* Appends the letters of `from` that are among `wanted`, and returns how many. */
static int append_letters(struct builder *builder, struct term *term, const struct term *from, letter_set wanted) {
    int before = term->count;
    for (int i = 0; i < from->count; i++)
        if (set_of(from->letters[i]) & wanted)
            append_letter(builder, term, from->letters[i]);
    return term->count - before;
}

/* ---- Parsing ---- */

struct reader {
    const char *next, *end;
};

static bool accept(struct reader *reader, const char *token) {
    while (reader->next < reader->end && *reader->next == ' ')
        reader->next++;
    size_t length = strlen(token);
    bool found = (size_t)(reader->end - reader->next) >= length && memcmp(reader->next, token, length) == 0;
    reader->next += found ? length : 0;
    return found;
}

static bool is_letter(char c) {
    return (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z');
}

static struct term read_term(struct builder *builder, struct reader *reader) {
    struct term term = {.ellipsis = NO_ELLIPSIS};
    for (;;) {
        if (!has_ellipsis(&term) && accept(reader, "..."))
            term.ellipsis = term.count;
        else if (accept(reader, "") && reader->next < reader->end && is_letter(*reader->next))
            append_letter(builder, &term, *reader->next++);
        else
            return term;
    }
}

/* Any ellipsis, then the letters that occur once. */
static struct term implied_result(struct builder *builder, const struct operand *operands, size_t count) {
    struct term result = {.ellipsis = NO_ELLIPSIS};
    letter_set seen = 0, repeated = 0;
    for (const struct operand *operand = operands; operand < operands + count; operand++) {
        if (has_ellipsis(&operand->term))
            result.ellipsis = 0;
        for (int i = 0; i < operand->term.count; i++) {
            repeated |= seen & set_of(operand->term.letters[i]);
            seen |= set_of(operand->term.letters[i]);
        }
    }
    for (int letter = 'A'; letter <= 'z'; letter++)
        if (set_of((char)letter) & seen & ~repeated)
            append_letter(builder, &result, (char)letter);
    return result;
}

/* Fills in the operands' terms, and returns that of the result. */
static struct term read_equation(struct builder *builder, struct bytes text, struct operand *operands, size_t count) {
    const char *start = text.length ? (const char *)text.data : "";
    struct reader reader = {start, start + text.length};
    bool is_valid = true;
    letter_set unused = 0;
    for (size_t i = 0; i < count; i++) {
        is_valid &= i == 0 || accept(&reader, ",");
        operands[i].term = read_term(builder, &reader);
        unused |= letters_of(&operands[i].term);
    }
    struct term result = accept(&reader, "->") ? read_term(builder, &reader) : implied_result(builder, operands, count);
    for (int i = 0; i < result.count; i++) {
        is_valid &= (unused & set_of(result.letters[i])) != 0;
        unused &= ~set_of(result.letters[i]);
    }
    if (!is_valid || reader.next != reader.end)
        builder_fail(builder, ASSAY_BAD_MODEL, "\"%.*s\" is no equation for %zu operands",
                     text.length < 80 ? (int)text.length : 80, start, count);
    return result;
}

/* ---- One operand ---- */

static int32_t axis_at(const struct term *term, int place) {
    return has_ellipsis(term) && place >= term->ellipsis ? place - term->count : place;
}

/* Strikes the letter out, so that a repeated one is found at each of its places in turn. */
static int32_t take_axis(struct term *term, char letter) {
    int place = 0;
    while (place < term->count - 1 && term->letters[place] != letter)
        place++;
    term->letters[place] = 0;
    return axis_at(term, place);
}

static struct value *ellipsis_axes(struct builder *builder, const struct operand *x) {
    struct value *rank = compose_rank(builder, x->value);
    struct value *axes = compose_iota(builder, compose_with_scalar(builder, BINARY_SUB, rank, x->term.count));
    return compose_with_scalar(builder, BINARY_ADD, axes, x->term.ellipsis);
}

/* Transposes x to a term of the same letters. That also checks its rank, so it is done even if nothing moves. */
static struct operand arrange(struct builder *builder, const struct operand *x, const struct term *term) {
    struct term untaken = x->term;
    struct permutation order = {.rank = term->count};
    int64_t axes[ASSAY_MAX_RANK] = {0};
    for (int i = 0; i < term->count; i++)
        axes[i] = order.axes[i] = take_axis(&untaken, term->letters[i]);
    if (!has_ellipsis(&x->term))
        return (struct operand){
            term->count ? compose_transpose(builder, x->value, order) : compose_to_scalar(builder, x->value), *term};
    size_t before = (size_t)term->ellipsis, after = (size_t)term->count - before;
    struct value *list = JOIN(builder, builder_integers(builder, axes, before), ellipsis_axes(builder, x),
                              builder_integers(builder, axes + before, after));
    return (struct operand){BUILD(builder, &op_transpose, NULL, x->value, list), *term};
}

/* All dimensions but the last `skipped`. */
static struct value *leading_dims(struct builder *builder, struct value *x, int skipped) {
    return compose_dims(builder, x, 0, skipped ? -skipped : INT32_MAX);
}

/* The `count` dimensions before the last `skipped`. */
static struct value *trailing_dims(struct builder *builder, struct value *x, int count, int skipped) {
    return count ? compose_dims(builder, x, -count - skipped, skipped ? -skipped : INT32_MAX)
                 : builder_integers(builder, NULL, 0);
}

/* Keeps the elements whose indices agree along the axes of the two letters at these places. */
static void take_diagonal(struct builder *builder, struct operand *x, int first, int second) {
    char letter = x->term.letters[first];
    x->term.letters[first] = TWINS[0];
    x->term.letters[second] = TWINS[1];
    struct term term = start_term(&x->term);
    append_letters(builder, &term, &x->term, ~(set_of(TWINS[0]) | set_of(TWINS[1])));
    append_letter(builder, &term, TWINS[0]);
    append_letter(builder, &term, TWINS[1]);
    *x = arrange(builder, x, &term);
    struct value *side = compose_dim(builder, x->value, -1), *area = compose_binary(builder, BINARY_MUL, side, side);
    struct value *flat = compose_reshape(builder, x->value, JOIN(builder, leading_dims(builder, x->value, 2), area));
    x->value = BUILD(builder, &op_slice, NULL, flat, INTEGERS(builder, 0), area, INTEGERS(builder, -1),
                     compose_with_scalar(builder, BINARY_ADD, side, 1));
    x->term.letters[--x->term.count - 1] = letter;
}

static bool find_repeat(const struct term *term, int *first, int *second) {
    for (*second = 1; *second < term->count; ++*second)
        for (*first = 0; *first < *second; ++*first)
            if (term->letters[*first] == term->letters[*second])
                return true;
    return false;
}

static struct value *sum_over(struct builder *builder, struct value *x, struct value *axes) {
    struct reduce_attrs attrs = {.kind = REDUCE_SUM, .default_axes = AXES_NONE};
    return BUILD(builder, &op_reduce, &attrs, x, axes);
}

static struct operand sum_all_but(struct builder *builder, const struct operand *x, letter_set kept) {
    if (!(letters_of(&x->term) & ~kept))
        return *x;
    int64_t axes[ASSAY_MAX_RANK];
    size_t count = 0;
    struct term term = {.ellipsis = x->term.ellipsis};
    for (int i = 0; i < x->term.count; i++) {
        if (set_of(x->term.letters[i]) & kept) {
            append_letter(builder, &term, x->term.letters[i]);
        } else {
            axes[count++] = axis_at(&x->term, i);
            term.ellipsis -= i < x->term.ellipsis;
        }
    }
    struct value *checked = arrange(builder, x, &x->term).value;
    return (struct operand){sum_over(builder, checked, builder_integers(builder, axes, count)), term};
}

/* ---- Two operands ---- */

/* An operand as [..., batch, own, summed], or with the last two groups swapped. The other has its batch and its summed
 * letters too. */
struct factor {
    struct value *value;
    int own, summed; /* how many letters */
    bool summed_first;
};

/* Shared letters take the order that they have in `leader`. */
static struct factor make_factor(struct builder *builder, const struct operand *x, const struct term *leader,
                                 letter_set batch, letter_set summed, bool summed_first) {
    struct term term = start_term(&x->term);
    struct factor factor = {.summed_first = summed_first};
    append_letters(builder, &term, leader, batch);
    factor.summed = append_letters(builder, &term, leader, summed_first ? summed : 0);
    factor.own = append_letters(builder, &term, &x->term, ~(batch | summed));
    factor.summed += append_letters(builder, &term, leader, summed_first ? 0 : summed);
    factor.value = arrange(builder, x, &term).value;
    return factor;
}

static struct value *own_dims(struct builder *builder, const struct factor *x) {
    return trailing_dims(builder, x->value, x->own, x->summed_first ? 0 : x->summed);
}

static struct value *summed_dims(struct builder *builder, const struct factor *x) {
    return trailing_dims(builder, x->value, x->summed, x->summed_first ? x->own : 0);
}

/* The last dimensions of a shape for x. */
static struct value *join_groups(struct builder *builder, const struct factor *x, struct value *own,
                                 struct value *summed) {
    return x->summed_first ? JOIN(builder, summed, own) : JOIN(builder, own, summed);
}

/* With one axis for each of the two groups. A summed letter of size 1 is first broadcast to the other's size. */
static struct value *as_matrices(struct builder *builder, struct factor x, const struct factor *other) {
    if (x.summed)
        x.value = BUILD(builder, &op_expand, NULL, x.value,
                        join_groups(builder, &x, own_dims(builder, &x), summed_dims(builder, other)));
    if (x.own == 1 && x.summed == 1)
        return x.value;
    struct value *own = compose_reduce(builder, REDUCE_PRODUCT, own_dims(builder, &x), NULL);
    struct value *summed = compose_reduce(builder, REDUCE_PRODUCT, summed_dims(builder, &x), NULL);
    struct value *batch = leading_dims(builder, x.value, x.own + x.summed);
    return compose_reshape(builder, x.value, JOIN(builder, batch, join_groups(builder, &x, own, summed)));
}

/* Sums over the letters that are not `needed` later. */
static struct operand contract(struct builder *builder, const struct operand *first, const struct operand *second,
                               letter_set needed) {
    letter_set shared = letters_of(&first->term) & letters_of(&second->term);
    struct operand a = sum_all_but(builder, first, needed | shared), b = sum_all_but(builder, second, needed | shared);
    letter_set batch = shared & needed, summed = shared & ~needed;
    /* The product takes its second operand either way round, so that one keeps its last axis. */
    struct matmul_attrs attrs = {.transpose_weights = summed && (set_of(b.term.letters[b.term.count - 1]) & summed)};
    struct factor left = make_factor(builder, &a, &a.term, batch, summed, false);
    struct factor right = make_factor(builder, &b, &a.term, batch, summed, !attrs.transpose_weights);
    struct value *rows = as_matrices(builder, left, &right), *columns = as_matrices(builder, right, &left);
    struct value *y =
        summed ? BUILD(builder, &op_matmul, &attrs, rows, columns) : compose_binary(builder, BINARY_MUL, rows, columns);
    if (left.own != 1 || right.own != 1)
        y = compose_reshape(
            builder, y,
            JOIN(builder, leading_dims(builder, y, 2), own_dims(builder, &left), own_dims(builder, &right)));
    struct term term = start_term(has_ellipsis(&a.term) ? &a.term : &b.term);
    append_letters(builder, &term, &a.term, batch);
    append_letters(builder, &term, &a.term, ~shared);
    append_letters(builder, &term, &b.term, ~shared);
    return (struct operand){y, term};
}

static struct value *finish(struct builder *builder, const struct operand *product, const struct term *result) {
    struct operand y = sum_all_but(builder, product, letters_of(result));
    if (has_ellipsis(&y.term) && !has_ellipsis(result)) {
        y.value = sum_over(builder, y.value, ellipsis_axes(builder, &y));
        y.term.ellipsis = NO_ELLIPSIS;
    }
    return arrange(builder, &y, result).value;
}

static struct value *import_einsum(struct node_import *node) {
    struct builder *builder = node->builder;
    const struct onnx_attribute *equation = onnx_required(node, "equation", ATTRIBUTE_STRING);
    size_t count = node->input_count;
    struct operand *operands = builder_allocate(builder, count, sizeof *operands);
    letter_set *needed_after = builder_allocate(builder, count, sizeof *needed_after);
    if (!equation || !operands || !needed_after)
        return NULL;
    struct term result = read_equation(builder, equation->bytes, operands, count);
    letter_set needed = letters_of(&result);
    for (size_t i = count; i-- > 0;) {
        operands[i].value = node->inputs[i];
        for (int first, second; find_repeat(&operands[i].term, &first, &second);)
            take_diagonal(builder, &operands[i], first, second);
        needed_after[i] = needed;
        needed |= letters_of(&operands[i].term);
    }
    struct operand product = operands[0];
    for (size_t i = 1; i < count; i++)
        product = contract(builder, &product, &operands[i], needed_after[i]);
    return finish(builder, &product, &result);
}

const struct onnx_operator ONNX_EINSUM[] = {
    {"Einsum", import_einsum, 12, 1, ONNX_VARIADIC, 0},
    {0},
};
