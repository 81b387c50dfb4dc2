/* As much of the carried sources as one generated file needs, printed as one text in which everything is static. Uses
 * are found by name, which errs towards keeping. */
#ifndef AOT_EXCERPT_H
#define AOT_EXCERPT_H

#include "aot/sources.h"
#include "aot/text.h"

struct excerpt {
    struct sources *sources;
    unsigned bit;                               /* its own, among the excerpts of these sources */
    struct LIST_OF(struct source_file *) files; /* that are kept for their own sake */
    /* Of an operator's record, only the members that something reads are kept. That cuts off its rules. */
    struct chunk_list records;
    struct map members_read;
};

/* Keeps all that a stretch of C would use, directly or not, if it stood at the end of the file. */
void excerpt_keep(struct excerpt *excerpt, struct source_file *file, struct scanner text);
void excerpt_keep_name(struct excerpt *excerpt, struct source_file *file, struct token name);
void excerpt_keep_tag(struct excerpt *excerpt, struct source_file *file, struct token tag);
bool excerpt_has_member(const struct excerpt *excerpt, struct token member);

void excerpt_print(const struct excerpt *excerpt, struct text *text);
/* A name that is private to a .c file gets a prefix if another file has the same. */
void print_name_in(struct sources *sources, struct source_file *file, struct token name, bool is_tag,
                   struct text *text);

#endif
