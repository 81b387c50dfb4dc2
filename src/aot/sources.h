/* The sources that the library carries, each divided into its top-level declarations. */
#ifndef AOT_SOURCES_H
#define AOT_SOURCES_H

#include "aot/tokens.h"
#include "base/map.h"

/* For each file its path as an #include names it, a zero, a newline, its text and a zero. Then an empty path. */
extern const char CARRIED_SOURCES[];

enum chunk_kind {
    CHUNK_LOCAL,      /* a type, a macro, or something static */
    CHUNK_PROMISE,    /* a prototype or an extern */
    CHUNK_EXPORT,     /* the definition of a symbol that other files can link to */
    CHUNK_INCLUDE,    /* of a carried file or of the system's */
    CHUNK_IF,         /* or #ifdef, or #ifndef */
    CHUNK_ELSE,       /* or #elif */
    CHUNK_ENDIF,      /* of either */
    CHUNK_DIRECTIVE,  /* any other */
    CHUNK_SCAFFOLDING /* a header's guard, or extern "C" */
};

/* A declaration, a definition or a directive, with the comments before it and the rest of its last line. */
struct chunk {
    enum chunk_kind kind;
    struct source_file *file;
    struct scanner text;
    struct LIST_OF(struct token) names; /* that it declares */
    struct token tag;                   /* the one among them that follows struct, union or enum */
    struct source_file *included;       /* by an #include of a carried file */
    unsigned kept_in;                   /* a bit for each excerpt */
};

struct source_file {
    const char *path;
    struct scanner text, summary; /* the second is the comment that it starts with */
    struct LIST_OF(struct chunk) chunks;
    unsigned kept_in;
    struct map *scope; /* once it has been asked: each name that it can see, to a chunk_list */
};

struct chunk_list LIST_OF(struct chunk *);

struct sources {
    struct arena *arena;
    struct LIST_OF(struct source_file *) files;
    struct map by_path;
    struct map exports;   /* symbol to chunk */
    struct map homes;     /* each name outside the kernels, to the last file that declares it */
    struct map ambiguous; /* those that several files declare */
    bool out_of_memory;
};

/* Reads them all. What the `substitutes` export takes the place of any other definition; their list ends with NULL. */
MUST_USE assay_status sources_read(struct sources *sources, struct arena *arena, const char *const *substitutes,
                                   assay_error *error);
/* NULL if there is none. */
struct source_file *sources_find(const struct sources *sources, const char *path);
bool chunk_declares(const struct chunk *chunk, struct token name, bool as_tag);
/* What the name stands for in a file and all that it includes; NULL if nothing. */
const struct chunk_list *sources_look_up(struct sources *sources, struct source_file *file, struct token name);

#endif
