#include "text.h"

#include "../base/printable.h"
#include "terminal.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The chain keeps every block reachable, so that a leak checker reports real leaks alone. */
static struct block {
    struct block *previous;
    max_align_t payload[];
} * last_block;

void *keep(size_t count, size_t item_size) {
    struct block *block = count < SIZE_MAX / 2 / item_size ? calloc(1, sizeof *block + count * item_size) : NULL;
    if (!block)
        quit_out_of_memory();
    block->previous = last_block;
    last_block = block;
    return block->payload;
}

char *text_v(const char *format, va_list arguments) {
    char *temporary;
    int length = vasprintf(&temporary, format, arguments);
    if (length < 0)
        quit_out_of_memory();
    char *result = memcpy(keep((size_t)length + 1, 1), temporary, (size_t)length);
    free(temporary);
    return result;
}

char *text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *result = text_v(format, arguments);
    va_end(arguments);
    return result;
}

static bool is_continuation(char byte) {
    return ((unsigned char)byte & 0xc0) == 0x80;
}

const char *printable(const char *string, const char *allowed) {
    char *result = text("%s", string);
    make_printable(result, allowed);
    return result;
}

const char *valid_utf8(const char *string) {
    static const char replacement[] = "\xef\xbf\xbd";
    char *result = keep(strlen(string) + 1, strlen(replacement)), *end = result;
    for (struct character next; *string; string += next.length) {
        next = first_character(string);
        end = next.is_valid ? mempcpy(end, string, next.length) : stpcpy(end, replacement);
    }
    return result;
}

size_t character_count(const char *utf8) {
    size_t count = 0;
    for (; *utf8; utf8++)
        count += !is_continuation(*utf8);
    return count;
}

const char *shortened(const char *name, size_t limit) {
    name = printable(name, "");
    size_t count = character_count(name);
    if (count <= limit)
        return name;
    for (; count > limit - strlen("...") || is_continuation(*name); name++)
        count -= !is_continuation(*name);
    return text("...%s", name);
}

const char *shell_quoted(const char *word) {
    if (*word && !word[strspn(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=:,./")])
        return word;
    const char *escaped = "";
    for (; *word; word++)
        escaped = *word == '\'' ? text("%s'\\''", escaped) : text("%s%c", escaped, *word);
    return text("'%s'", escaped);
}

const char *counted(uint64_t count, const char *noun) {
    return text("%" PRIu64 " %s%s", count, noun, count == 1 ? "" : "s");
}

const char *shape_string(const assay_shape *shape) {
    char buffer[ASSAY_MAX_RANK * 21];
    return text("%s", assay_shape_format(shape, buffer, sizeof buffer));
}

const char *declared_shape_string(const assay_value_info *value) {
    const char *result = value->shape.rank > 0 ? "" : shape_string(&value->shape);
    for (int axis = 0; axis < value->shape.rank; axis++) {
        const char *name = value->dim_names[axis], *open = name ? text("{%s}", name) : "?";
        int64_t dim = value->shape.dims[axis];
        result = text("%s%s%s", result, axis ? "x" : "", dim == ASSAY_OPEN ? open : text("%" PRId64, dim));
    }
    return result;
}

/* Three significant digits, but never an exponent. */
static const char *three_digits(double value) {
    return text("%.*f", (value < 99.95) + (value < 9.995) + (value < 0.9995) + (value < 0.09995), value);
}

static const char *with_prefix(double amount, const char *unit) {
    const char *prefix = "kMGTPE";
    if (amount < 1000)
        return text("%.0f %s", amount, unit);
    for (amount /= 1000; amount >= 999.5 && prefix[1]; prefix++)
        amount /= 1000;
    return text("%s %c%s", three_digits(amount), *prefix, unit);
}

const char *bytes_string(uint64_t bytes) {
    return with_prefix((double)bytes, "B");
}

const char *flops_string(double flops) {
    return with_prefix(flops, "FLOP");
}

const char *milliseconds_string(double milliseconds) {
    return text("%s ms", three_digits(milliseconds));
}

void listing_add(struct listing *listing, const char *item) {
    if (listing->count++ < listing->most)
        listing->shown = listing->shown ? text("%s, %s", listing->shown, item) : item;
}

const char *listing_string(const struct listing *listing) {
    if (listing->count > listing->most)
        return text("%s and %zu more", listing->shown, listing->count - listing->most);
    return listing->shown ? listing->shown : "";
}

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

/* Insertions, deletions, changes and swaps of neighbours. */
static size_t edit_distance(const char *a, const char *b) {
    size_t columns = strlen(b) + 1;
    size_t *older = keep(3 * columns, sizeof *older), *old = older + columns, *row = old + columns;
    for (size_t j = 0; j < columns; j++)
        row[j] = j;
    for (size_t i = 1; a[i - 1]; i++) {
        size_t *spare = older;
        older = old, old = row, row = spare;
        row[0] = i;
        for (size_t j = 1; j < columns; j++) {
            row[j] = smaller(smaller(old[j], row[j - 1]) + 1, old[j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = smaller(row[j], older[j - 2] + 1);
        }
    }
    return row[columns - 1];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate) {
    const char *typed = suggestion->typed + strspn(suggestion->typed, "-"), *word = candidate + strspn(candidate, "-");
    size_t distance = edit_distance(typed, word), shared = smaller(strlen(typed), strlen(word));
    bool close = distance <= strlen(typed) / 3 || (shared >= 3 && strncmp(typed, word, shared) == 0);
    if (close && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

const char *suggestion_string(const struct suggestion *suggestion, const char *otherwise) {
    return suggestion->best ? text("; did you mean %s?", suggestion->best) : otherwise;
}
