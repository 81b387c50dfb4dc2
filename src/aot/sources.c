#include "aot/sources.h"

#include <string.h>

#define CARRIED_FOLDER "aot/carried/"

struct source_file *sources_find(const struct sources *sources, const char *path) {
    return map_get(&sources->by_path, path, strlen(path));
}

static void add_name(struct sources *sources, struct chunk *chunk, struct token name) {
    sources->out_of_memory |= name.kind == TOKEN_NAME && !LIST_PUSH(sources->arena, &chunk->names, name);
}

static void read_directive(struct sources *sources, struct chunk *chunk, struct token directive) {
    struct scanner line = {directive.start + 1, directive.start + directive.length};
    if (skip_token(&line, "define")) {
        struct token name = next_token(&line);
        if (next_token(&line).kind != TOKEN_END) /* or else it guards a header */
            add_name(sources, chunk, name);
    } else if (skip_token(&line, "include")) {
        const char *path = next_token(&line).start + 1;
        chunk->included = map_get(&sources->by_path, path, strcspn(path, "\">\n"));
    }
}

/* Where the reading of a declaration stands. */
struct declaration {
    struct token last, before_last;
    int braces, parentheses;
    bool is_initialised, is_function, is_enum, is_local, has_body, has_object;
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
    static const char *const LOCAL[] = {"static", "typedef", "extern", "INLINE", "OUTLINE"};
    for (size_t i = 0; i < COUNT_OF(LOCAL); i++)
        state->is_local |= token_is(token, LOCAL[i]);
    if (token_is(token, ","))
        state->is_initialised = false;
    else if (state->is_initialised || state->is_function)
        return;
    bool is_tag = token_is(state->before_last, "struct") || token_is(state->before_last, "union") ||
                  token_is(state->before_last, "enum");
    if (token_is(token, "(") && state->last.kind == TOKEN_NAME && !is_annotation(state->last)) {
        state->is_function = true;
        add_name(sources, chunk, state->last);
    } else if (is_tag ? token_is(token, "{") || token_is(token, ";") || token_is(token, "LIST_OF")
                      : ends_declarator(token) && !token_is(token, "PRINTF_LIKE") && !token_is(state->last, "static") &&
                            !token_is(state->last, "MUST_USE") && !token_is(state->last, "inline")) {
        add_name(sources, chunk, state->last);
    }
    state->is_enum = token_is(token, "{") && (token_is(state->last, "enum") || token_is(state->before_last, "enum"));
    state->is_initialised = token_is(token, "=");
    state->has_object |= state->is_initialised;
}

static void read_declaration(struct sources *sources, struct chunk *chunk, struct scanner *scanner,
                             struct token token) {
    struct declaration state = {.last = {.start = ""}, .before_last = {.start = ""}};
    for (; token.kind != TOKEN_END; token = next_token(scanner)) {
        if (state.braces == 0 && state.parentheses == 0)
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
    chunk->is_exported = !state.is_local && (state.has_body || state.has_object);
}

static void divide(struct sources *sources, struct source_file *file) {
    for (struct scanner scanner = file->text; !sources->out_of_memory;) {
        struct chunk chunk = {.file = file, .text = scanner};
        struct token first = next_token(&scanner);
        if (first.kind == TOKEN_END)
            return;
        if (first.kind == TOKEN_DIRECTIVE)
            read_directive(sources, &chunk, first);
        else if (!token_is(first, "}") && !(token_is(first, "extern") && skip_token(&scanner, "\"C\"")))
            read_declaration(sources, &chunk, &scanner, first);
        const char *line_end = memchr(scanner.next, '\n', (size_t)(scanner.end - scanner.next));
        chunk.text.end = scanner.next = line_end ? line_end + 1 : scanner.end;
        sources->out_of_memory |= !LIST_PUSH(sources->arena, &file->chunks, chunk);
    }
}

static void list_exports(struct sources *sources, struct source_file *file) {
    for (size_t i = 0; i < file->chunks.count; i++) {
        struct chunk *chunk = &file->chunks.items[i];
        for (size_t j = 0; j < chunk->names.count && chunk->is_exported; j++) {
            struct token name = chunk->names.items[j];
            sources->out_of_memory |= !map_put(&sources->exports, sources->arena, name.start, name.length, chunk);
        }
    }
}

struct source_file *sources_add(struct sources *sources, const char *path, struct scanner text) {
    struct source_file *file =
        arena_copy(sources->arena, &(struct source_file){.path = path, .text = text}, sizeof *file);
    if (file)
        divide(sources, file);
    for (size_t i = 0; file && i < file->chunks.count; i++)
        file->chunks.items[i].is_exported = false; /* no carried file links to it */
    sources->out_of_memory |= !file;
    return file;
}

assay_status sources_read(struct sources *sources, struct arena *arena, const char *substitute, assay_error *error) {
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
    struct source_file *overriding = NULL;
    for (size_t i = 0; i < sources->files.count; i++) {
        struct source_file *file = sources->files.items[i];
        divide(sources, file);
        if (strncmp(file->path, CARRIED_FOLDER, strlen(CARRIED_FOLDER)) != 0)
            list_exports(sources, file);
        else if (substitute && strcmp(file->path + strlen(CARRIED_FOLDER), substitute) == 0)
            overriding = file;
    }
    if (overriding)
        list_exports(sources, overriding);
    return sources->out_of_memory ? fail_no_memory(error) : ASSAY_OK;
}
