#include "aot/sources.h"

#include <string.h>

static bool lies_in(const struct source_file *file, const char *folder) {
    return strncmp(file->path, folder, strlen(folder)) == 0;
}

struct source_file *sources_find(const struct sources *sources, const char *path) {
    return map_get(&sources->by_path, path, strlen(path));
}

static void add_name(struct sources *sources, struct chunk *chunk, struct token name) {
    sources->out_of_memory |= name.kind == TOKEN_NAME && !LIST_PUSH(sources->arena, &chunk->names, name);
}

static void read_directive(struct sources *sources, struct chunk *chunk, struct token directive) {
    static const struct {
        const char *word;
        enum chunk_kind kind;
    } KINDS[] = {{"define", CHUNK_LOCAL}, {"include", CHUNK_INCLUDE}, {"if", CHUNK_IF},     {"ifdef", CHUNK_IF},
                 {"ifndef", CHUNK_IF},    {"else", CHUNK_ELSE},       {"elif", CHUNK_ELSE}, {"endif", CHUNK_ENDIF}};
    struct scanner line = {directive.start + 1, directive.start + directive.length};
    struct token word = next_token(&line), operand = next_token(&line);
    chunk->kind = CHUNK_DIRECTIVE;
    for (size_t i = 0; i < COUNT_OF(KINDS); i++)
        chunk->kind = token_is(word, KINDS[i].word) ? KINDS[i].kind : chunk->kind;
    if (chunk->kind == CHUNK_LOCAL)
        add_name(sources, chunk, operand);
    else if (chunk->kind == CHUNK_INCLUDE)
        chunk->included = map_get(&sources->by_path, operand.start + 1, strcspn(operand.start + 1, "\">\n"));
}

/* Where the reading of a declaration stands. */
struct declaration {
    struct token last, before_last;
    int braces, parentheses;
    bool is_initialised, is_function, is_enum, is_local, is_extern, has_body, has_object;
};

/* These take arguments, but name no function. */
static bool is_annotation(struct token name) {
    return token_is(name, "__attribute__") || token_is(name, "PRINTF_LIKE") || token_is(name, "LIST_OF") ||
           token_is(name, "_Alignas") || token_is(name, "alignas");
}

static bool ends_declarator(struct token token) {
    return (token.kind == TOKEN_MARK && strchr("=[,;", *token.start)) || is_annotation(token);
}

static void note_outermost(struct sources *sources, struct chunk *chunk, struct declaration *state,
                           struct token token) {
    static const char *const LOCAL[] = {"static", "typedef", "INLINE", "OUTLINE"};
    for (size_t i = 0; i < COUNT_OF(LOCAL); i++)
        state->is_local |= token_is(token, LOCAL[i]);
    state->is_extern |= token_is(token, "extern");
    if (token_is(token, ","))
        state->is_initialised = false;
    else if (state->is_initialised || state->is_function)
        return;
    bool is_tag = precedes_tag(state->before_last);
    if (token_is(token, "(") && state->last.kind == TOKEN_NAME && !is_annotation(state->last)) {
        state->is_function = true;
        add_name(sources, chunk, state->last);
    } else if (is_tag ? token_is(token, "{") || token_is(token, ";") || token_is(token, "LIST_OF")
                      : ends_declarator(token) && !token_is(token, "PRINTF_LIKE") && !token_is(state->last, "static") &&
                            !token_is(state->last, "MUST_USE") && !token_is(state->last, "inline")) {
        add_name(sources, chunk, state->last);
        chunk->tag = is_tag ? state->last : chunk->tag;
    }
    state->is_enum = token_is(token, "{") && (token_is(state->last, "enum") || token_is(state->before_last, "enum"));
    state->is_initialised = token_is(token, "=");
    state->has_object |= state->is_initialised;
}

/* The name in "(*name" or "(*const name". */
static struct token function_pointer_at(struct token token, struct scanner rest) {
    if (!token_is(token, "(") || !skip_token(&rest, "*"))
        return NO_TOKEN;
    skip_token(&rest, "const");
    return next_token(&rest);
}

static void read_declaration(struct sources *sources, struct chunk *chunk, struct scanner *scanner,
                             struct token token) {
    struct declaration state = {.last = {.start = ""}, .before_last = {.start = ""}};
    for (; token.kind != TOKEN_END; token = next_token(scanner)) {
        bool is_outermost = state.braces == 0 && state.parentheses == 0;
        struct token pointer = is_outermost && !state.is_initialised ? function_pointer_at(token, *scanner) : NO_TOKEN;
        if (pointer.kind == TOKEN_NAME)
            add_name(sources, chunk, pointer);
        else if (is_outermost)
            note_outermost(sources, chunk, &state, token);
        else if (state.is_enum && (token_is(state.last, "{") || token_is(state.last, ",")))
            add_name(sources, chunk, token);
        state.parentheses += token_is(token, "(") - token_is(token, ")");
        state.braces += token_is(token, "{") - token_is(token, "}");
        state.has_body = state.is_function && token_is(token, "}");
        if (state.braces == 0 && state.parentheses == 0 && (state.has_body || token_is(token, ";")))
            break;
        state.before_last = state.last;
        state.last = token;
    }
    if (!state.is_local && (state.has_body || state.has_object))
        chunk->kind = CHUNK_EXPORT;
    else if (!state.is_local && (state.is_function || state.is_extern))
        chunk->kind = CHUNK_PROMISE;
}

static const char *end_of_line(const char *from, const char *end) {
    const char *newline = memchr(from, '\n', (size_t)(end - from));
    return newline ? newline + 1 : end;
}

static void mark_guard(struct source_file *file) {
    struct chunk *chunks = file->chunks.items;
    size_t count = file->chunks.count;
    if (count > 2 && file->path[strlen(file->path) - 1] == 'h' && chunks[0].kind == CHUNK_IF &&
        chunks[1].kind == CHUNK_LOCAL && chunks[count - 1].kind == CHUNK_ENDIF) {
        chunks[0].kind = chunks[1].kind = chunks[count - 1].kind = CHUNK_SCAFFOLDING;
        chunks[1].names.count = 0;
    }
}

static void divide(struct sources *sources, struct source_file *file) {
    struct scanner scanner = file->text;
    const char *summary_end = strncmp(scanner.next, "/*", 2) == 0 ? strstr(scanner.next, "*/") : NULL;
    scanner.next = summary_end ? end_of_line(summary_end, scanner.end) : scanner.next;
    file->summary = (struct scanner){file->text.next, scanner.next};
    while (!sources->out_of_memory) {
        struct chunk chunk = {.file = file, .text = scanner, .tag = NO_TOKEN};
        struct token first = next_token(&scanner);
        if (first.kind == TOKEN_END)
            break;
        if (first.kind == TOKEN_DIRECTIVE)
            read_directive(sources, &chunk, first);
        else if (token_is(first, "}") || (token_is(first, "extern") && skip_token(&scanner, "\"C\"")))
            chunk.kind = CHUNK_SCAFFOLDING;
        else
            read_declaration(sources, &chunk, &scanner, first);
        chunk.text.end = scanner.next = end_of_line(scanner.next, scanner.end);
        sources->out_of_memory |= !LIST_PUSH(sources->arena, &file->chunks, chunk);
    }
    mark_guard(file);
}

static void put(struct sources *sources, struct map *map, struct token name, void *value) {
    sources->out_of_memory |= !map_put(map, sources->arena, name.start, name.length, value);
}

static void list_names(struct sources *sources, struct source_file *file) {
    for (size_t i = 0; i < file->chunks.count; i++) {
        struct chunk *chunk = &file->chunks.items[i];
        for (size_t j = 0; j < chunk->names.count; j++) {
            struct token name = chunk->names.items[j];
            const struct source_file *home = map_get(&sources->homes, name.start, name.length);
            if (home && home != file)
                put(sources, &sources->ambiguous, name, file);
            put(sources, &sources->homes, name, file);
            if (chunk->kind == CHUNK_EXPORT)
                put(sources, &sources->exports, name, chunk);
        }
    }
}

assay_status sources_read(struct sources *sources, struct arena *arena, const char *const *substitutes,
                          assay_error *error) {
    *sources = (struct sources){.arena = arena};
    for (const char *path = CARRIED_SOURCES; *path;) {
        const char *text = path + strlen(path) + 2, *end = text + strlen(text);
        struct source_file *file = ARENA_NEW(arena, struct source_file);
        if (!file || !LIST_PUSH(arena, &sources->files, file) ||
            !map_put(&sources->by_path, arena, path, strlen(path), file))
            return fail_no_memory(error);
        *file = (struct source_file){.path = path, .text = {text, end}};
        path = end + 1;
    }
    for (size_t i = 0; i < sources->files.count; i++) {
        struct source_file *file = sources->files.items[i];
        divide(sources, file);
        if (!lies_in(file, "aot/") && !lies_in(file, "backends/"))
            list_names(sources, file);
    }
    for (; *substitutes; substitutes++)
        list_names(sources, sources_find(sources, *substitutes));
    return sources->out_of_memory ? fail_no_memory(error) : ASSAY_OK;
}

/* ---- Scopes ---- */

bool chunk_declares(const struct chunk *chunk, struct token name, bool as_tag) {
    for (size_t i = 0; i < chunk->names.count; i++)
        if (tokens_equal(chunk->names.items[i], name) && (chunk->names.items[i].start == chunk->tag.start) == as_tag)
            return true;
    return false;
}

static void declare(struct sources *sources, struct map *scope, struct chunk *chunk, struct token name) {
    struct chunk_list *list = map_get(scope, name.start, name.length);
    if (!list && (list = ARENA_NEW(sources->arena, struct chunk_list)))
        put(sources, scope, name, list);
    sources->out_of_memory |= !list || !LIST_PUSH(sources->arena, list, chunk);
}

/* Paths share the scope with names, to tell which files it has taken in. */
static void enter_file(struct sources *sources, struct map *scope, struct source_file *file) {
    if (map_get(scope, file->path, strlen(file->path)))
        return;
    put(sources, scope, token_of(file->path), file);
    for (size_t i = 0; i < file->chunks.count && !sources->out_of_memory; i++) {
        struct chunk *chunk = &file->chunks.items[i];
        if (chunk->included)
            enter_file(sources, scope, chunk->included);
        for (size_t j = 0; j < chunk->names.count; j++)
            declare(sources, scope, chunk, chunk->names.items[j]);
    }
}

const struct chunk_list *sources_look_up(struct sources *sources, struct source_file *file, struct token name) {
    if (!file->scope && (file->scope = ARENA_NEW(sources->arena, struct map)))
        enter_file(sources, file->scope, file);
    sources->out_of_memory |= !file->scope;
    return !sources->out_of_memory && name.kind == TOKEN_NAME ? map_get(file->scope, name.start, name.length) : NULL;
}
