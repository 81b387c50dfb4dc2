/* The sources that the library carries, each divided into its top-level declarations. */
#ifndef AOT_SOURCES_H
#define AOT_SOURCES_H

#include "aot/tokens.h"
#include "base/map.h"

/* For each file its path as an #include names it, a zero, a newline, its text and a zero. Then an empty path. */
extern const char CARRIED_SOURCES[];

/* A declaration, a definition or a directive, with the comments before it and the rest of its last line. */
struct chunk {
    struct source_file *file;
    struct scanner text;
    struct LIST_OF(struct token) names; /* that it declares; one without any is kept with its file */
    struct source_file *included;       /* by an #include of a carried file */
    bool is_exported;                   /* it defines a symbol that other files can link to */
    bool is_kept;
};

struct source_file {
    const char *path;
    struct scanner text;
    struct LIST_OF(struct chunk) chunks;
    bool is_kept;
    struct map *scope; /* of a .c file that is kept: each name that it can see, to a chunk_list */
};

struct chunk_list LIST_OF(struct chunk *);

struct sources {
    struct arena *arena;
    struct LIST_OF(struct source_file *) files;
    struct map by_path;
    struct map exports; /* symbol to chunk */
    bool out_of_memory;
};

/* Reads them all. What src/aot/carried/`substitute` exports takes the place of any other definition; it may be NULL. */
MUST_USE assay_status sources_read(struct sources *sources, struct arena *arena, const char *substitute,
                                   assay_error *error);
/* Adds a file of generated text, which may include carried files. The text must stay as it is, and have a newline
 * before it. NULL if memory has run out. */
struct source_file *sources_add(struct sources *sources, const char *path, struct scanner text);
/* NULL if there is none. */
struct source_file *sources_find(const struct sources *sources, const char *path);

#endif
