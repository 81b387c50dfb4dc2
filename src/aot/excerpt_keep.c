/* Finding what an excerpt needs. */
#include "aot/excerpt.h"
#include "aot/records.h"

#include <string.h>

static void keep_uses(struct excerpt *excerpt, struct source_file *scope, struct scanner text);

bool excerpt_has_member(const struct excerpt *excerpt, struct token member) {
    return token_is(member, "name") || map_get(&excerpt->members_read, member.start, member.length);
}

/* One member, or with NO_TOKEN all that have been read so far. */
static void keep_members(struct excerpt *excerpt, const struct chunk *record, struct token member) {
    struct designation designation;
    for (struct scanner rest = record->text; next_designation(&rest, &designation);)
        if (member.kind == TOKEN_END ? excerpt_has_member(excerpt, designation.name)
                                     : tokens_equal(member, designation.name))
            keep_uses(excerpt, record->file, designation.value);
}

/* Records go by "op", "op_something", or a call. */
static void note_member(struct excerpt *excerpt, struct token owner, struct token member) {
    struct sources *sources = excerpt->sources;
    bool may_be_record = token_is(owner, "op") || token_is(owner, ")") || strncmp(owner.start, "op_", 3) == 0;
    if (!may_be_record || excerpt_has_member(excerpt, member) || sources->out_of_memory)
        return;
    sources->out_of_memory |= !map_put(&excerpt->members_read, sources->arena, member.start, member.length, excerpt);
    for (size_t i = 0; i < excerpt->records.count; i++)
        keep_members(excerpt, excerpt->records.items[i], member);
}

/* Directives come with their file. */
static void keep_directives(struct excerpt *excerpt, struct source_file *scope, struct source_file *file) {
    if (file->kept_in & excerpt->bit)
        return;
    file->kept_in |= excerpt->bit;
    for (size_t i = 0; i < file->chunks.count; i++) {
        struct chunk *chunk = &file->chunks.items[i];
        if (chunk->included)
            keep_directives(excerpt, scope, chunk->included);
        else if (chunk->kind == CHUNK_IF || chunk->kind == CHUNK_ELSE)
            keep_uses(excerpt, scope, chunk->text);
    }
}

static void keep_file(struct excerpt *excerpt, struct source_file *file) {
    if (!(file->kept_in & excerpt->bit))
        excerpt->sources->out_of_memory |= !LIST_PUSH(excerpt->sources->arena, &excerpt->files, file);
    keep_directives(excerpt, file, file);
}

static void keep_chunk(struct excerpt *excerpt, struct source_file *scope, struct chunk *chunk) {
    if (chunk->kept_in & excerpt->bit)
        return;
    chunk->kept_in |= excerpt->bit;
    struct scanner rest = chunk->text;
    /* The names that an extern lists are no uses, or one would keep all the others. */
    if (is_record(chunk) || skip_token(&rest, "extern"))
        rest.end = chunk->names.items[0].start;
    keep_uses(excerpt, scope, rest);
    if (is_record(chunk)) {
        excerpt->sources->out_of_memory |= !LIST_PUSH(excerpt->sources->arena, &excerpt->records, chunk);
        keep_members(excerpt, chunk, NO_TOKEN);
    }
}

static void keep_name(struct excerpt *excerpt, struct source_file *scope, struct token name, bool is_tag) {
    const struct chunk_list *visible = sources_look_up(excerpt->sources, scope, name);
    struct chunk *exported = visible ? map_get(&excerpt->sources->exports, name.start, name.length) : NULL;
    for (size_t i = 0; visible && i < visible->count; i++) {
        struct chunk *chunk = visible->items[i];
        if (!chunk_declares(chunk, name, is_tag))
            continue;
        if (chunk->kind != CHUNK_EXPORT || !exported)
            keep_chunk(excerpt, scope, chunk);
        if (chunk->kind != CHUNK_LOCAL && exported) {
            keep_file(excerpt, exported->file);
            keep_chunk(excerpt, exported->file, exported);
        }
    }
}

static void keep_uses(struct excerpt *excerpt, struct source_file *scope, struct scanner text) {
    struct token last = NO_TOKEN, before_last = NO_TOKEN;
    for (struct token token; (token = next_token(&text)).kind != TOKEN_END; before_last = last, last = token) {
        if (token.kind == TOKEN_DIRECTIVE)
            keep_uses(excerpt, scope, (struct scanner){token.start + 1, token.start + token.length});
        else if (token.kind == TOKEN_NAME && selects_member(last))
            note_member(excerpt, before_last, token);
        else if (token.kind == TOKEN_NAME)
            keep_name(excerpt, scope, token, precedes_tag(last));
    }
}

void excerpt_keep(struct excerpt *excerpt, struct source_file *file, struct scanner text) {
    keep_file(excerpt, file);
    keep_uses(excerpt, file, text);
}

void excerpt_keep_name(struct excerpt *excerpt, struct source_file *file, struct token name) {
    keep_file(excerpt, file);
    keep_name(excerpt, file, name, false);
}

void excerpt_keep_tag(struct excerpt *excerpt, struct source_file *file, struct token tag) {
    keep_file(excerpt, file);
    keep_name(excerpt, file, tag, true);
}
