/* Text from a file, made safe for a terminal. This stands on the C library alone, so that the program can share it. */
#ifndef BASE_PRINTABLE_H
#define BASE_PRINTABLE_H

#include <stdbool.h>
#include <stddef.h>

struct character {
    size_t length; /* in bytes; 1 for a byte that is not UTF-8 */
    bool is_valid;
    bool is_printable; /* valid, and neither a control character nor one that reorders text or breaks a line */
};

struct character first_character(const char *string);

/* Puts `?` for each character that is neither printable nor among the ASCII characters in `allowed`. */
void make_printable(char *string, const char *allowed);

#endif
