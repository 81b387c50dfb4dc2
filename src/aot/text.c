#include "aot/text.h"

#include "base/arithmetic.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_NAME = 80, LINE_WIDTH = 96 };

static bool make_room(struct text *text, size_t more) {
    if (text->out_of_memory || text->length + more < text->capacity)
        return !text->out_of_memory;
    size_t capacity = max_size(2 * text->capacity, text->length + more + 256);
    char *data = arena_data(text->arena, capacity);
    text->out_of_memory = !data;
    if (data && text->length)
        memcpy(data, text->data, text->length);
    text->data = data ? data : text->data;
    text->capacity = data ? capacity : text->capacity;
    return data != NULL;
}

void text_append(struct text *text, const void *bytes, size_t length) {
    if (!make_room(text, length))
        return;
    if (length)
        memcpy(text->data + text->length, bytes, length);
    text->data[text->length += length] = '\0';
}

void text_print(struct text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t length = (size_t)max_int(vsnprintf(NULL, 0, format, arguments), 0);
    va_end(arguments);
    if (!make_room(text, length))
        return;
    va_start(arguments, format);
    (void)vsnprintf(text->data + text->length, length + 1, format, arguments);
    va_end(arguments);
    text->length += length;
}

void text_join(struct text *text, const struct text *more) {
    text->out_of_memory |= more->out_of_memory;
    text_append(text, more->data, more->length);
}

void text_separate(struct text *text, bool is_first, int indentation) {
    const char *line = text->length ? memrchr(text->data, '\n', text->length) : NULL;
    if (line && text->data + text->length - line > LINE_WIDTH && !is_first)
        text_print(text, ",\n%*s", indentation, "");
    else if (!is_first)
        text_print(text, ", ");
}

void text_truncate(struct text *text, size_t length) {
    if (length < text->length)
        text->data[text->length = length] = '\0';
}

bool text_has(const struct text *text, const char *part) {
    return text->length && strstr(text->data, part);
}

struct scanner text_scanner(const struct text *text) {
    const char *start = text->length ? text->data : "";
    return (struct scanner){start, start + text->length};
}

static bool is_harmless(unsigned char letter) {
    return letter >= ' ' && letter <= '~' && !strchr("*?\\\"%", letter);
}

void text_print_string(struct text *text, const char *string) {
    text_print(text, "\"");
    for (const unsigned char *letter = (const unsigned char *)string; *letter; letter++)
        text_print(text, is_harmless(*letter) ? "%c" : "\\%03o", *letter);
    text_print(text, "\"");
}

void text_print_name(struct text *text, const char *name) {
    size_t length = strlen(name);
    for (size_t i = 0; i < min_size(length, LONGEST_NAME); i++) {
        unsigned char letter = (unsigned char)name[i];
        text_print(text, is_harmless(letter) ? "%c" : "%%%02X", letter);
    }
    text_print(text, length > LONGEST_NAME ? "..." : "");
}

void text_print_real(struct text *text, double number, bool is_float32) {
    if (!isfinite(number)) {
        text_print(text, "%s%s", signbit(number) ? "-" : "", isnan(number) ? "NAN" : "INFINITY");
        return;
    }
    char digits[48];
    (void)snprintf(digits, sizeof digits, "%.*g", is_float32 ? 9 : 17, number);
    size_t whole = strspn(digits, "-0123456789"), point = strcspn(digits + whole, "0123456789e");
    const char *rest = digits + whole + point;
    text_print(text, "%.*s%s%s%s", (int)whole, digits, point ? "." : *rest ? "" : ".0", rest, is_float32 ? "f" : "");
}

void text_print_integer(struct text *text, int64_t number) {
    if (number == INT64_MIN)
        text_print(text, "INT64_MIN");
    else
        text_print(text, "%" PRId64, number);
}
