#include "aot/prune.h"

#include <string.h>

static void declare(struct sources *sources, struct map *scope, struct chunk *chunk, struct token name) {
    struct chunk_list *list = map_get(scope, name.start, name.length);
    if (!list && (list = ARENA_NEW(sources->arena, struct chunk_list)))
        sources->out_of_memory |= !map_put(scope, sources->arena, name.start, name.length, list);
    sources->out_of_memory |= !list || !LIST_PUSH(sources->arena, list, chunk);
}

/* Paths share the scope with names, to tell which files it has taken in. */
static void enter_file(struct sources *sources, struct map *scope, struct source_file *file) {
    if (map_get(scope, file->path, strlen(file->path)))
        return;
    sources->out_of_memory |= !map_put(scope, sources->arena, file->path, strlen(file->path), file);
    for (size_t i = 0; i < file->chunks.count && !sources->out_of_memory; i++) {
        struct chunk *chunk = &file->chunks.items[i];
        if (chunk->included)
            enter_file(sources, scope, chunk->included);
        for (size_t j = 0; j < chunk->names.count; j++)
            declare(sources, scope, chunk, chunk->names.items[j]);
    }
}

const struct chunk_list *prune_look_up(struct sources *sources, struct source_file *unit, struct token name) {
    if (!unit->scope && (unit->scope = ARENA_NEW(sources->arena, struct map)))
        enter_file(sources, unit->scope, unit);
    sources->out_of_memory |= !unit->scope;
    return unit->scope && name.kind == TOKEN_NAME ? map_get(unit->scope, name.start, name.length) : NULL;
}

/* Directives, and declarations without a name, come with their file. */
static void keep_file(struct sources *sources, struct source_file *unit, struct source_file *file) {
    if (file->is_kept)
        return;
    file->is_kept = true;
    for (size_t i = 0; i < file->chunks.count; i++) {
        struct chunk *chunk = &file->chunks.items[i];
        chunk->is_kept |= chunk->names.count == 0;
        if (chunk->included)
            keep_file(sources, unit, chunk->included);
        else if (chunk->names.count == 0)
            prune_keep_uses(sources, unit, chunk->text);
    }
}

/* The names that it declares are no uses, or one extern would keep all that are listed with it. */
static void keep_chunk(struct sources *sources, struct source_file *unit, struct chunk *chunk) {
    if (chunk->is_kept)
        return;
    chunk->is_kept = true;
    struct scanner rest = chunk->text;
    for (size_t i = 0; i < chunk->names.count && skip_token(&(struct scanner){chunk->text.next, rest.end}, "extern");
         i++) {
        struct token name = chunk->names.items[i];
        prune_keep_uses(sources, unit, (struct scanner){rest.next, name.start});
        rest.next = name.start + name.length;
    }
    prune_keep_uses(sources, unit, rest);
}

static void keep_name(struct sources *sources, struct source_file *unit, struct token name) {
    const struct chunk_list *visible = prune_look_up(sources, unit, name);
    struct chunk *exported = visible ? map_get(&sources->exports, name.start, name.length) : NULL;
    for (size_t i = 0; visible && i < visible->count; i++)
        if (!visible->items[i]->is_exported)
            keep_chunk(sources, unit, visible->items[i]);
    if (exported)
        keep_chunk(sources, exported->file, exported);
}

void prune_keep_uses(struct sources *sources, struct source_file *unit, struct scanner text) {
    keep_file(sources, unit, unit);
    bool is_member = false;
    for (struct token token = next_token(&text); token.kind != TOKEN_END; token = next_token(&text)) {
        if (token.kind == TOKEN_DIRECTIVE)
            prune_keep_uses(sources, unit, (struct scanner){token.start + 1, token.start + token.length});
        else if (token.kind == TOKEN_NAME && !is_member)
            keep_name(sources, unit, token);
        is_member = token_is(token, ".") || token_is(token, "->");
    }
}

void print_flat_name(struct text *text, const char *path) {
    static const char *const DROPPED[] = {"backends/cpu/", "aot/carried/"};
    for (size_t i = 0; i < COUNT_OF(DROPPED); i++)
        path += strncmp(path, DROPPED[i], strlen(DROPPED[i])) == 0 ? strlen(DROPPED[i]) : 0;
    for (; *path; path++)
        text_append(text, *path == '/' ? "_" : path, 1);
}

/* A header that is left empty may still bring in one of the system's. */
bool prune_leaves_something(const struct source_file *file) {
    bool is_header = file->path[strlen(file->path) - 1] == 'h', has_content = false;
    for (size_t i = 0; i < file->chunks.count && file->is_kept && !has_content; i++) {
        const struct chunk *chunk = &file->chunks.items[i];
        has_content = chunk->included ? prune_leaves_something(chunk->included)
                                      : is_header || (chunk->is_kept && chunk->names.count > 0);
    }
    return has_content;
}

void prune_print(const struct source_file *file, struct text *text) {
    for (size_t i = 0; i < file->chunks.count; i++) {
        const struct chunk *chunk = &file->chunks.items[i];
        struct scanner scanner = chunk->text;
        if (!chunk->included) {
            text_append(text, scanner.next, chunk->is_kept ? (size_t)(scanner.end - scanner.next) : 0);
        } else if (prune_leaves_something(chunk->included)) {
            text_print(text, "%.*s#include \"", (int)(next_token(&scanner).start - chunk->text.next), chunk->text.next);
            print_flat_name(text, chunk->included->path);
            text_print(text, "\"\n");
        }
    }
}

void prune_print_renames(const struct sources *sources, const char *prefix, struct text *text) {
    for (size_t f = 0; f < sources->files.count; f++) {
        const struct source_file *file = sources->files.items[f];
        for (size_t i = 0; i < file->chunks.count; i++) {
            const struct chunk *chunk = &file->chunks.items[i];
            for (size_t j = 0; j < chunk->names.count && chunk->is_kept && chunk->is_exported; j++) {
                struct token name = chunk->names.items[j];
                text_print(text, "#define %.*s %s__%.*s\n", (int)name.length, name.start, prefix, (int)name.length,
                           name.start);
            }
        }
    }
}
