/* Operators' records, as the carried sources spell them. */
#ifndef AOT_RECORDS_H
#define AOT_RECORDS_H

#include "aot/sources.h"

/* One ".name = value" of an initialiser. */
struct designation {
    struct token name;
    struct scanner value;
};

/* Whether it defines a struct op. */
bool is_record(const struct chunk *chunk);
/* That of the operator with this name, or NULL. */
struct chunk *record_find(const struct sources *sources, const char *name);
/* Walks a definition's text. False at its end. */
bool next_designation(struct scanner *definition, struct designation *designation);
/* Empty if the definition leaves the member out. */
struct scanner designated_value(const struct chunk *definition, const char *member);
/* The tag of the struct that holds the operator's attributes; of kind TOKEN_END if it has none. */
struct token record_attrs_tag(const struct chunk *record);

/* A function, and the file in which it has that name. */
struct function_name {
    struct source_file *file;
    struct token name; /* of kind TOKEN_END if there is none */
};

struct function_name record_reference(struct sources *sources, const struct chunk *record, bool is_quantized);

#endif
