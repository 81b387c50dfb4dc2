/* Prints a struct of this process as an initialiser, by reading its declaration in the carried sources. So a kernel's
 * parameters need no description of their own, and suit a target whose size_t is shorter. */
#ifndef AOT_STRUCTS_H
#define AOT_STRUCTS_H

#include "aot/sources.h"
#include "aot/text.h"

/* A struct may have numbers, bools, enums, such structs, and arrays of these; pointers take room, but are not printed.
 */
struct struct_reader {
    struct sources *sources;
    struct source_file *unit; /* a .c file that sees the declarations */
    struct map layouts;
    int indentation;
};

/* 0 if the struct is unknown, or has a member of another kind. */
size_t struct_size(struct struct_reader *reader, struct token tag);
/* The name of the member that starts at this offset; of kind TOKEN_END if there is none. */
struct token struct_member_at(struct struct_reader *reader, struct token tag, size_t offset);
/* For a struct that has a size. Members that are zero are left out. */
void struct_print(struct struct_reader *reader, struct token tag, const void *data, int indentation, struct text *text);

#endif
