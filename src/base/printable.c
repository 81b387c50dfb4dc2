#include "printable.h"

#include <stdint.h>
#include <string.h>

/* The length of the well-formed UTF-8 sequence that starts the string, or 0. */
static size_t decode(const char *string, uint32_t *code) {
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    *code = (unsigned char)string[0];
    if (*code < 0x80)
        return 1;
    size_t length = (size_t)__builtin_clz(~(*code << 24)); /* the leading ones */
    if (length < 2 || length > 4)
        return 0;
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if (((unsigned char)string[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | ((unsigned char)string[i] & 0x3fU);
    }
    bool is_surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code >= smallest[length] && *code <= 0x10ffff && !is_surrogate ? length : 0;
}

/* Those that reorder text count too: they could make a line read as another. */
static bool is_control(uint32_t code) {
    return code < ' ' || (code >= 0x7f && code < 0xa0) || code == 0x61c || code == 0x200e || code == 0x200f ||
           (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

struct character first_character(const char *string) {
    uint32_t code;
    size_t length = decode(string, &code);
    return length ? (struct character){length, true, !is_control(code)} : (struct character){.length = 1};
}

void make_printable(char *string, const char *allowed) {
    char *end = string;
    while (*string) {
        struct character next = first_character(string);
        bool stays = next.is_printable || strchr(allowed, *string);
        memmove(end, stays ? string : "?", stays ? next.length : 1);
        end += stays ? next.length : 1;
        string += next.length;
    }
    *end = '\0';
}
