#include "aot/toolchain/output.h"

#include "aot/text.h"
#include "base/process.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Lists, one a line, the files of a folder that are Assay's to replace: those it wrote, and those that make will. */
static const char MANIFEST[] = ".assay-files";
/* Is on the first line of a model's header. */
static const char HEADER_MARK[] = "compiled by Assay";

struct output {
    const struct generation_request *request;
    struct generated_code *code;
    struct arena *arena;
    const char *path;
    const char *home;    /* the folder that the staging folder lies in */
    const char *staging; /* private */
};

enum output_kind output_kind_of(const char *path) {
    return has_extension(path, ".so")  ? OUTPUT_SHARED_LIBRARY
           : has_extension(path, ".a") ? OUTPUT_STATIC_LIBRARY
                                       : OUTPUT_FOLDER;
}

static bool is_folder(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

static bool exists(const char *path) {
    struct stat info;
    return lstat(path, &info) == 0;
}

static assay_status join(const struct output *output, const char *folder, const char *name, const char **path,
                         assay_error *error) {
    *path = arena_format(output->arena, "%s/%s", folder, name);
    return *path ? ASSAY_OK : fail_no_memory(error);
}

static assay_status write_files(const struct output *output, const char *folder, assay_error *error) {
    for (size_t i = 0; i < output->code->files.count; i++) {
        const struct generated_file *file = &output->code->files.items[i];
        const char *path;
        TRY(join(output, folder, file->name, &path, error));
        TRY(file_create(path, file->pieces.items, file->pieces.count, error));
    }
    return ASSAY_OK;
}

static assay_status move(const char *from, const char *to, assay_error *error) {
    return rename(from, to) == 0 ? ASSAY_OK : fail_system(error, "write");
}

static assay_status move_home(const struct output *output, const char *name, assay_error *error) {
    const char *from, *to;
    TRY(join(output, output->staging, name, &from, error));
    TRY(join(output, output->home, name, &to, error));
    return move(from, to, error);
}

static assay_status refuse_to_replace(const char *name, assay_error *error) {
    return FAIL(error, ASSAY_BAD_FILE, "%s is in the way, and may be yours; choose another place or name", name);
}

/* ---- A library ---- */

static bool is_model_header(const char *path) {
    struct bytes header;
    if (file_map(path, &header, NULL) != ASSAY_OK || header.length == 0)
        return false;
    const uint8_t *line_end = memchr(header.data, '\n', header.length);
    bool is_ours = line_end && memmem(header.data, (size_t)(line_end - header.data), HEADER_MARK, strlen(HEADER_MARK));
    file_unmap(&header);
    return is_ours;
}

static assay_status write_library(const struct output *output, const struct tools *tools, assay_error *error) {
    const char *header_name = output->code->files.items[0].name, *header, *library;
    enum output_kind kind = output_kind_of(output->path);
    TRY(join(output, output->home, header_name, &header, error));
    TRY(join(output, output->staging, kind == OUTPUT_SHARED_LIBRARY ? "library.so" : "library.a", &library, error));
    if (exists(header) && !is_model_header(header))
        return refuse_to_replace(header_name, error);
    TRY(write_files(output, output->staging, error));
    TRY(tools_build(tools, output->code, output->staging, kind, library, output->arena, error));
    if (!exists(library))
        return FAIL(error, ASSAY_BAD_ARGUMENT, "\"%s\" made no library",
                    kind == OUTPUT_SHARED_LIBRARY ? tools->compiler : tools->archiver);
    TRY(move(library, output->path, error));
    return move_home(output, header_name, error);
}

/* ---- A folder ---- */

static assay_status add_manifest(const struct output *output, struct text *manifest, assay_error *error) {
    struct generated_code *code = output->code;
    text_print(manifest, "%s\nlib%s.a\nlib%s.so\n", MANIFEST, output->request->name, output->request->name);
    for (size_t i = 0; i < code->files.count; i++) {
        const char *name = code->files.items[i].name;
        text_print(manifest, "%s\n", name);
        if (has_extension(name, ".c"))
            text_print(manifest, "%.*so\n", (int)strlen(name) - 1, name);
    }
    struct generated_file file = {.name = MANIFEST};
    struct bytes whole = {(const uint8_t *)manifest->data, manifest->length};
    bool added = !manifest->out_of_memory && LIST_PUSH(output->arena, &file.pieces, whole) &&
                 LIST_PUSH(output->arena, &code->files, file);
    return added ? ASSAY_OK : fail_no_memory(error);
}

struct names LIST_OF(const char *);

/* Only plain names count, so that no manifest reaches outside its folder. */
static bool read_names(struct bytes manifest, struct arena *arena, struct names *names) {
    char *lines = arena_string(arena, (const char *)manifest.data, manifest.length), *rest = NULL;
    for (char *name = lines ? strtok_r(lines, "\n", &rest) : NULL; name; name = strtok_r(NULL, "\n", &rest))
        if (!strchr(name, '/') && !LIST_PUSH(arena, names, name))
            return false;
    return lines;
}

static bool holds(const struct names *names, const char *name) {
    for (size_t i = 0; i < names->count; i++)
        if (strcmp(names->items[i], name) == 0)
            return true;
    return false;
}

static assay_status find_earlier_files(const struct output *output, struct names *earlier, assay_error *error) {
    const char *path;
    struct bytes manifest;
    TRY(join(output, output->home, MANIFEST, &path, error));
    if (file_map(path, &manifest, NULL) != ASSAY_OK)
        return ASSAY_OK;
    bool read = read_names(manifest, output->arena, earlier);
    file_unmap(&manifest);
    return read ? ASSAY_OK : fail_no_memory(error);
}

/* The manifest, which is the last file, is moved first. So at any moment it lists all that is ours. */
static assay_status update_folder(const struct output *output, struct bytes manifest, assay_error *error) {
    struct names earlier = {0}, coming = {0};
    const char *path;
    TRY(find_earlier_files(output, &earlier, error));
    if (!read_names(manifest, output->arena, &coming))
        return fail_no_memory(error);
    for (size_t i = 0; i < coming.count; i++) {
        TRY(join(output, output->home, coming.items[i], &path, error));
        if (exists(path) && !holds(&earlier, coming.items[i]) && !(has_extension(path, ".h") && is_model_header(path)))
            return refuse_to_replace(coming.items[i], error);
    }
    TRY(write_files(output, output->staging, error));
    for (size_t i = 0; i < earlier.count; i++) {
        TRY(join(output, output->home, earlier.items[i], &path, error));
        if (strcmp(earlier.items[i], MANIFEST) != 0 && !is_folder(path) && unlink(path) != 0 && errno != ENOENT)
            return fail_system(error, "remove an earlier file");
    }
    for (size_t i = output->code->files.count; i-- > 0;)
        TRY(move_home(output, output->code->files.items[i].name, error));
    return ASSAY_OK;
}

static assay_status write_folder(const struct output *output, const struct tools *tools, assay_error *error) {
    struct text manifest = {.arena = output->arena};
    TRY(add_makefile(output->request, tools, output->arena, output->code, error));
    TRY(add_manifest(output, &manifest, error));
    if (is_folder(output->path))
        return update_folder(output, (struct bytes){(const uint8_t *)manifest.data, manifest.length}, error);
    const char *folder;
    TRY(join(output, output->staging, "folder", &folder, error));
    if (mkdir(folder, 0777) != 0)
        return fail_system(error, "write");
    TRY(write_files(output, folder, error));
    return move(folder, output->path, error);
}

/* ---- Either ---- */

/* The output if it is a folder already, and otherwise its parent. It starts so that no tool takes it for a flag. */
static const char *find_home(const char *path, struct arena *arena) {
    size_t length = strlen(path);
    if (!is_folder(path)) {
        while (length > 1 && path[length - 1] == '/')
            length--;
        while (length > 0 && path[length - 1] != '/')
            length--;
    }
    const char *start = *path == '/' ? "" : length ? "./" : ".";
    return arena_format(arena, "%s%.*s", start, (int)(length - (length > 0 && path[length - 1] == '/')), path);
}

assay_status output_write(const struct generation_request *request, const struct tools *tools,
                          struct generated_code *code, const char *path, struct arena *arena, assay_error *error) {
    bool is_library = output_kind_of(path) != OUTPUT_FOLDER;
    if (is_library && is_folder(path))
        return FAIL(error, ASSAY_BAD_FILE, "this is a folder, but its name is that of a library");
    if (!is_library && !is_folder(path) && exists(path))
        return FAIL(error, ASSAY_BAD_FILE, "this is a file, but only a name that ends in .so or .a stands for one");
    const char *home = find_home(path, arena);
    char *staging = home ? arena_format(arena, "%s/.assay-XXXXXX", home) : NULL;
    if (!staging)
        return fail_no_memory(error);
    if (!mkdtemp(staging))
        return fail_system(error, "write");
    const struct output output = {request, code, arena, path, home, staging};
    assay_status status = is_library ? write_library(&output, tools, error) : write_folder(&output, tools, error);
    remove_folder(staging);
    return status;
}
