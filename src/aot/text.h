/* Text that grows in an arena. Running out of memory is remembered, and checked once at the end. */
#ifndef AOT_TEXT_H
#define AOT_TEXT_H

#include "aot/tokens.h"
#include "base/memory.h"

struct text {
    struct arena *arena;
    char *data; /* ends with a zero, unless it is NULL */
    size_t length, capacity;
    bool out_of_memory;
};

void text_append(struct text *text, const void *bytes, size_t length);
PRINTF_LIKE(2) void text_print(struct text *text, const char *format, ...);
void text_join(struct text *text, const struct text *more);
/* Starts an item of a list: on a new line, if this one is long. */
void text_separate(struct text *text, bool is_first, int indentation);
void text_truncate(struct text *text, size_t length);
bool text_has(const struct text *text, const char *part);
struct scanner text_scanner(const struct text *text);

/* A name from a model file, in a form that can end neither a comment nor a line, nor make a trigraph. */
void text_print_name(struct text *text, const char *name);
/* A string literal that holds exactly these bytes. */
void text_print_string(struct text *text, const char *string);
/* A C expression for exactly this number, in any locale. It may need <math.h>. */
void text_print_real(struct text *text, double number, bool is_float32);
/* Likewise. It may need <stdint.h>. */
void text_print_integer(struct text *text, int64_t number);

#endif
