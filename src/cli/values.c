#include "values.h"

#include "files.h"
#include "terminal.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { LARGEST_COUNT = 100000000 };

static _Noreturn void refuse(const char *flag, const char *value, const char *expected) {
    quit(EXIT_BAD_INPUT, "%s takes %s, not \"%s\"", flag, expected, value);
}

/* Steps past the digits. strtoull alone would accept blanks and a minus sign. */
static bool take_integer(const char **cursor, uint64_t *number) {
    if (!isdigit((unsigned char)**cursor))
        return false;
    char *end;
    errno = 0;
    *number = strtoull(*cursor, &end, 10);
    *cursor = end;
    return errno == 0;
}

/* How many finite numbers the list has; 0 if it is malformed or too long. */
static size_t read_floats(const char *list, float *numbers, size_t capacity) {
    for (size_t count = 0; count < capacity;) {
        char *end;
        numbers[count] = strtof(list, &end);
        if (end == list || !isfinite(numbers[count++]) || (*end && *end != ','))
            return 0;
        if (!*end)
            return count;
        list = end + 1;
    }
    return 0;
}

static bool is_second_choice(const char *flag, const char *value, const char *first, const char *second) {
    if (strcasecmp(value, first) != 0 && strcasecmp(value, second) != 0)
        refuse(flag, value, text("%s or %s", first, second));
    return strcasecmp(value, second) == 0;
}

void parse_switch(const char *flag, const char *value, void *field) {
    if (value)
        refuse(flag, value, "no value");
    *(bool *)field = true;
}

void parse_string(const char *flag, const char *value, void *field) {
    if (!*value)
        quit(EXIT_BAD_INPUT, "the value of %s is empty", flag);
    *(const char **)field = value;
}

void parse_folder(const char *flag, const char *value, void *field) {
    if (!*value || (path_exists(value) && !is_folder(value)))
        quit(EXIT_BAD_INPUT, "%s: \"%s\" is not a folder", flag, value);
    parse_string(flag, value, field);
}

void parse_repeated(const char *flag, const char *value, void *field) {
    struct words *words = field;
    const char **items = keep(words->count + 1, sizeof *items);
    for (size_t i = 0; i < words->count; i++)
        items[i] = words->items[i];
    parse_string(flag, value, &items[words->count++]);
    words->items = items;
}

void parse_count(const char *flag, const char *value, void *field) {
    const char *cursor = value;
    uint64_t count;
    if (!take_integer(&cursor, &count) || *cursor || count < 1 || count > LARGEST_COUNT)
        refuse(flag, value, text("a whole number from 1 to %d", LARGEST_COUNT));
    *(size_t *)field = (size_t)count;
}

void parse_size(const char *flag, const char *value, void *field) {
    static const char PREFIXES[] = "KMGT";
    char *unit;
    double bytes = strtod(value, &unit);
    const char *prefix = *unit ? strchr(PREFIXES, toupper((unsigned char)*unit)) : NULL;
    if (prefix) {
        bytes = ldexp(bytes, 10 * (int)(prefix - PREFIXES + 1));
        unit += strcasecmp(unit + 1, "iB") == 0 ? 2 : 1;
    }
    if (!isdigit((unsigned char)*value) || (*unit && strcasecmp(unit, "B") != 0) ||
        !(bytes >= 1 && bytes < (double)SIZE_MAX))
        refuse(flag, value, "a number of bytes, or a size such as 512M or 1.5G");
    *(size_t *)field = (size_t)bytes;
}

void parse_seed(const char *flag, const char *value, void *field) {
    const char *cursor = value;
    if (!take_integer(&cursor, field) || *cursor)
        refuse(flag, value, "a whole number from 0 to 2^64 - 1");
}

/* NaN unless the value is a finite number. */
static double read_real(const char *value) {
    char *end;
    double number = strtod(value, &end);
    return end == value || *end || !isfinite(number) ? NAN : number;
}

void parse_amount(const char *flag, const char *value, void *field) {
    double *amount = field;
    *amount = read_real(value);
    if (!(*amount >= 0))
        refuse(flag, value, "a number that is not negative, such as 1e-4");
}

void parse_positive(const char *flag, const char *value, void *field) {
    double *amount = field;
    *amount = read_real(value);
    if (!(*amount > 0))
        refuse(flag, value, "a number above 0, such as 1e-4");
}

void parse_share(const char *flag, const char *value, void *field) {
    double *share = field;
    *share = read_real(value);
    if (!(*share > 0 && *share < 1))
        refuse(flag, value, "a number between 0 and 1");
}

void parse_budget(const char *flag, const char *value, void *field) {
    double *share = field;
    size_t length = strlen(value);
    bool is_percentage = length > 0 && value[length - 1] == '%';
    *share = is_percentage ? read_real(text("%.*s", (int)length - 1, value)) / 100 : read_real(value);
    if (!(*share > 0 && *share < 1))
        refuse(flag, value, "a share between 0 and 1, such as 0.02 or 2%");
}

void parse_tolerance(const char *flag, const char *value, void *field) {
    struct optional_real *tolerance = field;
    parse_amount(flag, value, &tolerance->value);
    tolerance->given = true;
}

static const char *const ROUNDINGS[] = {
    [ASSAY_ROUNDING_DOUBLE] = "double", [ASSAY_ROUNDING_LITERT] = "litert",       [ASSAY_ROUNDING_SINGLE] = "single",
    [ASSAY_ROUNDING_FLOAT] = "float",   [ASSAY_ROUNDING_DOUBLE_UP] = "double-up",
};

const char *rounding_name(assay_rounding rounding) {
    return ROUNDINGS[rounding];
}

struct optional_rounding find_rounding(const char *name) {
    for (size_t i = 0; i < COUNT_OF(ROUNDINGS); i++)
        if (strcasecmp(name, ROUNDINGS[i]) == 0)
            return (struct optional_rounding){true, (assay_rounding)i};
    return (struct optional_rounding){0};
}

void parse_rounding(const char *flag, const char *value, void *field) {
    struct optional_rounding *rounding = field;
    *rounding = find_rounding(value);
    if (!rounding->given)
        refuse(flag, value, "double, litert, single, float or double-up");
}

void parse_shape(const char *flag, const char *value, void *field) {
    assay_shape *shape = field;
    *shape = (assay_shape){0};
    if (strcmp(value, "scalar") == 0)
        return;
    for (const char *cursor = value;; cursor++) {
        uint64_t dim;
        if (shape->rank == ASSAY_MAX_RANK || !take_integer(&cursor, &dim) || dim > INT64_MAX ||
            (*cursor && *cursor != 'x' && *cursor != ','))
            refuse(flag, value, "a shape such as 1x3x224x224");
        shape->dims[shape->rank++] = (int64_t)dim;
        if (!*cursor)
            return;
    }
}

void parse_channel_values(const char *flag, const char *value, void *field) {
    assay_channel_values *list = field;
    list->count = read_floats(value, list->values, COUNT_OF(list->values));
    if (list->count == 0)
        refuse(flag, value, "a number, or one for each channel such as 0.5,0.4,0.3");
}

void parse_range(const char *flag, const char *value, void *field) {
    /* Glow's names. */
    static const char *const named[][2] = {
        {"0to1", "0,1"},    {"neg1to1", "-1,1"},     {"0to255", "0,255"}, {"neg128to127", "-128,127"},
        {"U16", "0,65535"}, {"S16", "-32768,32767"},
    };
    for (size_t i = 0; i < COUNT_OF(named); i++)
        if (strcasecmp(value, named[i][0]) == 0)
            value = named[i][1];
    float ends[2];
    if (read_floats(value, ends, COUNT_OF(ends)) != COUNT_OF(ends) || ends[0] == ends[1])
        refuse(flag, value, "the values of black and white, such as -1,1");
    assay_image_options *image = field;
    image->low = ends[0];
    image->high = ends[1];
}

void parse_channel_order(const char *flag, const char *value, void *field) {
    *(bool *)field = is_second_choice(flag, value, "rgb", "bgr");
}

void parse_layout(const char *flag, const char *value, void *field) {
    *(assay_layout *)field = is_second_choice(flag, value, "nchw", "nhwc") ? ASSAY_CHANNELS_LAST : ASSAY_CHANNELS_FIRST;
}

void parse_filter(const char *flag, const char *value, void *field) {
    *(assay_image_filter *)field =
        is_second_choice(flag, value, "bilinear", "bicubic") ? ASSAY_BICUBIC : ASSAY_BILINEAR;
}

static const char *const CALIBRATIONS[] = {[ASSAY_CALIBRATION_MINMAX] = "minmax",
                                           [ASSAY_CALIBRATION_PERCENTILE] = "percentile",
                                           [ASSAY_CALIBRATION_KL] = "kl"};

const char *calibration_name(assay_calibration calibration) {
    return CALIBRATIONS[calibration];
}

void parse_calibration(const char *flag, const char *value, void *field) {
    size_t choice = 0;
    while (strcasecmp(value, CALIBRATIONS[choice]) != 0)
        if (++choice == COUNT_OF(CALIBRATIONS))
            refuse(flag, value, "minmax, percentile or kl");
    *(assay_calibration *)field = (assay_calibration)choice;
}

void parse_loss(const char *flag, const char *value, void *field) {
    *(assay_loss *)field =
        is_second_choice(flag, value, "cross-entropy", "squared-error") ? ASSAY_SQUARED_ERROR : ASSAY_CROSS_ENTROPY;
}

void parse_optimizer(const char *flag, const char *value, void *field) {
    *(bool *)field = is_second_choice(flag, value, "adamw", "sgd");
}

void parse_schedule(const char *flag, const char *value, void *field) {
    *(bool *)field = is_second_choice(flag, value, "cosine", "constant");
}
