/* Division and the square root. The prelude defines DIVIDES_EXACTLY. */

/* OpenCL lets a quotient be 2.5 and a root 3 units in the last place off, and the verifier 2. One step of Newton's
 * method mends that. */
FUNCTION float refined(float estimate, float correction) {
    return DIVIDES_EXACTLY || estimate == 0.0f || !isfinite(correction) ? estimate : estimate + correction;
}

FUNCTION float quotient(float a, float b) {
    float estimate = a / b;
    return refined(estimate, fma(-estimate, b, a) / b);
}

FUNCTION float root(float x) {
    float estimate = sqrt(x);
    return refined(estimate, 0.5f * fma(-estimate, estimate, x) / estimate);
}
