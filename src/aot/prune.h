/* Keeping no more of the carried sources than a model needs. Uses are found by name, which errs towards keeping. */
#ifndef AOT_PRUNE_H
#define AOT_PRUNE_H

#include "aot/sources.h"
#include "aot/text.h"

/* What the name stands for in a .c file and all that it includes; NULL if nothing. */
const struct chunk_list *prune_look_up(struct sources *sources, struct source_file *unit, struct token name);
/* Keeps all that a stretch of C within the .c file uses, directly or not. */
void prune_keep_uses(struct sources *sources, struct source_file *unit, struct scanner text);

/* Generated files lie side by side: "ops/rules.h" becomes "ops_rules.h". */
void print_flat_name(struct text *text, const char *path);
/* Whether anything of the file is worth writing. */
bool prune_leaves_something(const struct source_file *file);
void prune_print(const struct source_file *file, struct text *text);
/* Macros that put a prefix before each symbol that was kept, so that several models link into one program. */
void prune_print_renames(const struct sources *sources, const char *prefix, struct text *text);

#endif
