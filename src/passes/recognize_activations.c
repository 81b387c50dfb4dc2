#include "passes/passes.h"
#include "passes/patterns.h"

#include <math.h>

static void become_unary(struct builder *builder, struct node *node, struct value *x, struct unary_attrs attrs) {
    node_become(builder, node, &op_unary, &attrs, &x, 1);
}

/* x * sigmoid(x), x * hard_sigmoid(x) and x * tanh(softplus(x)) */
static void recognize_gated(struct builder *builder, struct node *node) {
    for (size_t side = 0; side < 2 && is_binary(node, BINARY_MUL); side++) {
        struct value *x = node->inputs[side], *gate = node->inputs[1 - side];
        const struct node *bend = unary_behind(gate, UNARY_TANH);
        const struct node *softplus = bend ? unary_behind(bend->inputs[0], UNARY_SOFTPLUS) : NULL;
        if (softplus && softplus->inputs[0] == x)
            become_unary(builder, node, x, (struct unary_attrs){.kind = UNARY_MISH});
        if (!value_made_by(gate, &op_unary) || gate->producer->inputs[0] != x)
            continue;
        const struct unary_attrs *hard = gate->producer->attrs;
        if (unary_behind(gate, UNARY_HARD_SIGMOID))
            become_unary(builder, node, x, (struct unary_attrs){UNARY_HARD_SWISH, hard->alpha, hard->beta});
        else if (unary_behind(gate, UNARY_SIGMOID))
            become_unary(builder, node, x, (struct unary_attrs){.kind = UNARY_SILU});
    }
}

/* x * clip(x + 3, 0, 6) / 6 */
static void recognize_hard_swish(struct builder *builder, struct node *node) {
    double divisor = 0, offset = 0;
    const struct value *product = with_scalar(node, BINARY_DIV, &divisor);
    if (!product || divisor != 6 || !product->producer || !is_binary(product->producer, BINARY_MUL))
        return;
    for (size_t side = 0; side < 2; side++) {
        struct value *x = product->producer->inputs[side], *gate = product->producer->inputs[1 - side];
        const struct unary_attrs *clip = unary_behind(gate, UNARY_CLIP) ? gate->producer->attrs : NULL;
        /* What is likely to be quantised again keeps its exact bits. */
        if (clip && !value_made_by(x, &op_dequantize) && clip->alpha == 0 && clip->beta == 6 &&
            with_scalar(gate->producer->inputs[0]->producer, BINARY_ADD, &offset) == x && offset == 3) {
            become_unary(builder, node, x, (struct unary_attrs){UNARY_HARD_SWISH, 1.0F / 6, 0.5F});
            return;
        }
    }
}

enum { MAX_DEGREE = 3, MAX_PATTERN_DEPTH = 5 };

struct polynomial {
    double coefficients[MAX_DEGREE + 1];
};

static bool multiply(struct polynomial *product, struct polynomial factor) {
    struct polynomial old = *product;
    *product = (struct polynomial){0};
    for (int i = 0; i <= MAX_DEGREE; i++)
        for (int j = 0; j <= MAX_DEGREE; j++) {
            double term = old.coefficients[i] * factor.coefficients[j];
            if (i + j <= MAX_DEGREE)
                product->coefficients[i + j] += term;
            else if (term != 0)
                return false;
        }
    return true;
}

/* Exporters bracket a formula in many ways, so it is compared by what it multiplies out to. */
static bool read_polynomial(const struct value *value, const struct value *x, int depth, struct polynomial *result) {
    *result = (struct polynomial){{0, value == x}};
    if (value == x || read_scalar(value, x, &result->coefficients[0]))
        return true;
    const struct node *node = value_made_by(value, &op_binary);
    struct polynomial other;
    if (!node || depth == 0 || !read_polynomial(node->inputs[0], x, depth - 1, result) ||
        !read_polynomial(node->inputs[1], x, depth - 1, &other))
        return false;
    struct polynomial base = *result;
    double scalar = 0;
    if (with_scalar(node, BINARY_POW, &scalar))
        return (scalar == 2 || (scalar == 3 && multiply(result, base))) && multiply(result, base);
    if (with_scalar(node, BINARY_DIV, &scalar))
        return multiply(result, (struct polynomial){{1 / scalar}});
    for (int i = 0; i <= MAX_DEGREE && is_binary(node, BINARY_ADD); i++)
        result->coefficients[i] += other.coefficients[i];
    return is_binary(node, BINARY_ADD) || (is_binary(node, BINARY_MUL) && multiply(result, other));
}

/* To within the rounding of its constants to float32. */
static bool is_polynomial(const struct value *value, const struct value *x, struct polynomial wanted) {
    struct polynomial found;
    bool matches = read_polynomial(value, x, MAX_PATTERN_DEPTH, &found);
    for (int i = 0; i <= MAX_DEGREE; i++)
        matches &= fabs(found.coefficients[i] - wanted.coefficients[i]) <= 0x1p-22 * wanted.coefficients[i];
    return matches;
}

/* The factor that is left of the value once a half has been taken out. */
static struct value *without_half(const struct value *value) {
    double scalar = 0;
    struct value *rest = with_scalar(value->producer, BINARY_MUL, &scalar);
    if (rest)
        return scalar == 0.5 ? rest : NULL;
    rest = with_scalar(value->producer, BINARY_DIV, &scalar);
    return scalar == 2 ? rest : NULL;
}

/* Whether the node has become the GELU of x, for which `gate` must be 1 + erf(...) or 1 + tanh(...). */
static bool become_gelu(struct builder *builder, struct node *node, struct value *x, const struct value *gate) {
    const double root = sqrt(2 / M_PI);
    double offset = 0;
    const struct value *curve = x && gate ? with_scalar(gate->producer, BINARY_ADD, &offset) : NULL;
    const struct node *exact = unary_behind(curve, UNARY_ERF), *approximate = unary_behind(curve, UNARY_TANH);
    bool matches = exact ? is_polynomial(exact->inputs[0], x, (struct polynomial){{0, M_SQRT1_2}})
                         : approximate && is_polynomial(approximate->inputs[0], x,
                                                        (struct polynomial){{0, root, 0, root * 0.044715}});
    if (matches && offset == 1)
        become_unary(builder, node, x, (struct unary_attrs){.kind = exact ? UNARY_GELU : UNARY_GELU_TANH});
    return matches && offset == 1;
}

/* x * gate / 2, wherever the half stands. */
static void recognize_gelu(struct builder *builder, struct node *node) {
    const struct node *inner = binary_behind(without_half(node->outputs[0]), BINARY_MUL);
    for (size_t side = 0; side < 2; side++) {
        if (inner && become_gelu(builder, node, inner->inputs[side], inner->inputs[1 - side]))
            return;
        if (!is_binary(node, BINARY_MUL))
            continue;
        struct value *x = node->inputs[side], *gate = node->inputs[1 - side];
        if (become_gelu(builder, node, without_half(x), gate) || become_gelu(builder, node, x, without_half(gate)))
            return;
    }
}

static void rule(struct builder *builder, struct node *node, void *state) {
    (void)state;
    if (node->op != &op_binary || node->outputs[0]->type.dtype != ASSAY_FLOAT32)
        return;
    recognize_gated(builder, node);
    recognize_hard_swish(builder, node);
    recognize_gelu(builder, node);
}

static void run(struct builder *builder) {
    rewrite_graph(builder, rule, NULL);
}

const struct pass pass_recognize_activations = {"recognize_activations", run};
