#include "aot/tokens.h"

#include <string.h>

static bool is_digit(char letter) {
    return letter >= '0' && letter <= '9';
}

static bool is_name_part(char letter) {
    return letter == '_' || is_digit(letter) || ((letter | ' ') >= 'a' && (letter | ' ') <= 'z');
}

static bool starts_with(const struct scanner *scanner, const char pair[2]) {
    return scanner->end - scanner->next >= 2 && scanner->next[0] == pair[0] && scanner->next[1] == pair[1];
}

/* Stops at `last`, where no backslash stands before it. */
static void skip_until(struct scanner *scanner, char last) {
    while (scanner->next < scanner->end && *scanner->next != last)
        scanner->next += *scanner->next == '\\' && scanner->end - scanner->next > 1 ? 2 : 1;
}

static void skip_space(struct scanner *scanner) {
    while (scanner->next < scanner->end) {
        if (starts_with(scanner, "/*")) {
            const char *close = memmem(scanner->next + 2, (size_t)(scanner->end - scanner->next - 2), "*/", 2);
            scanner->next = close ? close + 2 : scanner->end;
        } else if (starts_with(scanner, "//")) {
            skip_until(scanner, '\n');
        } else if (*scanner->next <= ' ' || *scanner->next == '\\') {
            scanner->next++;
        } else {
            return;
        }
    }
}

struct token next_token(struct scanner *scanner) {
    skip_space(scanner);
    struct token token = {TOKEN_END, scanner->next, 0};
    if (scanner->next == scanner->end)
        return token;
    char first = *scanner->next;
    if (is_name_part(first)) {
        token.kind = is_digit(first) ? TOKEN_NUMBER : TOKEN_NAME;
        while (scanner->next < scanner->end &&
               (is_name_part(*scanner->next) || (is_digit(first) && *scanner->next == '.')))
            scanner->next++;
    } else if (first == '"' || first == '\'') {
        token.kind = TOKEN_QUOTED;
        scanner->next++;
        skip_until(scanner, first);
        scanner->next += scanner->next < scanner->end;
    } else if (first == '#' && scanner->next[-1] == '\n') {
        token.kind = TOKEN_DIRECTIVE;
        skip_until(scanner, '\n');
    } else {
        token.kind = TOKEN_MARK;
        scanner->next += starts_with(scanner, "->") ? 2 : 1;
    }
    token.length = (size_t)(scanner->next - token.start);
    return token;
}

bool token_is(struct token token, const char *spelling) {
    return strncmp(token.start, spelling, token.length) == 0 && spelling[token.length] == '\0';
}

struct token token_of(const char *name) {
    return (struct token){TOKEN_NAME, name, strlen(name)};
}

bool tokens_equal(struct token a, struct token b) {
    return a.length == b.length && memcmp(a.start, b.start, a.length) == 0;
}

bool selects_member(struct token token) {
    return token_is(token, ".") || token_is(token, "->");
}

bool precedes_tag(struct token token) {
    return token_is(token, "struct") || token_is(token, "union") || token_is(token, "enum");
}

bool skip_token(struct scanner *scanner, const char *spelling) {
    struct scanner ahead = *scanner;
    bool matches = token_is(next_token(&ahead), spelling);
    if (matches)
        *scanner = ahead;
    return matches;
}
