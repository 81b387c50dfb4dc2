/* Functions of two elements, with broadcasting. */
#include "ops/quantized/records.h"
#include "ops/rounding.h"
#include "ops/rules.h"
#include "ops/terms.h"
#include "ops/walk.h"

static double add(double a, double b) {
    return a + b;
}

static double subtract(double a, double b) {
    return a - b;
}

static double multiply(double a, double b) {
    return a * b;
}

static double divide(double a, double b) {
    return a / b;
}

static double maximum(double a, double b) {
    return a > b || isnan(a) ? a : b;
}

static double minimum(double a, double b) {
    return a < b || isnan(a) ? a : b;
}

static double prelu(double a, double b) {
    return a < 0 ? a * b : a;
}

static double floor_mod(double a, double b) {
    double rest = fmod(a, b);
    if (rest == 0)
        return copysign(0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

static double squared_difference(double a, double b) {
    return (a - b) * (a - b);
}

static double equal(double a, double b) {
    return a == b;
}

static double less(double a, double b) {
    return a < b;
}

static double less_equal(double a, double b) {
    return a <= b;
}

/* ---- Integers, whose results the caller wraps. Division by zero gives zero. ---- */

struct integer_pair {
    uint64_t a, b;
    bool a_is_negative, b_is_negative;
};

static uint64_t with_sign(uint64_t bits, bool negative) {
    return negative ? 0 - bits : bits;
}

static uint64_t integer_add(struct integer_pair pair) {
    return pair.a + pair.b;
}

static uint64_t integer_subtract(struct integer_pair pair) {
    return pair.a - pair.b;
}

static uint64_t integer_multiply(struct integer_pair pair) {
    return pair.a * pair.b;
}

static uint64_t integer_divide(struct integer_pair pair) {
    uint64_t dividend = with_sign(pair.a, pair.a_is_negative), divisor = with_sign(pair.b, pair.b_is_negative);
    return divisor ? with_sign(dividend / divisor, pair.a_is_negative != pair.b_is_negative) : 0;
}

static uint64_t integer_trunc_mod(struct integer_pair pair) {
    return pair.b ? pair.a - integer_divide(pair) * pair.b : 0;
}

static uint64_t integer_floor_mod(struct integer_pair pair) {
    uint64_t rest = integer_trunc_mod(pair);
    return rest && pair.a_is_negative != pair.b_is_negative ? rest + pair.b : rest;
}

static uint64_t integer_squared_difference(struct integer_pair pair) {
    return (pair.a - pair.b) * (pair.a - pair.b);
}

static uint64_t integer_equal(struct integer_pair pair) {
    return pair.a == pair.b;
}

static uint64_t integer_is_less(struct integer_pair pair) {
    return pair.a_is_negative == pair.b_is_negative ? pair.a < pair.b : pair.a_is_negative;
}

static uint64_t integer_less_equal(struct integer_pair pair) {
    return integer_is_less(pair) | integer_equal(pair);
}

static uint64_t integer_maximum(struct integer_pair pair) {
    return integer_is_less(pair) ? pair.b : pair.a;
}

static uint64_t integer_minimum(struct integer_pair pair) {
    return integer_is_less(pair) ? pair.a : pair.b;
}

static uint64_t integer_prelu(struct integer_pair pair) {
    return pair.a_is_negative ? pair.a * pair.b : pair.a;
}

static uint64_t integer_power(struct integer_pair pair) {
    if (pair.b_is_negative && with_sign(pair.a, pair.a_is_negative) != 1)
        return 0; /* a fraction, truncated */
    uint64_t power = 1;
    for (uint64_t base = pair.a, exponent = pair.b; exponent; exponent >>= 1, base *= base)
        power *= exponent & 1 ? base : 1;
    return power;
}

static uint64_t integer_shift_left(struct integer_pair pair) {
    return pair.b < 64 ? pair.a << pair.b : 0;
}

static uint64_t integer_shift_right(struct integer_pair pair) {
    uint64_t sign = pair.a_is_negative ? UINT64_MAX : 0;
    return pair.b < 64 ? sign ^ (sign ^ pair.a) >> pair.b : sign;
}

static uint64_t integer_and(struct integer_pair pair) {
    return pair.a & pair.b;
}

static uint64_t integer_or(struct integer_pair pair) {
    return pair.a | pair.b;
}

static uint64_t integer_xor(struct integer_pair pair) {
    return pair.a ^ pair.b;
}

/* ---- The magnitude that a function's rounding is relative to ---- */

/* Folded into a bias, a term is rounded before it cancels against the other. */
static double of_operands(double a, double b, double y) {
    (void)y;
    return fabs(a) + fabs(b);
}

static double of_result(double a, double b, double y) {
    (void)a, (void)b;
    return fabs(y);
}

/* exp(b * log(a)) turns the absolute error of its argument into a relative one. */
static double of_power(double a, double b, double y) {
    (void)a, (void)b;
    return y == 0 ? 0 : fabs(y) * (1 + fabs(log(fabs(y))) / 8);
}

static const char *const NAMES[BINARY_KIND_COUNT + 1] = {
    [BINARY_ADD] = "add",
    [BINARY_SUB] = "sub",
    [BINARY_MUL] = "mul",
    [BINARY_DIV] = "div",
    [BINARY_MAX] = "max",
    [BINARY_MIN] = "min",
    [BINARY_PRELU] = "prelu",
    [BINARY_POW] = "pow",
    [BINARY_FLOOR_MOD] = "floor_mod",
    [BINARY_TRUNC_MOD] = "trunc_mod",
    [BINARY_SQUARED_DIFFERENCE] = "squared_difference",
    [BINARY_SHIFT_LEFT] = "shift_left",
    [BINARY_SHIFT_RIGHT] = "shift_right",
    [BINARY_AND] = "and",
    [BINARY_OR] = "or",
    [BINARY_XOR] = "xor",
    [BINARY_EQUAL] = "equal",
    [BINARY_LESS] = "less",
    [BINARY_LESS_EQUAL] = "less_equal",
};

static const struct binary_function {
    double (*real)(double a, double b);
    uint64_t (*integer)(struct integer_pair pair);
    double roundings;
    double (*magnitude)(double a, double b, double y); /* NULL if the function is exact */
} FUNCTIONS[BINARY_KIND_COUNT] = {
    [BINARY_ADD] = {add, integer_add, 8, of_operands},
    [BINARY_SUB] = {subtract, integer_subtract, 8, of_operands},
    [BINARY_MUL] = {multiply, integer_multiply, 4, of_result},
    [BINARY_DIV] = {divide, integer_divide, 4, of_result},
    [BINARY_MAX] = {maximum, integer_maximum, 0, NULL},
    [BINARY_MIN] = {minimum, integer_minimum, 0, NULL},
    [BINARY_PRELU] = {prelu, integer_prelu, 2, of_result},
    [BINARY_POW] = {pow, integer_power, 32, of_power},
    [BINARY_FLOOR_MOD] = {floor_mod, integer_floor_mod, 2, of_result},
    [BINARY_TRUNC_MOD] = {fmod, integer_trunc_mod, 0, NULL},
    [BINARY_SQUARED_DIFFERENCE] = {squared_difference, integer_squared_difference, 8, of_result},
    [BINARY_SHIFT_LEFT] = {NULL, integer_shift_left, 0, NULL},
    [BINARY_SHIFT_RIGHT] = {NULL, integer_shift_right, 0, NULL},
    [BINARY_AND] = {NULL, integer_and, 0, NULL},
    [BINARY_OR] = {NULL, integer_or, 0, NULL},
    [BINARY_XOR] = {NULL, integer_xor, 0, NULL},
    [BINARY_EQUAL] = {equal, integer_equal, 0, NULL},
    [BINARY_LESS] = {less, integer_is_less, 0, NULL},
    [BINARY_LESS_EQUAL] = {less_equal, integer_less_equal, 0, NULL},
};

const char *binary_name(enum binary_kind kind) {
    return NAMES[kind];
}

bool binary_is_exact(enum binary_kind kind) {
    return !FUNCTIONS[kind].magnitude;
}

static assay_status binary_types(const struct node *node, assay_error *error) {
    const struct binary_attrs *attrs = node->attrs;
    assay_dtype dtype = node->inputs[0]->type.dtype;
    if (attrs->kind != BINARY_POW)
        TRY(infer_common_type(node, error));
    if (dtype_is_float(dtype) ? !FUNCTIONS[attrs->kind].real : dtype == ASSAY_BOOL && attrs->kind < BINARY_AND)
        return FAIL(error, ASSAY_UNSUPPORTED, "%s does not work on %s", NAMES[attrs->kind], assay_dtype_name(dtype));
    set_output_dtype(node, 0, attrs->kind >= BINARY_EQUAL ? ASSAY_BOOL : dtype);
    if (attrs->activation.kind != UNARY_IDENTITY && !dtype_is_float(node->outputs[0]->type.dtype))
        return FAIL(error, ASSAY_UNSUPPORTED, "only floats can have a fused activation");
    return check_not_quantized(node, error);
}

static double bound_of(const struct binary_function *function, assay_dtype dtype, struct estimate a, struct estimate b,
                       double y) {
    if (isinf(a.bound) || isinf(b.bound))
        return INFINITY;
    double bound = 0;
    if (a.bound != 0 || b.bound != 0) {
        bound = widen_bound(bound, y, function->real(a.value - a.bound, b.value - b.bound));
        bound = widen_bound(bound, y, function->real(a.value + a.bound, b.value + b.bound));
    }
    if (a.bound != 0 && b.bound != 0) {
        bound = widen_bound(bound, y, function->real(a.value - a.bound, b.value + b.bound));
        bound = widen_bound(bound, y, function->real(a.value + a.bound, b.value - b.bound));
    }
    /* An infinity that is only passed on, as a mask's is, has not been rounded. */
    if (function->magnitude && !(isinf(y) && (isinf(a.value) || isinf(b.value))))
        bound += rounding_error(dtype, function->roundings, function->magnitude(a.value, b.value, y));
    return bound;
}

static struct estimate operand_at(const struct wide_tensor *tensor, bool is_float, int64_t index) {
    if (is_float)
        return estimate_at(tensor, index);
    return (struct estimate){cell_to_real(tensor->type.dtype, tensor->cells[index]), 0};
}

/* Only a power mixes floats with integers. */
static void map_reals(const struct binary_function *function, const struct wide_tensor *inputs, struct wide_tensor *y) {
    bool a_is_float = dtype_is_float(inputs[0].type.dtype), b_is_float = dtype_is_float(inputs[1].type.dtype);
    bool gives_float = dtype_is_float(y->type.dtype);
    for (struct walk walk = walk_broadcast(&y->type.shape, inputs, 2); walk_has_row(&walk); walk_advance(&walk))
        for (size_t i = 0; i < walk.length; i++) {
            struct estimate a = operand_at(&inputs[0], a_is_float, walk_offset(&walk, 0, i));
            struct estimate b = operand_at(&inputs[1], b_is_float, walk_offset(&walk, 1, i));
            double result = function->real(a.value, b.value);
            y->cells[walk.position + i] =
                gives_float ? (union cell){.real = result} : cell_from_real(y->type.dtype, result);
            if (y->bounds)
                y->bounds[walk.position + i] = bound_of(function, y->type.dtype, a, b, result);
        }
}

static void map_integers(const struct binary_function *function, const struct wide_tensor *inputs,
                         struct wide_tensor *y) {
    const struct dtype_traits *traits = dtype_traits(y->type.dtype);
    bool a_is_signed = inputs[0].type.dtype != ASSAY_UINT64, b_is_signed = inputs[1].type.dtype != ASSAY_UINT64;
    for (struct walk walk = walk_broadcast(&y->type.shape, inputs, 2); walk_has_row(&walk); walk_advance(&walk))
        for (size_t i = 0; i < walk.length; i++) {
            int64_t a = inputs[0].cells[walk_offset(&walk, 0, i)].integer;
            int64_t b = inputs[1].cells[walk_offset(&walk, 1, i)].integer;
            struct integer_pair pair = {(uint64_t)a, (uint64_t)b, a_is_signed && a < 0, b_is_signed && b < 0};
            y->cells[walk.position + i].integer = wrap_integer(traits, function->integer(pair));
        }
}

static assay_status binary_reference(const struct evaluation *evaluation) {
    const struct binary_attrs *attrs = evaluation->node->attrs;
    const struct wide_tensor *inputs = evaluation->inputs;
    if (dtype_is_float(inputs[0].type.dtype) || dtype_is_float(inputs[1].type.dtype))
        map_reals(&FUNCTIONS[attrs->kind], inputs, &evaluation->outputs[0]);
    else
        map_integers(&FUNCTIONS[attrs->kind], inputs, &evaluation->outputs[0]);
    unary_apply(&attrs->activation, &evaluation->outputs[0]);
    return ASSAY_OK;
}

static const struct attr_field BINARY_FIELDS[] = {
    ATTR_ENUM_FIELD(struct binary_attrs, kind, NAMES),
    ATTR_FIELD(struct binary_attrs, activation, ATTR_UNARY),
    {0},
};

const struct op op_binary = {
    .name = "binary",
    .min_inputs = 2,
    .max_inputs = 2,
    .attrs_size = sizeof(struct binary_attrs),
    .fields = BINARY_FIELDS,
    .aligned_inputs = INPUT(0) | INPUT(1),
    .infer_types = binary_types,
    .infer_shapes = infer_broadcast_shape,
    .reference = binary_reference,
    .flops = count_output_elements,
    .quantized = &QUANTIZED_BINARY,
};
