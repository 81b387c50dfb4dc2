/* Functions of one element. */
#include "ops/cells.h"
#include "ops/quantized/records.h"
#include "ops/rounding.h"
#include "ops/rules.h"

#include <float.h>

/* Comparisons rather than fmin and fmax, so that NaN passes through. */
static double clamp(double x, double low, double high) {
    double raised = x < low ? low : x;
    return raised > high ? high : raised;
}

static double identity(double x) {
    return x;
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double silu(double x) {
    return x * sigmoid(x);
}

static double gelu(double x) {
    return 0.5 * x * erfc(-x * M_SQRT1_2);
}

static double gelu_tanh(double x) {
    return 0.5 * x * (1 + tanh(sqrt(M_2_PI) * (x + 0.044715 * x * x * x)));
}

static double softplus(double x) {
    return (x > 0 ? x : 0) + log1p(exp(-fabs(x)));
}

static double softsign(double x) {
    return x / (1 + fabs(x));
}

static double mish(double x) {
    return x * tanh(softplus(x));
}

static double reciprocal(double x) {
    return 1 / x;
}

static double reciprocal_sqrt(double x) {
    return 1 / sqrt(x);
}

static double negate(double x) {
    return -x;
}

static double sign(double x) {
    return isnan(x) ? x : (x > 0) - (x < 0);
}

static double clip(double x, const struct unary_attrs *attrs) {
    return clamp(x, attrs->alpha, attrs->beta);
}

static double leaky_relu(double x, const struct unary_attrs *attrs) {
    return x < 0 ? x * attrs->alpha : x;
}

static double hard_sigmoid(double x, const struct unary_attrs *attrs) {
    return clamp(x * attrs->alpha + attrs->beta, 0, 1);
}

static double hard_swish(double x, const struct unary_attrs *attrs) {
    return x * hard_sigmoid(x, attrs);
}

static double elu(double x, const struct unary_attrs *attrs) {
    return attrs->beta * (x > 0 ? x : attrs->alpha * expm1(x));
}

static double celu(double x, const struct unary_attrs *attrs) {
    return x > 0 ? x : attrs->alpha * expm1(x / attrs->alpha);
}

static double thresholded_relu(double x, const struct unary_attrs *attrs) {
    return x > attrs->alpha ? x : 0;
}

/* ---- What cancels in the usual way of computing a function, so that its rounding is not relative to the result ----
 */

static double hard_sigmoid_terms(double x, const struct unary_attrs *attrs) {
    double offset = fabsf(attrs->beta);
    return fmin(fabs(x * attrs->alpha), 1 + offset) + offset;
}

static double hard_swish_terms(double x, const struct unary_attrs *attrs) {
    return fabs(x) * hard_sigmoid_terms(x, attrs);
}

/* x * (1 + erf) / 2 and its kin, where the sum is off by a few roundings of 1. */
static double gate_terms(double x, const struct unary_attrs *attrs) {
    (void)attrs;
    return fabs(x) / 4;
}

/* x times a sigmoid that may have been flushed to zero. */
static double flushed_gate_terms(double x, const struct unary_attrs *attrs) {
    (void)attrs;
    return fabs(x) * (FLT_MIN / FLT_EPSILON);
}

/* exp(x) - 1 */
static double elu_terms(double x, const struct unary_attrs *attrs) {
    return x > 0 ? 0 : fabsf(attrs->alpha * (attrs->kind == UNARY_ELU ? attrs->beta : 1)) / 4;
}

/* log(1 + small), and an argument reduced by multiples of pi */
static double unit_terms(double x, const struct unary_attrs *attrs) {
    return fmin(fabs(x), 1) / 8 + (attrs->kind == UNARY_SOFTPLUS ? 0.125 : 0);
}

/* ---- Integers, whose results the caller wraps ---- */

static uint64_t integer_identity(int64_t x, assay_dtype dtype, const struct unary_attrs *attrs) {
    (void)dtype, (void)attrs;
    return (uint64_t)x;
}

static uint64_t integer_clip(int64_t x, assay_dtype dtype, const struct unary_attrs *attrs) {
    bool is_signed = dtype_traits(dtype)->kind == KIND_SIGNED;
    int64_t low = cell_from_real(dtype, attrs->alpha).integer, high = cell_from_real(dtype, attrs->beta).integer;
    int64_t raised = integer_less(x, low, is_signed) ? low : x;
    return (uint64_t)(integer_less(high, raised, is_signed) ? high : raised);
}

static uint64_t integer_negate(int64_t x, assay_dtype dtype, const struct unary_attrs *attrs) {
    (void)dtype, (void)attrs;
    return 0 - (uint64_t)x;
}

static uint64_t integer_sign(int64_t x, assay_dtype dtype, const struct unary_attrs *attrs) {
    (void)attrs;
    return x < 0 && dtype != ASSAY_UINT64 ? UINT64_MAX : x != 0;
}

static uint64_t integer_abs(int64_t x, assay_dtype dtype, const struct unary_attrs *attrs) {
    return (uint64_t)x * integer_sign(x, dtype, attrs);
}

static uint64_t integer_not(int64_t x, assay_dtype dtype, const struct unary_attrs *attrs) {
    (void)dtype, (void)attrs;
    return ~(uint64_t)x;
}

enum { EXACT = 0, ARITHMETIC = 4, POLYNOMIAL = 32 };

static const struct unary_function {
    const char *name;
    double roundings; /* of |result| + terms */
    double (*plain)(double x);
    double (*with_attrs)(double x, const struct unary_attrs *attrs);
    double (*terms)(double x, const struct unary_attrs *attrs);
    uint64_t (*integer)(int64_t x, assay_dtype dtype, const struct unary_attrs *attrs);
} FUNCTIONS[UNARY_KIND_COUNT] = {
    [UNARY_IDENTITY] = {"identity", EXACT, .plain = identity, .integer = integer_identity},
    [UNARY_CLIP] = {"clip", EXACT, .with_attrs = clip, .integer = integer_clip},
    [UNARY_LEAKY_RELU] = {"leaky_relu", ARITHMETIC, .with_attrs = leaky_relu},
    [UNARY_HARD_SIGMOID] = {"hard_sigmoid", ARITHMETIC, .with_attrs = hard_sigmoid, .terms = hard_sigmoid_terms},
    [UNARY_HARD_SWISH] = {"hard_swish", ARITHMETIC, .with_attrs = hard_swish, .terms = hard_swish_terms},
    [UNARY_SIGMOID] = {"sigmoid", POLYNOMIAL, .plain = sigmoid},
    [UNARY_SILU] = {"silu", POLYNOMIAL, .plain = silu, .terms = flushed_gate_terms},
    [UNARY_TANH] = {"tanh", POLYNOMIAL, .plain = tanh},
    [UNARY_GELU] = {"gelu", POLYNOMIAL, .plain = gelu, .terms = gate_terms},
    [UNARY_GELU_TANH] = {"gelu_tanh", POLYNOMIAL, .plain = gelu_tanh, .terms = gate_terms},
    [UNARY_ELU] = {"elu", POLYNOMIAL, .with_attrs = elu, .terms = elu_terms},
    [UNARY_CELU] = {"celu", POLYNOMIAL, .with_attrs = celu, .terms = elu_terms},
    [UNARY_THRESHOLDED_RELU] = {"thresholded_relu", EXACT, .with_attrs = thresholded_relu},
    [UNARY_SOFTPLUS] = {"softplus", POLYNOMIAL, .plain = softplus, .terms = unit_terms},
    [UNARY_SOFTSIGN] = {"softsign", ARITHMETIC, .plain = softsign},
    [UNARY_MISH] = {"mish", POLYNOMIAL, .plain = mish, .terms = gate_terms},
    [UNARY_ERF] = {"erf", POLYNOMIAL, .plain = erf},
    [UNARY_EXP] = {"exp", POLYNOMIAL, .plain = exp},
    [UNARY_LOG] = {"log", POLYNOMIAL, .plain = log},
    [UNARY_SQRT] = {"sqrt", ARITHMETIC, .plain = sqrt},
    [UNARY_RECIPROCAL] = {"reciprocal", ARITHMETIC, .plain = reciprocal},
    [UNARY_NEG] = {"neg", EXACT, .plain = negate, .integer = integer_negate},
    [UNARY_ABS] = {"abs", EXACT, .plain = fabs, .integer = integer_abs},
    [UNARY_SIGN] = {"sign", EXACT, .plain = sign, .integer = integer_sign},
    [UNARY_FLOOR] = {"floor", EXACT, .plain = floor},
    [UNARY_CEIL] = {"ceil", EXACT, .plain = ceil},
    [UNARY_ROUND] = {"round", EXACT, .plain = nearbyint},
    [UNARY_SIN] = {"sin", POLYNOMIAL, .plain = sin, .terms = unit_terms},
    [UNARY_COS] = {"cos", POLYNOMIAL, .plain = cos, .terms = unit_terms},
    [UNARY_TAN] = {"tan", POLYNOMIAL, .plain = tan, .terms = unit_terms},
    [UNARY_ASIN] = {"asin", POLYNOMIAL, .plain = asin},
    [UNARY_ACOS] = {"acos", POLYNOMIAL, .plain = acos},
    [UNARY_ATAN] = {"atan", POLYNOMIAL, .plain = atan},
    [UNARY_SINH] = {"sinh", POLYNOMIAL, .plain = sinh},
    [UNARY_COSH] = {"cosh", POLYNOMIAL, .plain = cosh},
    [UNARY_ASINH] = {"asinh", POLYNOMIAL, .plain = asinh},
    [UNARY_ACOSH] = {"acosh", POLYNOMIAL, .plain = acosh},
    [UNARY_ATANH] = {"atanh", POLYNOMIAL, .plain = atanh},
    [UNARY_NOT] = {"not", EXACT, .integer = integer_not},
    [UNARY_RSQRT] = {"rsqrt", 2 * ARITHMETIC, .plain = reciprocal_sqrt},
    [UNARY_EXPM1] = {"expm1", POLYNOMIAL, .plain = expm1},
    [UNARY_LOG1P] = {"log1p", POLYNOMIAL, .plain = log1p},
};

const char *unary_name(enum unary_kind kind) {
    return FUNCTIONS[kind].name;
}

bool unary_is_exact(enum unary_kind kind) {
    return FUNCTIONS[kind].roundings == EXACT;
}

static double evaluate(const struct unary_attrs *attrs, double x) {
    const struct unary_function *function = &FUNCTIONS[attrs->kind];
    return function->plain ? function->plain(x) : function->with_attrs(x, attrs);
}

static double bound_of(const struct unary_attrs *attrs, assay_dtype dtype, struct estimate x, double y) {
    const struct unary_function *function = &FUNCTIONS[attrs->kind];
    if (isinf(x.bound))
        return x.bound;
    double bound = 0;
    if (x.bound != 0) {
        bound = widen_bound(bound, y, evaluate(attrs, x.value - x.bound));
        bound = widen_bound(bound, y, evaluate(attrs, x.value + x.bound));
    }
    if (function->roundings == EXACT)
        return bound;
    double terms = function->terms ? function->terms(x.value, attrs) : 0;
    return bound + rounding_error(dtype, function->roundings, fabs(y) + terms);
}

/* `x` and `y` may be one tensor. */
static void map_reals(const struct unary_attrs *attrs, const struct wide_tensor *x, struct wide_tensor *y) {
    for (size_t i = 0; i < y->count; i++) {
        struct estimate input = {x->cells[i].real, bound_at(x, i)};
        y->cells[i].real = evaluate(attrs, input.value);
        if (y->bounds)
            y->bounds[i] = bound_of(attrs, y->type.dtype, input, y->cells[i].real);
    }
}

void unary_apply(const struct unary_attrs *attrs, struct wide_tensor *tensor) {
    if (attrs->kind != UNARY_IDENTITY)
        map_reals(attrs, tensor, tensor);
}

static assay_status unary_types(const struct node *node, assay_error *error) {
    const struct unary_attrs *attrs = node->attrs;
    const struct unary_function *function = &FUNCTIONS[attrs->kind];
    assay_dtype dtype = node->inputs[0]->type.dtype;
    bool defined = dtype_is_float(dtype) ? function->plain || function->with_attrs : function->integer != NULL;
    if (!defined || (dtype == ASSAY_BOOL && attrs->kind != UNARY_NOT && attrs->kind != UNARY_IDENTITY))
        return FAIL(error, ASSAY_UNSUPPORTED, "%s does not work on %s", function->name, assay_dtype_name(dtype));
    return check_not_quantized(node, error);
}

/* A clip is exact, so where it bites it gives a limit as the tensor's type holds it. Attributes are float32. */
static struct unary_attrs with_stored_limits(struct unary_attrs attrs, assay_dtype dtype) {
    if (attrs.kind == UNARY_CLIP && assay_dtype_size(dtype) == 2) {
        attrs.alpha = (float)round_to_dtype(dtype, attrs.alpha);
        attrs.beta = (float)round_to_dtype(dtype, attrs.beta);
    }
    return attrs;
}

static assay_status unary_reference(const struct evaluation *evaluation) {
    const struct unary_attrs *attrs = evaluation->node->attrs;
    const struct wide_tensor *x = &evaluation->inputs[0];
    struct wide_tensor *y = &evaluation->outputs[0];
    const struct dtype_traits *traits = dtype_traits(y->type.dtype);
    if (traits->kind == KIND_FLOAT) {
        struct unary_attrs stored = with_stored_limits(*attrs, y->type.dtype);
        map_reals(&stored, x, y);
        return ASSAY_OK;
    }
    for (size_t i = 0; i < y->count; i++)
        y->cells[i].integer =
            wrap_integer(traits, FUNCTIONS[attrs->kind].integer(x->cells[i].integer, y->type.dtype, attrs));
    return ASSAY_OK;
}

const struct op op_unary = {
    .name = "unary",
    .min_inputs = 1,
    .max_inputs = 1,
    .attrs_size = sizeof(struct unary_attrs),
    .fields = (const struct attr_field[]){{.name = "function", .kind = ATTR_UNARY}, {0}},
    .aligned_inputs = INPUT(0),
    .infer_types = unary_types,
    .infer_shapes = infer_same_shape,
    .reference = unary_reference,
    .flops = count_output_elements,
    .quantized = &QUANTIZED_UNARY,
};
