#include "backends/gpu/sources.h"

#include <string.h>

/* Each file's name and then its text, both ending in a zero; then an empty name. See cmake/carried_sources.cmake. */
extern const char DEVICE_SOURCES[];

struct piece {
    const char *start;
    size_t length;
};

struct assembly {
    struct arena *arena;
    struct LIST_OF(struct piece) pieces;
    struct LIST_OF(const char *) included;
    size_t length;
};

static const char *after(const char *text) {
    return text + strlen(text) + 1;
}

static const char *find_file(struct piece name) {
    static const char FOLDER[] = "backends/gpu/kernels/";
    if (strncmp(name.start, FOLDER, strlen(FOLDER)) == 0)
        name = (struct piece){name.start + strlen(FOLDER), name.length - strlen(FOLDER)};
    for (const char *entry = DEVICE_SOURCES; *entry; entry = after(after(entry)))
        if (strncmp(entry, name.start, name.length) == 0 && entry[name.length] == 0)
            return after(entry);
    return NULL;
}

static assay_status add_piece(struct assembly *assembly, const char *start, size_t length, assay_error *error) {
    assembly->length += length;
    return LIST_PUSH(assembly->arena, &assembly->pieces, ((struct piece){start, length})) ? ASSAY_OK
                                                                                          : fail_no_memory(error);
}

static assay_status add_file(struct assembly *assembly, struct piece name, assay_error *error);

static assay_status add_text(struct assembly *assembly, const char *text, assay_error *error) {
    static const char DIRECTIVE[] = "#include \"";
    for (const char *directive; (directive = strstr(text, DIRECTIVE));) {
        TRY(add_piece(assembly, text, (size_t)(directive - text), error));
        const char *name = directive + strlen(DIRECTIVE);
        TRY(add_file(assembly, (struct piece){name, strcspn(name, "\"")}, error));
        text = name + strcspn(name, "\n");
    }
    TRY(add_piece(assembly, text, strlen(text), error));
    return add_piece(assembly, "\n", 1, error);
}

static assay_status add_file(struct assembly *assembly, struct piece name, assay_error *error) {
    const char *text = find_file(name);
    if (!text)
        return FAIL(error, ASSAY_INTERNAL, "the library carries no kernel file \"%.*s\"", (int)name.length, name.start);
    for (size_t i = 0; i < assembly->included.count; i++)
        if (assembly->included.items[i] == text)
            return ASSAY_OK;
    if (!LIST_PUSH(assembly->arena, &assembly->included, text))
        return fail_no_memory(error);
    return add_text(assembly, text, error);
}

assay_status gpu_text(struct arena *arena, const char *prelude, const char *file, const char **text,
                      assay_error *error) {
    struct assembly assembly = {.arena = arena};
    if (prelude)
        TRY(add_text(&assembly, prelude, error));
    TRY(add_file(&assembly, (struct piece){file, strlen(file)}, error));
    char *end = arena_array(arena, assembly.length + 1, 1);
    if (!end)
        return fail_no_memory(error);
    *text = end;
    for (size_t i = 0; i < assembly.pieces.count; i++) {
        memcpy(end, assembly.pieces.items[i].start, assembly.pieces.items[i].length);
        end += assembly.pieces.items[i].length;
    }
    return ASSAY_OK;
}
