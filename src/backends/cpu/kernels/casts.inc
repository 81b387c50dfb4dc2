/* Between float32 and the other types. Plain C in batches of a fixed size, which compilers turn into vectors. */

enum { BATCH = 32 };

INLINE uint32_t bits_of_float(float x) {
    uint32_t bits;
    __builtin_memcpy(&bits, &x, sizeof bits);
    return bits;
}

INLINE float float_of_bits(uint32_t bits) {
    float x;
    __builtin_memcpy(&x, &bits, sizeof x);
    return x;
}

/* Without a branch, so that a loop around it can be vectorised. */
INLINE uint32_t pick_bits(bool condition, uint32_t then, uint32_t otherwise) {
    return otherwise ^ ((then ^ otherwise) & (0 - (uint32_t)condition));
}

enum { HALF_REBIAS = (127 - 15) << 23, FLOAT_INFINITY_BITS = 0x7f800000 };

INLINE float widen_half(uint32_t half) {
    uint32_t magnitude = half & 0x7fff, normal = (magnitude << 13) + HALF_REBIAS;
    uint32_t subnormal = bits_of_float((float)(int32_t)magnitude * 0x1p-24F);
    uint32_t finite = pick_bits(magnitude < 0x400, subnormal, normal);
    return float_of_bits(pick_bits(magnitude >= 0x7c00, normal + HALF_REBIAS, finite) | (half & 0x8000) << 16);
}

INLINE uint16_t narrow_to_half(float x) {
    uint32_t bits = bits_of_float(x), magnitude = bits & 0x7fffffff;
    uint32_t normal = (magnitude - HALF_REBIAS + 0xfff + (magnitude >> 13 & 1)) >> 13;
    /* Floats next to one half lie as far apart as subnormal halves do, so this addition rounds as it should. */
    uint32_t subnormal = bits_of_float(float_of_bits(magnitude) + 0.5F) - bits_of_float(0.5F);
    uint32_t half = pick_bits(magnitude < bits_of_float(0x1p-14F), subnormal, normal);
    half = pick_bits(magnitude >= bits_of_float(0x1p16F), 0x7c00, half);
    return (uint16_t)(pick_bits(magnitude > FLOAT_INFINITY_BITS, 0x7e00, half) | (bits >> 16 & 0x8000));
}

INLINE uint16_t narrow_to_bfloat(float x) {
    uint32_t bits = bits_of_float(x), rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return (uint16_t)pick_bits((bits & 0x7fffffff) > FLOAT_INFINITY_BITS, (bits >> 16 & 0x8000) | 0x7fc0, rounded);
}

/* Truncated and saturated; NaN gives 0. */
INLINE int32_t narrow_to_byte(float x, float lowest, float highest) {
    uint32_t bits = pick_bits((bits_of_float(x) & 0x7fffffff) > FLOAT_INFINITY_BITS, 0, bits_of_float(x));
    bits = pick_bits(x > highest, bits_of_float(highest), pick_bits(x < lowest, bits_of_float(lowest), bits));
    return (int32_t)float_of_bits(bits);
}

union batch {
    float floats[BATCH];
    uint8_t bytes[BATCH];
    int8_t signed_bytes[BATCH];
    uint16_t halves[BATCH];
    int32_t words[BATCH];
};

INLINE float widen_element(const enum storage storage, const union batch *from, size_t i) {
    if (storage == STORAGE_FLOAT16 || storage == STORAGE_BFLOAT16)
        return storage == STORAGE_FLOAT16 ? widen_half(from->halves[i])
                                          : float_of_bits((uint32_t)from->halves[i] << 16);
    if (storage == STORAGE_INT32 || storage == STORAGE_INT8)
        return (float)(storage == STORAGE_INT32 ? from->words[i] : from->signed_bytes[i]);
    return (float)(storage == STORAGE_BOOL ? from->bytes[i] != 0 : from->bytes[i]);
}

INLINE void narrow_element(const enum storage storage, float x, union batch *to, size_t i) {
    if (storage == STORAGE_FLOAT16 || storage == STORAGE_BFLOAT16)
        to->halves[i] = storage == STORAGE_FLOAT16 ? narrow_to_half(x) : narrow_to_bfloat(x);
    else if (storage == STORAGE_INT8)
        to->signed_bytes[i] = (int8_t)narrow_to_byte(x, -128, 127);
    else
        to->bytes[i] = (uint8_t)(storage == STORAGE_BOOL ? x != 0 : narrow_to_byte(x, 0, 255));
}

INLINE void cast_batch(const enum storage storage, const bool widens, void *const *operands, size_t at, size_t count) {
    size_t from_size = widens ? storage_size(storage) : sizeof(float);
    size_t to_size = widens ? sizeof(float) : storage_size(storage);
    union batch from, to;
    if (count < BATCH)
        __builtin_memset(&from, 0, sizeof from);
    __builtin_memcpy(&from, (const char *)operands[1] + at * from_size, count * from_size);
    for (size_t i = 0; i < BATCH; i++) {
        if (widens)
            to.floats[i] = widen_element(storage, &from, i);
        else
            narrow_element(storage, from.floats[i], &to, i);
    }
    __builtin_memcpy((char *)operands[0] + at * to_size, &to, count * to_size);
}

INLINE void cast_range(const enum storage storage, const bool widens, void *const *operands, size_t at, size_t end) {
    for (; at + BATCH <= end; at += BATCH)
        cast_batch(storage, widens, operands, at, BATCH);
    if (at < end)
        cast_batch(storage, widens, operands, at, end - at);
}

static void cast_kernel(const void *params, void *const *operands, size_t task, void *scratch) {
    const struct cast_params *p = params;
    size_t first = task * p->per_task, end = min_size(first + p->per_task, p->count);
    (void)scratch;
    UNROLLED_FOR (int storage = 0; storage < STORAGE_COUNT; storage++) {
        if (!IS_USED(USED_STORAGES, storage))
            continue;
        if (storage == (int)p->storage && p->widens)
            cast_range((enum storage)storage, true, operands, first, end);
        else if (storage == (int)p->storage && storage != STORAGE_INT32)
            cast_range((enum storage)storage, false, operands, first, end);
    }
}
