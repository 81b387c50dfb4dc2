/* Vectors of LANES floats, which the prelude defines. */
typedef FLOAT_VECTOR(LANES) floats;

INLINED floats splat(float x) {
    return SPLAT_VECTOR(LANES, x);
}

/* Lanes from `count` on are zero, and their memory is not touched. */
INLINED floats load_lanes(const GLOBAL float *from, int count) {
    if (count >= LANES)
        return LOAD_VECTOR(LANES, from);
    float lanes[LANES];
    for (int i = 0; i < LANES; i++)
        lanes[i] = i < count ? from[i] : 0.0f;
    return LOAD_VECTOR(LANES, lanes);
}

INLINED void store_lanes(GLOBAL float *to, floats x, int count) {
    if (count >= LANES) {
        STORE_VECTOR(LANES, to, x);
        return;
    }
    float lanes[LANES];
    STORE_VECTOR(LANES, lanes, x);
    for (int i = 0; i < LANES; i++)
        if (i < count)
            to[i] = lanes[i];
}
