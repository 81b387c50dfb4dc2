/* Every function of one or two floats. The prelude defines DIVIDES_EXACTLY. */
#include "backends/gpu/kernels/common/quotient.cl"
#include "backends/gpu/kernels/common/unary.cl"

FUNCTION float softplus(float x) {
    return (x > 0.0f ? x : 0.0f) + log1p(exp(-fabs(x)));
}

/* Under a negative alpha the exponential grows, and would magnify the quotient's rounding. */
FUNCTION float celu(float x, float alpha) {
    float scaled = x / alpha, rise = expm1(scaled), correction = fma(-scaled, alpha, x) / alpha * (rise + 1.0f);
    return x > 0.0f ? x : alpha * (isfinite(correction) ? rise + correction : rise);
}

FUNCTION float floor_mod(float a, float b) {
    float rest = fmod(a, b);
    if (rest == 0.0f)
        return copysign(0.0f, b);
    return (rest < 0.0f) != (b < 0.0f) ? rest + b : rest;
}

INLINED float real_unary(int kind, float x, float alpha, float beta) {
    switch (kind) {
    case UNARY_CELU:
        return celu(x, alpha);
    case UNARY_THRESHOLDED_RELU:
        return x > alpha ? x : 0.0f;
    case UNARY_SOFTPLUS:
        return softplus(x);
    case UNARY_SOFTSIGN:
        return quotient(x, 1.0f + fabs(x));
    case UNARY_MISH:
        return x * tanh(softplus(x));
    case UNARY_ERF:
        return erf(x);
    case UNARY_EXP:
        return exp(x);
    case UNARY_LOG:
        return log(x);
    case UNARY_SQRT:
        return root(x);
    case UNARY_RECIPROCAL:
        return quotient(1.0f, x);
    case UNARY_NEG:
        return -x;
    case UNARY_ABS:
        return fabs(x);
    case UNARY_SIGN:
        return isnan(x) ? x : (float)((x > 0.0f) - (x < 0.0f));
    case UNARY_FLOOR:
        return floor(x);
    case UNARY_CEIL:
        return ceil(x);
    case UNARY_ROUND:
        return rint(x);
    case UNARY_SIN:
        return sin(x);
    case UNARY_COS:
        return cos(x);
    case UNARY_TAN:
        return tan(x);
    case UNARY_ASIN:
        return asin(x);
    case UNARY_ACOS:
        return acos(x);
    case UNARY_ATAN:
        return atan(x);
    case UNARY_SINH:
        return sinh(x);
    case UNARY_COSH:
        return cosh(x);
    case UNARY_ASINH:
        return asinh(x);
    case UNARY_ACOSH:
        return acosh(x);
    case UNARY_ATANH:
        return atanh(x);
    case UNARY_RSQRT:
        return quotient(1.0f, root(x));
    case UNARY_EXPM1:
        return expm1(x);
    case UNARY_LOG1P:
        return log1p(x);
    default:
        return activate(kind, x, alpha, beta);
    }
}

INLINED float real_binary(int kind, float a, float b) {
    switch (kind) {
    case BINARY_ADD:
        return a + b;
    case BINARY_SUB:
        return a - b;
    case BINARY_MUL:
        return a * b;
    case BINARY_DIV:
        return quotient(a, b);
    case BINARY_MAX:
        return a > b || isnan(a) ? a : b;
    case BINARY_MIN:
        return a < b || isnan(a) ? a : b;
    case BINARY_PRELU:
        return a < 0.0f ? a * b : a;
    case BINARY_POW:
        return pow(a, b);
    case BINARY_FLOOR_MOD:
        return floor_mod(a, b);
    case BINARY_TRUNC_MOD:
        return fmod(a, b);
    default:
        return (a - b) * (a - b);
    }
}

INLINED bool real_comparison(int kind, float a, float b) {
    return kind == BINARY_EQUAL ? a == b : kind == BINARY_LESS ? a < b : a <= b;
}
