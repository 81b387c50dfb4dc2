#include "aot/structs.h"

#include "base/arithmetic.h"
#include "graph/op.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_DIMENSIONS = 2 };

enum form { FORM_SIGNED, FORM_UNSIGNED, FORM_BOOL, FORM_REAL, FORM_POINTER, FORM_ENUM, FORM_STRUCT };

struct layout {
    enum form form;
    size_t size, alignment;
    const struct chunk *declaration; /* of an enum */
    struct LIST_OF(struct member) members;
};

struct member {
    struct token name;
    const struct layout *layout;
    size_t offset, dimension_count, dimensions[MAX_DIMENSIONS];
};

#define SCALAR(type, its_form)                                                                                         \
    { .form = (its_form), .size = sizeof(type), .alignment = _Alignof(type) }

static const struct {
    const char *name;
    struct layout layout;
} SCALARS[] = {
    {"size_t", SCALAR(size_t, FORM_UNSIGNED)},
    {"ptrdiff_t", SCALAR(ptrdiff_t, FORM_SIGNED)},
    {"int", SCALAR(int, FORM_SIGNED)},
    {"uint8_t", SCALAR(uint8_t, FORM_UNSIGNED)},
    {"int8_t", SCALAR(int8_t, FORM_SIGNED)},
    {"uint16_t", SCALAR(uint16_t, FORM_UNSIGNED)},
    {"int16_t", SCALAR(int16_t, FORM_SIGNED)},
    {"uint32_t", SCALAR(uint32_t, FORM_UNSIGNED)},
    {"int32_t", SCALAR(int32_t, FORM_SIGNED)},
    {"uint64_t", SCALAR(uint64_t, FORM_UNSIGNED)},
    {"int64_t", SCALAR(int64_t, FORM_SIGNED)},
    {"float", SCALAR(float, FORM_REAL)},
    {"double", SCALAR(double, FORM_REAL)},
    {"attr_bool", SCALAR(attr_bool, FORM_SIGNED)},
    {"assay_dtype", SCALAR(assay_dtype, FORM_SIGNED)},
    {"bool", SCALAR(bool, FORM_BOOL)},
};
static const struct layout POINTER = SCALAR(void *, FORM_POINTER);

/* Leaves the scanner behind the brace that opens the declaration of `name`: a tag, or a member of an enum. */
static const struct chunk *open_declaration(struct struct_reader *reader, const char *keyword, struct token name,
                                            struct scanner *scanner) {
    const struct chunk_list *found = sources_look_up(reader->sources, reader->unit, name);
    for (size_t i = 0; found && i < found->count; i++) {
        *scanner = found->items[i]->text;
        if (skip_token(scanner, keyword) &&
            (skip_token(scanner, "{") || (next_token(scanner).kind == TOKEN_NAME && skip_token(scanner, "{"))))
            return found->items[i];
    }
    return NULL;
}

static bool read_sum(struct struct_reader *reader, struct scanner *scanner, int64_t *sum);

/* Gives the next member of an enum, and makes `value` its value. */
static struct token next_enumerator(struct struct_reader *reader, struct scanner *scanner, int64_t *value) {
    struct token name = next_token(scanner);
    ++*value;
    if (skip_token(scanner, "=") && !read_sum(reader, scanner, value))
        name.kind = TOKEN_END;
    skip_token(scanner, ",");
    return name;
}

static bool read_constant(struct struct_reader *reader, struct token token, int64_t *value) {
    if (token.kind == TOKEN_NUMBER) {
        *value = strtoll(token.start, NULL, 0);
        return true;
    }
    struct scanner scanner;
    if (!open_declaration(reader, "enum", token, &scanner))
        return false;
    *value = -1;
    for (struct token name; (name = next_enumerator(reader, &scanner, value)).kind == TOKEN_NAME;)
        if (tokens_equal(name, token))
            return true;
    return false;
}

static bool read_sum(struct struct_reader *reader, struct scanner *scanner, int64_t *sum) {
    *sum = 0;
    do {
        int64_t product = 1, factor;
        do {
            if (!read_constant(reader, next_token(scanner), &factor))
                return false;
            product *= factor;
        } while (skip_token(scanner, "*"));
        *sum += product;
    } while (skip_token(scanner, "+"));
    return true;
}

static const struct layout *layout_of(struct struct_reader *reader, const char *keyword, struct token tag);

/* NULL for a type that only a pointer can have. */
static const struct layout *read_type(struct struct_reader *reader, struct scanner *scanner) {
    skip_token(scanner, "const");
    struct token first = next_token(scanner);
    if (token_is(first, "struct") || token_is(first, "enum"))
        return layout_of(reader, token_is(first, "enum") ? "enum" : "struct", next_token(scanner));
    for (size_t i = 0; i < COUNT_OF(SCALARS); i++)
        if (token_is(first, SCALARS[i].name))
            return &SCALARS[i].layout;
    return NULL;
}

static bool read_member(struct struct_reader *reader, struct scanner *scanner, const struct layout *type,
                        struct layout *owner) {
    bool is_function = skip_token(scanner, "(");
    struct member member = {.layout = skip_token(scanner, "*") ? &POINTER : type};
    member.name = next_token(scanner);
    for (struct scanner ahead = *scanner; is_function && ahead.next < ahead.end && !skip_token(&ahead, ";");) {
        next_token(&ahead);
        *scanner = ahead;
    }
    if (!member.layout)
        return false;
    size_t bytes = member.layout->size;
    for (int64_t extent; member.dimension_count < MAX_DIMENSIONS && skip_token(scanner, "[");) {
        if (!read_sum(reader, scanner, &extent) || !skip_token(scanner, "]"))
            return false;
        bytes *= member.dimensions[member.dimension_count++] = (size_t)extent;
    }
    member.offset = round_up(owner->size, member.layout->alignment);
    owner->size = member.offset + bytes;
    owner->alignment = max_size(owner->alignment, member.layout->alignment);
    reader->sources->out_of_memory |= !LIST_PUSH(reader->sources->arena, &owner->members, member);
    return !reader->sources->out_of_memory;
}

static bool read_members(struct struct_reader *reader, struct scanner *scanner, struct layout *layout) {
    *layout = (struct layout){.form = FORM_STRUCT, .alignment = 1};
    while (!skip_token(scanner, "}")) {
        const struct layout *type = read_type(reader, scanner);
        do {
            if (!read_member(reader, scanner, type, layout))
                return false;
        } while (skip_token(scanner, ","));
        if (!skip_token(scanner, ";"))
            return false;
    }
    layout->size = round_up(layout->size, layout->alignment);
    return true;
}

static const struct layout *layout_of(struct struct_reader *reader, const char *keyword, struct token tag) {
    struct layout *layout = map_get(&reader->layouts, tag.start, tag.length);
    struct scanner scanner;
    const struct chunk *declaration = layout ? NULL : open_declaration(reader, keyword, tag, &scanner);
    if (!declaration)
        return layout;
    struct layout read = {FORM_ENUM, sizeof(enum form), _Alignof(enum form), declaration, {0}};
    if (strcmp(keyword, "struct") == 0 && !read_members(reader, &scanner, &read))
        return NULL;
    layout = arena_copy(reader->sources->arena, &read, sizeof read);
    reader->sources->out_of_memory |=
        !layout || !map_put(&reader->layouts, reader->sources->arena, tag.start, tag.length, layout);
    return layout;
}

size_t struct_size(struct struct_reader *reader, struct token tag) {
    const struct layout *layout = layout_of(reader, "struct", tag);
    return layout ? layout->size : 0;
}

struct token struct_member_at(struct struct_reader *reader, struct token tag, size_t offset) {
    const struct layout *layout = layout_of(reader, "struct", tag);
    for (size_t i = 0; layout && i < layout->members.count; i++)
        if (layout->members.items[i].offset == offset)
            return layout->members.items[i].name;
    return NO_TOKEN;
}

/* ---- Printing ---- */

static size_t element_count(const struct member *member, size_t from_dimension) {
    size_t count = 1;
    for (size_t i = from_dimension; i < member->dimension_count; i++)
        count *= member->dimensions[i];
    return count;
}

/* Padding is not looked at, since it may hold anything. */
static bool is_zero(const struct layout *layout, const char *data, size_t count) {
    if (layout->form != FORM_STRUCT) {
        size_t zeros = 0;
        while (zeros < count * layout->size && data[zeros] == 0)
            zeros++;
        return zeros == count * layout->size || layout->form == FORM_POINTER;
    }
    for (size_t i = 0; i < count; i++, data += layout->size)
        for (size_t m = 0; m < layout->members.count; m++) {
            const struct member *member = &layout->members.items[m];
            if (!is_zero(member->layout, data + member->offset, element_count(member, 0)))
                return false;
        }
    return true;
}

static int64_t load_integer(const struct layout *layout, const void *data) {
    if (layout->size == sizeof(int64_t))
        return *(const int64_t *)data;
    uint32_t bits = layout->size == 1   ? *(const uint8_t *)data
                    : layout->size == 2 ? *(const uint16_t *)data
                                        : *(const uint32_t *)data;
    int64_t sign = layout->form == FORM_SIGNED ? (int64_t)1 << (8 * layout->size - 1) : 0;
    return ((int64_t)bits ^ sign) - sign;
}

static void print_enum(struct struct_reader *reader, const struct layout *layout, int64_t wanted, struct text *text) {
    struct scanner scanner;
    struct token name = NO_TOKEN;
    int64_t value = -1;
    if (open_declaration(reader, "enum", layout->declaration->names.items[0], &scanner))
        while ((name = next_enumerator(reader, &scanner, &value)).kind == TOKEN_NAME && value != wanted)
            continue;
    if (name.kind == TOKEN_NAME)
        text_append(text, name.start, name.length);
    else
        text_print_integer(text, wanted);
}

static void print_value(struct struct_reader *reader, const struct layout *layout, const char *data, struct text *text);

static void print_member(struct struct_reader *reader, const struct member *member, size_t dimension, const char *data,
                         struct text *text) {
    if (dimension == member->dimension_count) {
        print_value(reader, member->layout, data, text);
        return;
    }
    size_t inner = element_count(member, dimension + 1), stride = inner * member->layout->size;
    size_t count = member->dimensions[dimension];
    while (count > 1 && is_zero(member->layout, data + (count - 1) * stride, inner))
        count--;
    text_print(text, "{");
    for (size_t i = 0; i < count; i++) {
        text_separate(text, i == 0, reader->indentation);
        print_member(reader, member, dimension + 1, data + i * stride, text);
    }
    text_print(text, "}");
}

static void print_members(struct struct_reader *reader, const struct layout *layout, const char *data,
                          struct text *text) {
    bool is_first = true, is_empty = is_zero(layout, data, 1);
    text_print(text, "{");
    for (size_t i = 0; i < layout->members.count; i++) {
        const struct member *member = &layout->members.items[i];
        if (!(is_empty && is_first) && is_zero(member->layout, data + member->offset, element_count(member, 0)))
            continue;
        text_separate(text, is_first, reader->indentation);
        text_print(text, ".%.*s = ", (int)member->name.length, member->name.start);
        print_member(reader, member, 0, data + member->offset, text);
        is_first = false;
    }
    text_print(text, "}");
}

static void print_value(struct struct_reader *reader, const struct layout *layout, const char *data,
                        struct text *text) {
    if (layout->form == FORM_STRUCT)
        print_members(reader, layout, data, text);
    else if (layout->form == FORM_REAL)
        text_print_real(text, layout->size == sizeof(float) ? *(const float *)data : *(const double *)data,
                        layout->size == sizeof(float));
    else if (layout->form == FORM_ENUM)
        print_enum(reader, layout, load_integer(layout, data), text);
    else if (layout->form == FORM_BOOL)
        text_print(text, *data ? "true" : "false");
    else
        text_print_integer(text, load_integer(layout, data));
}

void struct_print(struct struct_reader *reader, struct token tag, const void *data, int indentation,
                  struct text *text) {
    const struct layout *layout = layout_of(reader, "struct", tag);
    reader->indentation = indentation;
    if (layout)
        print_value(reader, layout, data, text);
}
