#include "formats/caffe2/text.h"

#include "formats/caffe2/net.h"
#include "formats/protobuf_writer.h"

#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 32, LONGEST_WORD = 127 };

/* What is skipped may be of any kind. Of an opaque message only its presence is kept. */
enum field_kind { FIELD_SKIPPED, FIELD_STRING, FIELD_INTEGER, FIELD_FLOAT, FIELD_MESSAGE, FIELD_OPAQUE };

struct field {
    const char *name; /* NULL ends a list */
    enum field_kind kind;
    uint32_t number;
    const struct field *members;
};

static const struct field ARGUMENT_FIELDS[] = {
    {"floats", FIELD_FLOAT, ARGUMENT_FLOATS, NULL},
    {"ints", FIELD_INTEGER, ARGUMENT_INTS, NULL},
    {"name", FIELD_STRING, ARGUMENT_NAME, NULL},
    {"f", FIELD_FLOAT, ARGUMENT_FLOAT, NULL},
    {"i", FIELD_INTEGER, ARGUMENT_INT, NULL},
    {"s", FIELD_STRING, ARGUMENT_STRING, NULL},
    {"strings", FIELD_STRING, ARGUMENT_STRINGS, NULL},
    {"n", FIELD_OPAQUE, 8, NULL},
    {"nets", FIELD_OPAQUE, 9, NULL},
    {"t", FIELD_OPAQUE, 10, NULL},
    {"tensors", FIELD_OPAQUE, 11, NULL},
    {"qtensors", FIELD_OPAQUE, 12, NULL},
    {0},
};

static const struct field OPERATOR_FIELDS[] = {
    {"input", FIELD_STRING, OPERATOR_INPUT, NULL},
    {"output", FIELD_STRING, OPERATOR_OUTPUT, NULL},
    {"name", FIELD_STRING, OPERATOR_NAME, NULL},
    {"type", FIELD_STRING, OPERATOR_TYPE, NULL},
    {"arg", FIELD_MESSAGE, OPERATOR_ARG, ARGUMENT_FIELDS},
    {.name = "device_option"},
    {.name = "engine"},
    {.name = "control_input"},
    {.name = "is_gradient_op"},
    {.name = "debug_info"},
    {.name = "domain"},
    {.name = "op_version"},
    {0},
};

static const struct field NET_FIELDS[] = {
    {"op", FIELD_MESSAGE, NET_OP, OPERATOR_FIELDS},
    {"external_input", FIELD_STRING, NET_EXTERNAL_INPUT, NULL},
    {"external_output", FIELD_STRING, NET_EXTERNAL_OUTPUT, NULL},
    {.name = "name"},
    {.name = "type"},
    {.name = "num_workers"},
    {.name = "device_option"},
    {.name = "arg"},
    {.name = "partition_info"},
    {0},
};

struct parser {
    struct bytes text;
    size_t at, line;
    struct arena *arena;
    locale_t c_locale; /* the program's own may write numbers with a comma */
    assay_error *error;
};

/* ---- Tokens ---- */

enum { END = -1 };

static int char_at(const struct parser *parser, size_t at) {
    return at < parser->text.length ? parser->text.data[at] : END;
}

static bool is_one_of(int c, const char *set) {
    return c > 0 && strchr(set, c);
}

/* The next character that is neither blank nor in a comment. */
static int peek(struct parser *parser) {
    for (bool in_comment = false;; parser->at++) {
        int c = char_at(parser, parser->at);
        in_comment = c == '#' || (in_comment && c != '\n');
        if (c == END || (!in_comment && !is_one_of(c, " \t\r\n\f\v")))
            return c;
        parser->line += c == '\n';
    }
}

static bool take(struct parser *parser, int c) {
    bool is_next = peek(parser) == c;
    parser->at += is_next;
    return is_next;
}

static assay_status fail_expecting(struct parser *parser, const char *what) {
    if (peek(parser) == END)
        return FAIL(parser->error, ASSAY_BAD_FILE, "the file is truncated: it ends where %s should be", what);
    return FAIL(parser->error, ASSAY_BAD_FILE, "%s should be here", what);
}

static bool is_in_word(int c) {
    return (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || is_one_of(c, "_.+-");
}

/* A name or a number. */
static assay_status read_word(struct parser *parser, const char *what, char word[LONGEST_WORD + 1]) {
    size_t length = 0;
    for (int c = peek(parser); is_in_word(c) && length < LONGEST_WORD; c = char_at(parser, ++parser->at))
        word[length++] = (char)c;
    word[length] = '\0';
    return length && !is_in_word(char_at(parser, parser->at)) ? ASSAY_OK : fail_expecting(parser, what);
}

/* Takes up to `most` digits, and returns -1 if there is none. */
static int read_digits(struct parser *parser, int base, int most) {
    int value = -1;
    for (; most > 0; most--, parser->at++) {
        int c = char_at(parser, parser->at), lower = c | 0x20;
        int digit = c >= '0' && c <= '9' ? c - '0' : lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : base;
        if (digit >= base)
            break;
        value = (value < 0 ? 0 : value * base) + digit;
    }
    return value;
}

/* What follows a backslash; -1 if that is no escape. */
static int read_escape(struct parser *parser) {
    static const char LETTERS[] = "abfnrtv\\'\"?", MEANINGS[] = "\a\b\f\n\r\t\v\\'\"?";
    int c = char_at(parser, parser->at);
    if (c != 'x' && !is_one_of(c, LETTERS))
        return read_digits(parser, 8, 3);
    parser->at++;
    return c == 'x' ? read_digits(parser, 16, 2) : MEANINGS[strchr(LETTERS, c) - LETTERS];
}

/* Strings that follow each other are one. */
static assay_status read_string(struct parser *parser, struct bytes *string) {
    struct LIST_OF(uint8_t) bytes = {0};
    if (!is_one_of(peek(parser), "\"'"))
        return fail_expecting(parser, "a string");
    for (int quote; is_one_of(quote = peek(parser), "\"'");) {
        parser->at++;
        for (int c; (c = char_at(parser, parser->at++)) != quote;) {
            if (c == END || c == '\n')
                return FAIL(parser->error, ASSAY_BAD_FILE, "a string is left open");
            c = c == '\\' ? read_escape(parser) : c;
            if (c < 0 || c > UINT8_MAX)
                return FAIL(parser->error, ASSAY_BAD_FILE, "a string has a malformed escape");
            if (!LIST_PUSH(parser->arena, &bytes, (uint8_t)c))
                return fail_no_memory(parser->error);
        }
    }
    *string = (struct bytes){bytes.items, bytes.count};
    return ASSAY_OK;
}

/* ---- Fields ---- */

static const struct field *find_field(const struct field *fields, const char *name) {
    while (fields->name && strcmp(fields->name, name) != 0)
        fields++;
    return fields->name ? fields : NULL;
}

static assay_status parse_number(struct parser *parser, const struct field *field, struct protobuf_message *message) {
    char word[LONGEST_WORD + 1], *end;
    TRY(read_word(parser, "a number", word));
    errno = 0;
    if (field->kind == FIELD_INTEGER) {
        long long integer = strtoll(word, &end, 0);
        if (*end || errno)
            return FAIL(parser->error, ASSAY_BAD_FILE, "\"%s\" is not an integer of 64 bits", word);
        protobuf_put_integer(message, field->number, integer);
        return ASSAY_OK;
    }
    protobuf_put_float(message, field->number, strtof_l(word, &end, parser->c_locale));
    if (end == word || end[*end == 'f' || *end == 'F'])
        return FAIL(parser->error, ASSAY_BAD_FILE, "\"%s\" is not a number", word);
    return ASSAY_OK;
}

static assay_status parse_fields(struct parser *parser, const struct field *fields, int closer, int depth,
                                 struct protobuf_message *message);

static assay_status parse_message(struct parser *parser, const struct field *field, int depth,
                                  struct protobuf_message *message) {
    if (depth >= MAX_DEPTH)
        return FAIL(parser->error, ASSAY_BAD_FILE, "messages are nested more than %d deep", MAX_DEPTH);
    int closer = take(parser, '{') ? '}' : take(parser, '<') ? '>' : END;
    if (closer == END)
        return fail_expecting(parser, "\"{\"");
    struct protobuf_message inner = {.arena = parser->arena};
    TRY(parse_fields(parser, field->members, closer, depth + 1, &inner));
    if (field->kind != FIELD_SKIPPED)
        protobuf_put_message(message, field->number, &inner);
    return ASSAY_OK;
}

static assay_status parse_value(struct parser *parser, const struct field *field, int depth,
                                struct protobuf_message *message) {
    bool is_skipped = field->kind == FIELD_SKIPPED;
    if (field->kind == FIELD_MESSAGE || field->kind == FIELD_OPAQUE || (is_skipped && is_one_of(peek(parser), "{<")))
        return parse_message(parser, field, depth, message);
    if (field->kind == FIELD_INTEGER || field->kind == FIELD_FLOAT)
        return parse_number(parser, field, message);
    char word[LONGEST_WORD + 1];
    if (is_skipped && !is_one_of(peek(parser), "\"'"))
        return read_word(parser, "a value", word);
    struct bytes string = {0};
    TRY(read_string(parser, &string));
    if (!is_skipped)
        protobuf_put_bytes(message, field->number, string);
    return ASSAY_OK;
}

/* After its "[". */
static assay_status parse_list(struct parser *parser, const struct field *field, int depth,
                               struct protobuf_message *message) {
    if (take(parser, ']'))
        return ASSAY_OK;
    do {
        TRY(parse_value(parser, field, depth, message));
    } while (take(parser, ','));
    return take(parser, ']') ? ASSAY_OK : fail_expecting(parser, "\"]\"");
}

/* Without `fields`, every one is skipped. */
static assay_status parse_fields(struct parser *parser, const struct field *fields, int closer, int depth,
                                 struct protobuf_message *message) {
    static const struct field ANY = {.kind = FIELD_SKIPPED};
    while (!take(parser, closer)) {
        char name[LONGEST_WORD + 1];
        TRY(read_word(parser, closer == END ? "a field" : "a field or a closing bracket", name));
        const struct field *field = fields ? find_field(fields, name) : &ANY;
        if (!field)
            return FAIL(parser->error, ASSAY_BAD_FILE, "a Caffe2 net has no field \"%s\" here", name);
        if (!take(parser, ':') && !is_one_of(peek(parser), "{<["))
            return fail_expecting(parser, "\":\"");
        TRY(take(parser, '[') ? parse_list(parser, field, depth, message) : parse_value(parser, field, depth, message));
        if (!take(parser, ','))
            take(parser, ';');
    }
    return ASSAY_OK;
}

bool caffe2_is_text(struct bytes file) {
    struct parser parser = {.text = file};
    char name[LONGEST_WORD + 1];
    return read_word(&parser, "", name) == ASSAY_OK && find_field(NET_FIELDS, name) && is_one_of(peek(&parser), ":{<");
}

assay_status caffe2_encode_text(struct bytes text, struct arena *arena, struct bytes *encoded, assay_error *error) {
    struct parser parser = {
        .text = text, .line = 1, .arena = arena, .c_locale = newlocale(LC_ALL_MASK, "C", NULL), .error = error};
    if (!parser.c_locale)
        return fail_no_memory(error);
    struct protobuf_message net = {.arena = arena};
    assay_status status = parse_fields(&parser, NET_FIELDS, END, 0, &net);
    freelocale(parser.c_locale);
    if (status == ASSAY_OK)
        return protobuf_finish(&net, encoded, error);
    error_prefix(error, "line %zu", parser.line);
    return status;
}
