#include "formats/nnpackage.h"

#include "base/file.h"
#include "formats/location.h"

#include <unistd.h>

#ifdef ASSAY_HAVE_JANSSON
#include <errno.h>
#include <jansson.h>

static assay_status first_model(const json_t *manifest, struct arena *arena, const char **name, assay_error *error) {
    const char *first = json_string_value(json_array_get(json_object_get(manifest, "models"), 0));
    if (!first)
        return FAIL(error, ASSAY_BAD_FILE, "it lists no models");
    if (json_array_size(json_object_get(manifest, "model-connect")))
        return FAIL(error, ASSAY_UNSUPPORTED, "a package of connected models is not supported; open them one by one");
    TRY(check_location(first, error));
    *name = arena_format(arena, "%s", first);
    return *name ? ASSAY_OK : fail_no_memory(error);
}

static assay_status parse_manifest(struct bytes text, struct arena *arena, const char **name, assay_error *error) {
    json_error_t fault;
    errno = 0;
    json_t *manifest = json_loadb(text.data ? (const char *)text.data : "", text.length, 0, &fault);
    if (errno == ENOMEM) { /* Jansson may go on, without a character that it found no room for */
        json_decref(manifest);
        return fail_no_memory(error);
    }
    if (!manifest)
        return FAIL(error, ASSAY_BAD_FILE, "line %d is not JSON: %s", fault.line, fault.text);
    assay_status status = first_model(manifest, arena, name, error);
    json_decref(manifest);
    return status;
}
#else
static assay_status parse_manifest(struct bytes text, struct arena *arena, const char **name, assay_error *error) {
    (void)text, (void)arena, (void)name;
    return FAIL(error, ASSAY_UNSUPPORTED,
                "this build cannot read it: install libjansson-dev and build again, or name the model's own file");
}
#endif

static const char MANIFEST[] = "metadata/MANIFEST";

static assay_status read_manifest(const char *path, struct arena *arena, const char **name, assay_error *error) {
    struct bytes text;
    TRY(file_map(path, &text, error));
    assay_status status = parse_manifest(text, arena, name, error);
    file_unmap(&text);
    return status;
}

assay_status nnpackage_resolve(const char **path, struct arena *arena, assay_error *error) {
    const char *manifest = arena_format(arena, "%s/%s", *path, MANIFEST), *name = NULL;
    if (!manifest)
        return fail_no_memory(error);
    if (!**path || access(manifest, F_OK) != 0)
        return ASSAY_OK;
    assay_status status = read_manifest(manifest, arena, &name, error);
    if (status != ASSAY_OK) {
        error_prefix(error, "%s", MANIFEST);
        return status;
    }
    const char *model = arena_format(arena, "%s/%s", *path, name);
    if (!model)
        return fail_no_memory(error);
    if (access(model, F_OK) != 0)
        return FAIL(error, ASSAY_BAD_FILE, "the package lacks \"%s\", which its manifest lists", name);
    status = check_links(model, *path, manifest, error);
    if (status != ASSAY_OK)
        error_prefix(error, "its model \"%s\"", name);
    *path = model;
    return status;
}
