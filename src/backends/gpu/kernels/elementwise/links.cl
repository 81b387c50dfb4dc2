/* What the printed and the interpreted form of a chain share, which is all of its arithmetic. */
#include "backends/gpu/kernels/common/axes.cl"
#include "backends/gpu/kernels/elementwise/chain_params.h"
#include "backends/gpu/kernels/elementwise/integer_links.cl"
#include "backends/gpu/kernels/elementwise/real_links.cl"

struct tensors {
    GLOBAL const char *elements[TENSOR_SLOTS];
};

INLINED word binary_of_real(int kind, int type, float a, int b_type, word b) {
    if (kind >= BINARY_EQUAL)
        return real_comparison(kind, a, real_of(b));
    if (b_type & TYPE_FLOAT)
        return rounded(type, real_binary(kind, a, real_of(b)));
    /* An integer exponent's last bit decides the sign. A float may lose it where the reference's double does not. */
    bool is_odd = b & 1 && with_sign(b, is_negative(b_type, b)) >> 53 == 0;
    float y = pow(a, real_of(real_from_integer(TYPE_FLOAT | 32, b_type, b)));
    return rounded(type, is_odd ? copysign(y, a) : y);
}

/* Each result is rounded to its type, as it would be on its way through memory. */
INLINED word link_result(int form, int kind, int type, int a_type, int b_type, word a, word b, word c, float alpha,
                         float beta) {
    if (form == LINK_SELECT)
        return a ? b : c;
    if (form == LINK_CAST)
        return cast_element(type, a_type, a);
    if (a_type & TYPE_FLOAT)
        return form == LINK_UNARY ? rounded(type, real_unary(kind, real_of(a), alpha, beta))
                                  : binary_of_real(kind, type, real_of(a), b_type, b);
    return wrapped(type, form == LINK_UNARY ? integer_unary(kind, type, a, alpha, beta)
                                            : integer_binary(kind, a_type, a, b_type, b));
}
