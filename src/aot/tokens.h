/* Just enough of C to find one's way in Assay's own sources. */
#ifndef AOT_TOKENS_H
#define AOT_TOKENS_H

#include <stdbool.h>
#include <stddef.h>

enum token_kind {
    TOKEN_END,
    TOKEN_NAME,
    TOKEN_NUMBER,
    TOKEN_QUOTED,
    TOKEN_MARK,     /* one character, or -> */
    TOKEN_DIRECTIVE /* a whole line for the preprocessor */
};

struct token {
    enum token_kind kind;
    const char *start;
    size_t length;
};

struct scanner {
    const char *next, *end;
};

static const struct token NO_TOKEN = {TOKEN_END, "", 0};

struct token token_of(const char *name);
/* Skips space and comments. */
struct token next_token(struct scanner *scanner);
bool token_is(struct token token, const char *spelling);
bool tokens_equal(struct token a, struct token b);
/* Whether it is . or -> */
bool selects_member(struct token token);
/* Whether it is struct, union or enum. */
bool precedes_tag(struct token token);
/* Takes the next token if it is that one. */
bool skip_token(struct scanner *scanner, const char *spelling);

#endif
