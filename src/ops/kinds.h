/* The enumerations by which operators' attributes reach a device's kernels. Those include this text too, so it holds
 * nothing else. */
#ifndef OPS_KINDS_H
#define OPS_KINDS_H

enum unary_kind {
    UNARY_IDENTITY,     /* as a fused activation: none */
    UNARY_CLIP,         /* to [alpha, beta]; ReLU is [0, infinity] */
    UNARY_LEAKY_RELU,   /* slope alpha */
    UNARY_HARD_SIGMOID, /* alpha * x + beta, clipped to [0, 1] */
    UNARY_HARD_SWISH,   /* x * hard_sigmoid(x), with the same alpha and beta */
    UNARY_SIGMOID,
    UNARY_SILU, /* x * sigmoid(x) */
    UNARY_TANH,
    UNARY_GELU,
    UNARY_GELU_TANH,
    UNARY_ELU,              /* beta * (x > 0 ? x : alpha * (exp(x) - 1)); SELU too */
    UNARY_CELU,             /* alpha */
    UNARY_THRESHOLDED_RELU, /* x > alpha ? x : 0 */
    UNARY_SOFTPLUS,
    UNARY_SOFTSIGN,
    UNARY_MISH,
    UNARY_ERF,
    UNARY_EXP,
    UNARY_LOG,
    UNARY_SQRT,
    UNARY_RECIPROCAL,
    UNARY_NEG,
    UNARY_ABS,
    UNARY_SIGN,
    UNARY_FLOOR,
    UNARY_CEIL,
    UNARY_ROUND, /* ties to even */
    UNARY_SIN,
    UNARY_COS,
    UNARY_TAN,
    UNARY_ASIN,
    UNARY_ACOS,
    UNARY_ATAN,
    UNARY_SINH,
    UNARY_COSH,
    UNARY_ASINH,
    UNARY_ACOSH,
    UNARY_ATANH,
    UNARY_NOT, /* logical for bool, bitwise for integers */
    UNARY_RSQRT,
    UNARY_EXPM1,
    UNARY_LOG1P,
    UNARY_KIND_COUNT,
    UNARY_LAST_ACTIVATION = UNARY_ELU /* kinds up to this one may be fused into the node before them */
};

enum binary_kind {
    BINARY_ADD,
    BINARY_SUB,
    BINARY_MUL,
    BINARY_DIV, /* integers: towards zero */
    BINARY_MAX, /* NaN wins, as in BINARY_MIN */
    BINARY_MIN,
    BINARY_PRELU,
    BINARY_POW,       /* the exponent may have another dtype */
    BINARY_FLOOR_MOD, /* with the divisor's sign */
    BINARY_TRUNC_MOD, /* with the dividend's sign */
    BINARY_SQUARED_DIFFERENCE,
    BINARY_SHIFT_LEFT,  /* a negative amount shifts every bit out, as it does for the next */
    BINARY_SHIFT_RIGHT, /* brings in copies of the sign */
    BINARY_AND,         /* logical for bool, bitwise for integers, as are the next two */
    BINARY_OR,
    BINARY_XOR,
    BINARY_EQUAL, /* this and the rest give bool */
    BINARY_LESS,
    BINARY_LESS_EQUAL,
    BINARY_KIND_COUNT
};

enum link_form { LINK_UNARY, LINK_BINARY, LINK_SELECT, LINK_CAST };

enum pad_mode { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP };

enum gru_gate { GRU_UPDATE, GRU_RESET, GRU_CANDIDATE, GRU_GATE_COUNT };
enum lstm_gate { GATE_INPUT, GATE_FORGET, GATE_CELL, GATE_OUTPUT, GATE_COUNT };

#endif
