/* The JSON document of --json and --html. Without those flags the root is NULL, and adding to NULL does nothing. */
#ifndef CLI_DOCUMENT_H
#define CLI_DOCUMENT_H

#include <assay/assay.h>

/* An object or an array. */
struct json;

struct json *document_start(void);
/* On one line, in ASCII, and without a `<`, so that no name can end the script element that holds it. */
const char *document_text(const struct json *root);
/* Writes the document, to standard output if the path is "-" and nowhere if it is NULL, and releases it. */
void document_finish(struct json *root, const char *path);

/* Item `index` of the array under that key. */
struct json *find_item(struct json *parent, const char *key, size_t index);

/* The key is NULL where the parent is an array. */
struct json *add_object(struct json *parent, const char *key);
struct json *add_array(struct json *parent, const char *key);
/* NULL gives null. */
void add_string(struct json *parent, const char *key, const char *value);
/* JSON has no numbers for "NaN", "Infinity" and "-Infinity", so they become these strings. */
void add_real(struct json *parent, const char *key, double value);
void add_integer(struct json *parent, const char *key, int64_t value);
void add_bool(struct json *parent, const char *key, bool value);
/* An open dimension is -1, and an open rank null. */
void add_shape(struct json *parent, const char *key, const assay_shape *shape);
/* An object with `name`, `dtype` and `shape`, added to an array. */
struct json *add_tensor_type(struct json *array, const char *name, assay_dtype dtype, const assay_shape *shape);

#endif
