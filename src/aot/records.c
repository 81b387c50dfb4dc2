#include "aot/records.h"

#include <string.h>

bool is_record(const struct chunk *chunk) {
    struct scanner scanner = chunk->text;
    return chunk->kind == CHUNK_EXPORT && skip_token(&scanner, "const") && skip_token(&scanner, "struct") &&
           skip_token(&scanner, "op") && next_token(&scanner).kind == TOKEN_NAME && skip_token(&scanner, "=");
}

bool next_designation(struct scanner *definition, struct designation *designation) {
    while (!skip_token(definition, "."))
        if (next_token(definition).kind == TOKEN_END)
            return false;
    designation->name = next_token(definition);
    skip_token(definition, "=");
    designation->value = (struct scanner){definition->next, definition->next};
    for (int depth = 0;; designation->value.end = definition->next) {
        struct token token = next_token(definition);
        depth += token_is(token, "(") + token_is(token, "{") - token_is(token, ")") - token_is(token, "}");
        if (token.kind == TOKEN_END || depth < 0 || (depth == 0 && token_is(token, ",")))
            return true;
    }
}

struct scanner designated_value(const struct chunk *definition, const char *member) {
    struct designation designation;
    for (struct scanner rest = definition->text; next_designation(&rest, &designation);)
        if (token_is(designation.name, member))
            return designation.value;
    return (struct scanner){definition->text.end, definition->text.end};
}

static bool has_name(const struct chunk *record, const char *name) {
    struct scanner value = designated_value(record, "name");
    struct token quoted = next_token(&value);
    return quoted.length == strlen(name) + 2 && memcmp(quoted.start + 1, name, strlen(name)) == 0;
}

struct chunk *record_find(const struct sources *sources, const char *name) {
    for (size_t f = 0; f < sources->files.count; f++)
        for (size_t i = 0; i < sources->files.items[f]->chunks.count; i++) {
            struct chunk *chunk = &sources->files.items[f]->chunks.items[i];
            if (is_record(chunk) && has_name(chunk, name))
                return chunk;
        }
    return NULL;
}

struct token record_attrs_tag(const struct chunk *record) {
    struct scanner size = designated_value(record, "attrs_size");
    bool is_plain = skip_token(&size, "sizeof") && skip_token(&size, "(") && skip_token(&size, "struct");
    return is_plain ? next_token(&size) : NO_TOKEN;
}

static const struct chunk *find_recipe(struct sources *sources, const struct chunk *record) {
    struct scanner address = designated_value(record, "quantized");
    struct token name = skip_token(&address, "&") ? next_token(&address) : NO_TOKEN;
    const struct chunk_list *found = sources_look_up(sources, record->file, name);
    if (found && found->items[0]->kind == CHUNK_PROMISE)
        return map_get(&sources->exports, name.start, name.length);
    return found ? found->items[0] : NULL;
}

struct function_name record_reference(struct sources *sources, const struct chunk *record, bool is_quantized) {
    const struct chunk *definition = is_quantized ? find_recipe(sources, record) : record;
    if (!definition)
        return (struct function_name){NULL, NO_TOKEN};
    struct scanner value = designated_value(definition, "reference");
    return (struct function_name){definition->file, next_token(&value)};
}
