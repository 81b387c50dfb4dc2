/* Strings for the program's output. They, and all memory from `keep`, last until the program ends. */
#ifndef CLI_TEXT_H
#define CLI_TEXT_H

#include <assay/assay.h>
#include <stdarg.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Zeroed. Running out of memory ends the program. */
void *keep(size_t count, size_t item_size);

PRINTF_LIKE(1) char *text(const char *format, ...);
char *text_v(const char *format, va_list arguments);

/* With `?` for control characters, other than those in `allowed`, and for bytes that are not UTF-8. */
const char *printable(const char *string, const char *allowed);
/* With U+FFFD for bytes that are not UTF-8. */
const char *valid_utf8(const char *string);
size_t character_count(const char *utf8);
/* At most `limit` characters, leaving out the start: names in a model differ at their ends. */
const char *shortened(const char *name, size_t limit);
/* As a shell takes it. */
const char *shell_quoted(const char *word);

/* "1 node", "2 nodes" */
const char *counted(uint64_t count, const char *noun);
const char *shape_string(const assay_shape *shape);
/* With the names of open dimensions. */
const char *declared_shape_string(const assay_value_info *value);
const char *bytes_string(uint64_t bytes);
const char *flops_string(double flops);
const char *milliseconds_string(double milliseconds);

/* Items joined by commas, as in "a, b and 7 more". Initialise with {.most = ...}. */
struct listing {
    size_t most, count;
    const char *shown;
};
void listing_add(struct listing *listing, const char *item);
/* Empty without items. */
const char *listing_string(const struct listing *listing);

/* Finds what a mistyped word was meant to be. Initialise with {.typed = ...} and offer it every candidate. */
struct suggestion {
    const char *typed, *best;
    size_t distance;
};
void suggestion_offer(struct suggestion *suggestion, const char *candidate);
/* "; did you mean X?", or `otherwise` if no candidate came close. */
const char *suggestion_string(const struct suggestion *suggestion, const char *otherwise);

#endif
