#include "formats/onnx/external.h"

#include "formats/foreign.h"
#include "formats/location.h"
#include "formats/onnx/fields.h"
#include "formats/protobuf.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum { POINTER_BYTES = 1024 }; /* a Git LFS pointer is shorter */

/* Leaves `value` without data if the key is absent. */
static assay_status find_entry(struct bytes tensor, const char *key, struct bytes *value, assay_error *error) {
    *value = (struct bytes){0};
    struct protobuf_reader reader = protobuf_open(tensor);
    for (struct protobuf_field entry; protobuf_next(&reader, &entry);) {
        if (!protobuf_is(&reader, &entry, TENSOR_EXTERNAL_DATA, WIRE_BYTES))
            continue;
        struct bytes entry_key, entry_value;
        TRY(protobuf_find(entry.bytes, ENTRY_KEY, &entry_key, "an external data entry", error));
        TRY(protobuf_find(entry.bytes, ENTRY_VALUE, &entry_value, "an external data entry", error));
        if (entry_key.length == strlen(key) && memcmp(entry_key.data, key, entry_key.length) == 0)
            *value = entry_value;
    }
    return protobuf_check(&reader, "a tensor", error);
}

/* Leaves `number` as it is if the key is absent. */
static assay_status find_number(struct bytes tensor, const char *key, uint64_t *number, assay_error *error) {
    struct bytes text;
    TRY(find_entry(tensor, key, &text, error));
    if (text.length)
        *number = 0;
    for (size_t i = 0; i < text.length; i++) {
        if (text.data[i] < '0' || text.data[i] > '9' || *number >= UINT64_MAX / 10)
            return FAIL(error, ASSAY_BAD_MODEL, "the %s of its external data is not a count of bytes", key);
        *number = *number * 10 + (uint64_t)(text.data[i] - '0');
    }
    return ASSAY_OK;
}

static assay_status map_once(struct external_files *files, const char *location, struct bytes **file,
                             assay_error *error) {
    *file = map_get(&files->by_location, location, strlen(location));
    if (*file)
        return ASSAY_OK;
    TRY(check_location(location, error));
    if (!files->model_path)
        return FAIL(error, ASSAY_BAD_FILE, "a model in memory has no folder in which to look for it");

    struct arena *arena = files->model->arena;
    const char *slash = strrchr(files->model_path, '/');
    int folder_length = slash ? (int)(slash + 1 - files->model_path) : 0;
    const char *path = arena_format(arena, "%.*s%s", folder_length, files->model_path, location);
    *file = ARENA_NEW(arena, struct bytes);
    if (!path || !*file)
        return fail_no_memory(error);
    if (access(path, F_OK) != 0 && errno == ENOENT)
        return FAIL(error, ASSAY_BAD_FILE, "it is missing; it belongs beside the model, at %s", path);
    TRY(check_links(path, NULL, files->model_path, error));
    TRY(file_map(path, *file, error));
    if (!LIST_PUSH(arena, &files->model->mappings, **file)) {
        file_unmap(*file);
        return fail_no_memory(error);
    }
    return map_put(&files->by_location, arena, location, strlen(location), *file) ? ASSAY_OK : fail_no_memory(error);
}

static assay_status find_in_file(struct external_files *files, const char *location, uint64_t offset, size_t length,
                                 struct bytes *data, assay_error *error) {
    struct bytes *file;
    TRY(map_once(files, location, &file, error));
    bool is_short = offset > file->length || length > file->length - offset;
    /* Weights may start with any bytes, so a signature counts only in a file that is suspect already. */
    if (is_short || (length > 0 && file->length < POINTER_BYTES))
        TRY(refuse_foreign(*file, "tensor data", error));
    if (is_short)
        return FAIL(error, ASSAY_BAD_FILE,
                    "it is truncated: it has %zu bytes, too short for the %zu that start at offset %" PRIu64,
                    file->length, length, offset);
    *data = (struct bytes){length ? file->data + offset : NULL, length};
    return ASSAY_OK;
}

assay_status external_data_find(struct external_files *files, struct bytes tensor, size_t length, struct bytes *data,
                                assay_error *error) {
    struct bytes text;
    uint64_t offset = 0, declared_length = length;
    TRY(find_entry(tensor, "location", &text, error));
    TRY(find_number(tensor, "offset", &offset, error));
    TRY(find_number(tensor, "length", &declared_length, error));
    if (text.length == 0 || memchr(text.data, '\0', text.length))
        return FAIL(error, ASSAY_BAD_MODEL, "its external data has no valid location");
    if (declared_length != length)
        return FAIL(error, ASSAY_BAD_MODEL, "its external data has length %" PRIu64 ", but its shape needs %zu bytes",
                    declared_length, length);
    const char *location = arena_string(files->model->arena, (const char *)text.data, text.length);
    if (!location)
        return fail_no_memory(error);
    assay_status status = find_in_file(files, location, offset, length, data, error);
    if (status != ASSAY_OK)
        error_prefix(error, "external data file \"%s\"", location);
    return status;
}
