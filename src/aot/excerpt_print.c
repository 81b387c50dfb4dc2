/* Printing an excerpt, with each carried file in the place where it is first included. */
#include "aot/excerpt.h"
#include "aot/records.h"

#include <string.h>

struct printer {
    const struct excerpt *excerpt;
    struct sources *sources;
    struct text includes, body;
    struct map seen;                   /* paths, titles and the system's headers */
    const struct source_file *current; /* whose title came last */
    size_t printed;                    /* chunks, other than conditions */
};

static bool needs_prefix(struct sources *sources, struct source_file *file, struct token name, bool is_tag) {
    if (!map_get(&sources->ambiguous, name.start, name.length) || strstr(file->path, "backends/") ||
        strcmp(strrchr(file->path, '.'), ".c") != 0)
        return false;
    const struct chunk_list *found = sources_look_up(sources, file, name);
    bool is_private = false;
    for (size_t i = 0; found && i < found->count; i++) {
        const struct chunk *chunk = found->items[i];
        if (!chunk_declares(chunk, name, is_tag))
            continue;
        if (chunk->file != file || chunk->kind != CHUNK_LOCAL)
            return false;
        is_private = true;
    }
    return is_private;
}

void print_name_in(struct sources *sources, struct source_file *file, struct token name, bool is_tag,
                   struct text *text) {
    if (needs_prefix(sources, file, name, is_tag)) {
        for (const char *letter = strchr(file->path, '/') + 1; *letter != '.'; letter++)
            text_append(text, *letter == '/' ? "_" : letter, 1);
        text_print(text, "__");
    }
    text_append(text, name.start, name.length);
}

static bool is_new(struct printer *printer, const char *key, size_t length) {
    if (map_get(&printer->seen, key, length))
        return false;
    printer->body.out_of_memory |= !map_put(&printer->seen, printer->body.arena, key, length, printer);
    return !printer->body.out_of_memory;
}

static void print_code(struct printer *printer, struct source_file *file, struct scanner code) {
    struct token last = NO_TOKEN;
    for (const char *done = code.next; done < code.end; done = code.next) {
        struct token token = next_token(&code);
        text_append(&printer->body, done, (size_t)(token.start - done));
        if (token.kind == TOKEN_DIRECTIVE) {
            text_print(&printer->body, "#");
            code.next = token.start + 1;
        } else if (token.kind == TOKEN_NAME && !selects_member(last)) {
            print_name_in(printer->sources, file, token, precedes_tag(last), &printer->body);
        } else {
            text_append(&printer->body, token.start, token.length);
        }
        last = token;
    }
}

static void print_record(struct printer *printer, const struct chunk *record) {
    struct token name = record->names.items[0];
    text_print(&printer->body, "const struct op %.*s = {\n", (int)name.length, name.start);
    struct designation member;
    for (struct scanner rest = record->text; next_designation(&rest, &member);)
        if (excerpt_has_member(printer->excerpt, member.name)) {
            text_print(&printer->body, "    .%.*s =", (int)member.name.length, member.name.start);
            print_code(printer, record->file, member.value);
            text_print(&printer->body, ",\n");
        }
    text_print(&printer->body, "};\n");
}

static bool is_defined(const struct printer *printer, struct token name) {
    const struct chunk *definition = map_get(&printer->sources->exports, name.start, name.length);
    return definition && definition->kept_in & printer->excerpt->bit;
}

/* Of the objects that an extern lists, those that are kept, as tentative definitions. */
static void print_extern(struct printer *printer, const struct chunk *chunk, struct scanner declaration) {
    const char *separator = "";
    text_append(&printer->body, declaration.next + 1, (size_t)(chunk->names.items[0].start - declaration.next - 1));
    for (size_t i = 0; i < chunk->names.count; i++) {
        struct token name = chunk->names.items[i];
        if (is_defined(printer, name)) {
            text_print(&printer->body, "%s%.*s", separator, (int)strcspn(name.start, ",;"), name.start);
            separator = ", ";
        }
    }
    text_print(&printer->body, ";\n");
}

static void print_title(struct printer *printer, const struct source_file *file) {
    if (printer->current == file)
        return;
    printer->current = file;
    text_print(&printer->body, "\n/* ======== %s ======== */\n", file->path);
    size_t length = (size_t)(file->summary.end - file->summary.next);
    if (length && is_new(printer, file->summary.next, length))
        text_append(&printer->body, file->summary.next, length);
}

static void print_declaration(struct printer *printer, const struct chunk *chunk) {
    print_title(printer, chunk->file);
    printer->printed++;
    struct scanner code = chunk->text;
    bool becomes_static = chunk->kind == CHUNK_EXPORT;
    for (size_t i = 0; i < chunk->names.count && chunk->kind == CHUNK_PROMISE; i++)
        becomes_static |= is_defined(printer, chunk->names.items[i]);
    if (!becomes_static) {
        print_code(printer, chunk->file, code);
        return;
    }
    code.next = next_token(&(struct scanner){code.next, code.end}).start;
    text_print(&printer->body, "%.*sstatic ", (int)(code.next - chunk->text.next), chunk->text.next);
    code.next += skip_token(&code, "ASSAY_API") ? 1 : 0;
    if (is_record(chunk))
        print_record(printer, chunk);
    else if (skip_token(&code, "extern"))
        print_extern(printer, chunk, code);
    else
        print_code(printer, chunk->file, code);
}

static void print_file(struct printer *printer, const struct source_file *file, bool is_conditional);

/* The system's headers go to the top, unless they stand under a condition. */
static void print_chunk(struct printer *printer, const struct chunk *chunk, bool is_conditional) {
    if (chunk->included) {
        print_file(printer, chunk->included, is_conditional);
    } else if (chunk->kind == CHUNK_INCLUDE && !is_conditional) {
        struct token line = next_token(&(struct scanner){chunk->text.next, chunk->text.end});
        if (is_new(printer, line.start, line.length))
            text_print(&printer->includes, "%.*s\n", (int)line.length, line.start);
    } else if (chunk->kind == CHUNK_INCLUDE || chunk->kind == CHUNK_DIRECTIVE ||
               chunk->kept_in & printer->excerpt->bit) {
        print_declaration(printer, chunk);
    }
}

static const struct chunk *print_conditional(struct printer *printer, const struct chunk *chunk);

/* Up to the end of the file or of a branch, which it returns. */
static const struct chunk *print_run(struct printer *printer, const struct chunk *chunk, const struct chunk *end,
                                     bool is_conditional) {
    for (; chunk < end && chunk->kind != CHUNK_ELSE && chunk->kind != CHUNK_ENDIF; chunk++)
        if (chunk->kind == CHUNK_IF)
            chunk = print_conditional(printer, chunk);
        else
            print_chunk(printer, chunk, is_conditional);
    return chunk;
}

/* Leaves out the branches that follow the last one with something in it. Returns the #endif. */
static const struct chunk *print_conditional(struct printer *printer, const struct chunk *chunk) {
    const struct chunk *last = &chunk->file->chunks.items[chunk->file->chunks.count - 1];
    size_t start = printer->body.length, useful = start;
    while (chunk < last && chunk->kind != CHUNK_ENDIF) {
        size_t printed = printer->printed;
        print_code(printer, chunk->file, chunk->text);
        chunk = print_run(printer, chunk + 1, last, true);
        useful = printer->printed > printed ? printer->body.length : useful;
    }
    text_truncate(&printer->body, useful);
    text_print(&printer->body, useful > start ? "#endif\n" : "");
    return chunk;
}

static void print_file(struct printer *printer, const struct source_file *file, bool is_conditional) {
    if (file->chunks.count && is_new(printer, file->path, strlen(file->path)))
        print_run(printer, file->chunks.items, file->chunks.items + file->chunks.count, is_conditional);
}

void excerpt_print(const struct excerpt *excerpt, struct text *text) {
    struct printer printer = {
        .excerpt = excerpt, .sources = excerpt->sources, .includes.arena = text->arena, .body.arena = text->arena};
    for (size_t i = 0; i < excerpt->files.count; i++)
        print_file(&printer, excerpt->files.items[i], false);
    text_join(text, &printer.includes);
    text_join(text, &printer.body);
    text->out_of_memory |= excerpt->sources->out_of_memory;
}
