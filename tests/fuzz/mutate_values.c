/* The numbers that break careless code, in binary and in text. */
#include "fuzz.h"

#include "formats/byte_order.h"

#include <ctype.h>
#include <float.h>
#include <inttypes.h>
#include <string.h>

int64_t tricky_integer(struct random *random, int64_t old) {
    if (random_one_in(random, 4))
        return (int64_t)((uint64_t)old + (uint64_t)ONE_OF(random, -1, 1));
    if (random_one_in(random, 4))
        return ONE_OF(random, 0, 0, 1, -1);
    if (random_one_in(random, 2))
        return random_int(random, -4, 28);
    int bits = random_one_in(random, 2) ? ONE_OF(random, 31, 31, 32, 63) : random_int(random, 4, 63);
    uint64_t edge = ((uint64_t)1 << bits) - (uint64_t)random_int(random, 0, 1);
    return (int64_t)(random_one_in(random, 4) ? -edge : edge);
}

int64_t vast_size(struct random *random) {
    return (int64_t)1 << ONE_OF(random, 18, 30, 30, 34);
}

float tricky_float(struct random *random) {
    static const float EDGES[] = {0, 0.5F, 1, 2, 0x1p31F, 0x1p63F, FLT_MAX, FLT_MIN, FLT_TRUE_MIN, INFINITY, NAN};
    if (random_one_in(random, 2))
        return fabsf((float)random_magnitude(random, 1e-12, 1e12));
    float edge = EDGES[random_index(random, COUNT_OF(EDGES))];
    return random_one_in(random, 3) ? -edge : edge;
}

struct bytes with_tricky_element(struct mutation *mutation, struct bytes data) {
    struct random *random = &mutation->random;
    size_t width = (size_t)ONE_OF(random, 4, 8);
    while (data.length % width != 0)
        width /= 2;
    if (data.length == 0)
        return data;
    uint8_t *copy = required(arena_copy(&mutation->arena, data.data, data.length));
    uint8_t *element = copy + random_index(random, data.length / width) * width;
    float real = tricky_float(random);
    if (width == sizeof real && random_one_in(random, 2))
        memcpy(element, &real, sizeof real);
    else
        store_little_endian(element, (uint64_t)tricky_integer(random, (int64_t)load_little_endian(element, width)),
                            width);
    return (struct bytes){copy, data.length};
}

struct bytes resized(struct mutation *mutation, struct bytes data, size_t length) {
    uint8_t *copy = required(arena_array(&mutation->arena, length, 1));
    for (size_t i = 0; i < length && data.length > 0; i++)
        copy[i] = data.data[i % data.length];
    return (struct bytes){copy, length};
}

static bool is_in_line(uint8_t c) {
    return c != '\n';
}

static bool is_in_number(uint8_t c) {
    return isdigit(c) || c == '-' || c == '.';
}

/* The first run of such characters from a random place on. */
static struct bytes random_run(struct random *random, struct bytes text, bool (*belongs)(uint8_t)) {
    size_t first = random_index(random, text.length + 1);
    while (first < text.length && !belongs(text.data[first]))
        first++;
    while (first > 0 && belongs(text.data[first - 1]))
        first--;
    size_t end = first;
    while (end < text.length && belongs(text.data[end]))
        end++;
    return (struct bytes){text.data + first, end - first};
}

struct bytes mutate_text(struct mutation *mutation) {
    struct random *random = &mutation->random;
    struct bytes file = mutation->file;
    struct bytes old = random_run(random, file, mutation->donor.length ? is_in_line : is_in_number), new;
    if (mutation->donor.length) {
        new = random_run(random, mutation->donor, is_in_line);
        old.length = random_one_in(random, 2) ? old.length : 0;
    } else {
        const char *number =
            required(random_one_in(random, 4) ? arena_format(&mutation->arena, "%g", tricky_float(random))
                                              : arena_format(&mutation->arena, "%" PRId64, tricky_integer(random, 1)));
        new = (struct bytes){(const uint8_t *)number, strlen(number)};
    }
    size_t before = (size_t)(old.data - file.data), after = file.length - before - old.length;
    uint8_t *result = required(arena_data(&mutation->arena, before + new.length + after));
    memcpy(result, file.data, before);
    memcpy(result + before, new.data, new.length);
    memcpy(result + before + new.length, old.data + old.length, after);
    return (struct bytes){result, before + new.length + after};
}
