/* a / b within an ulp, although the device's own division may be several off. */
FUNCTION float close_quotient(float a, float b) {
    float rough = a / b, corrected = rough + fma(-rough, b, a) / b;
    return isfinite(corrected) ? corrected : rough;
}
