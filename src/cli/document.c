#include "document.h"

#include "files.h"
#include "terminal.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

struct item {
    enum { OBJECT, ARRAY, STRING, REAL, INTEGER, BOOLEAN } kind;
    const char *string;
    double real;
    int64_t integer;
};

#ifdef ASSAY_HAVE_JANSSON

#include <jansson.h>

static json_t *create(struct item item) {
    switch (item.kind) {
    case OBJECT:
        return json_object();
    case ARRAY:
        return json_array();
    case STRING:
        return item.string ? json_string(valid_utf8(item.string)) : json_null();
    case REAL:
        return json_real(item.real);
    case INTEGER:
        return json_integer(item.integer);
    default:
        return json_boolean(item.integer);
    }
}

static struct json *add(struct json *parent, const char *key, struct item item) {
    if (!parent)
        return NULL;
    json_t *container = (json_t *)parent, *value = create(item);
    if (key ? json_object_set_new(container, valid_utf8(key), value) : json_array_append_new(container, value))
        quit_out_of_memory();
    return (struct json *)value;
}

struct json *document_start(void) {
    json_t *root = json_object();
    if (!root)
        quit_out_of_memory();
    return (struct json *)root;
}

/* For ASCII characters that JSON has only within strings. */
static const char *escaped(const char *json, char unwanted) {
    const char *escape = text("\\u%04x", (unsigned)unwanted);
    size_t length = 0;
    for (const char *letter = json; *letter; letter++)
        length += *letter == unwanted ? strlen(escape) : 1;
    char *result = keep(length + 1, 1), *end = result;
    for (; *json; json++)
        if (*json == unwanted)
            end = stpcpy(end, escape);
        else
            *end++ = *json;
    return result;
}

static const char *dump(const struct json *root, size_t layout, const char *ending) {
    size_t length = json_dumpb((const json_t *)root, NULL, 0, layout | JSON_ENSURE_ASCII);
    char *dumped = keep(length + strlen(ending) + 1, 1);
    if (length == 0 || json_dumpb((const json_t *)root, dumped, length, layout | JSON_ENSURE_ASCII) != length)
        quit_out_of_memory();
    stpcpy(dumped + length, ending);
    return strchr(dumped, '\177') ? escaped(dumped, '\177') : dumped; /* the one control that Jansson lets through */
}

const char *document_text(const struct json *root) {
    return escaped(dump(root, JSON_COMPACT, ""), '<');
}

static void write_document(const struct json *root, const char *path) {
    const char *dumped = dump(root, JSON_INDENT(2), "\n");
    if (strcmp(path, "-") == 0)
        (void)fputs(dumped, stdout); /* flush_results looks for failures */
    else
        write_file(path, dumped, strlen(dumped));
}

void document_finish(struct json *root, const char *path) {
    if (path)
        write_document(root, path);
    json_decref((json_t *)root);
}

struct json *find_item(struct json *parent, const char *key, size_t index) {
    return (struct json *)json_array_get(json_object_get((json_t *)parent, key), index);
}

#else

static struct json *add(struct json *parent, const char *key, struct item item) {
    (void)key, (void)item;
    return parent;
}

struct json *document_start(void) {
    quit(EXIT_BAD_INPUT, "this build cannot write JSON or a page: install libjansson-dev and rebuild");
}

const char *document_text(const struct json *root) {
    (void)root;
    return NULL;
}

void document_finish(struct json *root, const char *path) {
    (void)root, (void)path;
}

struct json *find_item(struct json *parent, const char *key, size_t index) {
    (void)key, (void)index;
    return parent;
}

#endif

struct json *add_object(struct json *parent, const char *key) {
    return add(parent, key, (struct item){.kind = OBJECT});
}

struct json *add_array(struct json *parent, const char *key) {
    return add(parent, key, (struct item){.kind = ARRAY});
}

void add_string(struct json *parent, const char *key, const char *value) {
    add(parent, key, (struct item){.kind = STRING, .string = value});
}

void add_real(struct json *parent, const char *key, double value) {
    if (isnan(value))
        add_string(parent, key, "NaN");
    else if (isinf(value))
        add_string(parent, key, value > 0 ? "Infinity" : "-Infinity");
    else
        add(parent, key, (struct item){.kind = REAL, .real = value});
}

void add_integer(struct json *parent, const char *key, int64_t value) {
    add(parent, key, (struct item){.kind = INTEGER, .integer = value});
}

void add_bool(struct json *parent, const char *key, bool value) {
    add(parent, key, (struct item){.kind = BOOLEAN, .integer = value});
}

void add_shape(struct json *parent, const char *key, const assay_shape *shape) {
    if (shape->rank < 0) {
        add_string(parent, key, NULL);
        return;
    }
    struct json *dims = add_array(parent, key);
    for (int axis = 0; axis < shape->rank; axis++)
        add_integer(dims, NULL, shape->dims[axis]);
}

struct json *add_tensor_type(struct json *array, const char *name, assay_dtype dtype, const assay_shape *shape) {
    struct json *entry = add_object(array, NULL);
    add_string(entry, "name", name);
    add_string(entry, "dtype", assay_dtype_name(dtype));
    add_shape(entry, "shape", shape);
    return entry;
}
