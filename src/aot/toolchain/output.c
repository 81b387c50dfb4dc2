#include "aot/toolchain/output.h"

#include "aot/text.h"
#include "base/draft.h"
#include "base/path.h"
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

enum { ADDED_FILES = 2 }; /* the Makefile and the manifest */

struct output {
    const struct generation_request *request;
    struct generated_code *code;
    struct arena *arena;
    const char *path;
    const char *home;    /* the folder that the staging folder lies in */
    const char *staging; /* private; NULL where drafts will do */
    struct draft *drafts;
    size_t draft_count;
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

typedef assay_status file_writer(const char *path, const struct bytes *pieces, size_t piece_count, assay_error *error);

static assay_status write_files(const struct output *output, const char *folder, file_writer *write_file,
                                assay_error *error) {
    for (size_t i = 0; i < output->code->files.count; i++) {
        const struct generated_file *file = &output->code->files.items[i];
        const char *path;
        TRY(join(output, folder, file->name, &path, error));
        TRY(write_file(path, file->pieces.items, file->pieces.count, error));
    }
    return ASSAY_OK;
}

/* Files that belong together all reach the disk before the first is published. */
static assay_status add_draft(struct output *output, const char *path, unsigned mode, const struct bytes *pieces,
                              size_t piece_count, assay_error *error) {
    struct draft *draft = &output->drafts[output->draft_count++];
    bool is_written = draft_open(draft, path, mode);
    for (size_t i = 0; is_written && i < piece_count; i++)
        is_written = write_all(draft->descriptor, pieces[i].data, pieces[i].length);
    return is_written && draft_sync(draft) ? ASSAY_OK : fail_system(error, "write");
}

static assay_status add_file_draft(struct output *output, const struct generated_file *file, assay_error *error) {
    const char *path;
    TRY(join(output, output->home, file->name, &path, error));
    return add_draft(output, path, 0666, file->pieces.items, file->pieces.count, error);
}

static assay_status publish_drafts(const struct output *output, assay_error *error) {
    for (size_t i = 0; i < output->draft_count; i++)
        if (!draft_publish(&output->drafts[i]))
            return fail_system(error, "write");
    return ASSAY_OK;
}

/* Refuses a file that is there, unless it is a model's header. */
static assay_status check_replaceable(const char *path, const char *name, assay_error *error) {
    struct bytes header = {0};
    if (!exists(path))
        return ASSAY_OK;
    if (has_extension(name, ".h") && file_map(path, &header, error) == ASSAY_NO_RESOURCES)
        return ASSAY_NO_RESOURCES;
    const uint8_t *line_end = header.length ? memchr(header.data, '\n', header.length) : NULL;
    bool is_ours = line_end && memmem(header.data, (size_t)(line_end - header.data), HEADER_MARK, strlen(HEADER_MARK));
    file_unmap(&header);
    if (is_ours)
        return ASSAY_OK;
    return FAIL(error, ASSAY_BAD_FILE, "%s is in the way, and may be yours; choose another place or name", name);
}

/* ---- A library ---- */

static assay_status add_library_draft(struct output *output, const char *built, assay_error *error) {
    struct bytes library;
    TRY(file_map(built, &library, error));
    unsigned mode = output_kind_of(output->path) == OUTPUT_SHARED_LIBRARY ? 0777 : 0666;
    assay_status status = add_draft(output, output->path, mode, &library, 1, error);
    file_unmap(&library);
    return status;
}

/* The library is published last, so that whatever waits for it finds its header. */
static assay_status write_library(struct output *output, const struct tools *tools, assay_error *error) {
    const char *header_name = output->code->files.items[0].name, *header, *library;
    enum output_kind kind = output_kind_of(output->path);
    TRY(join(output, output->home, header_name, &header, error));
    TRY(join(output, output->staging, kind == OUTPUT_SHARED_LIBRARY ? "library.so" : "library.a", &library, error));
    TRY(check_replaceable(header, header_name, error));
    TRY(write_files(output, output->staging, file_create, error));
    TRY(tools_build(tools, output->code, output->staging, kind, library, output->arena, error));
    if (!exists(library))
        return FAIL(error, ASSAY_BAD_ARGUMENT, "\"%s\" made no library",
                    kind == OUTPUT_SHARED_LIBRARY ? tools->compiler : tools->archiver);
    TRY(add_file_draft(output, &output->code->files.items[0], error));
    TRY(add_library_draft(output, library, error));
    return publish_drafts(output, error);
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
    assay_status status = file_map(path, &manifest, error);
    if (status != ASSAY_OK)
        return status == ASSAY_NO_RESOURCES ? status : ASSAY_OK;
    bool read = read_names(manifest, output->arena, earlier);
    file_unmap(&manifest);
    return read ? ASSAY_OK : fail_no_memory(error);
}

static bool is_generated(const struct output *output, const char *name) {
    for (size_t i = 0; i < output->code->files.count; i++)
        if (strcmp(output->code->files.items[i].name, name) == 0)
            return true;
    return false;
}

/* No call replaces several files at once, so a mark keeps make from building a mixture. */
static assay_status replace_files(const struct output *output, const struct names *earlier, assay_error *error) {
    const char *mark, **paths = ARENA_ARRAY(output->arena, const char *, earlier->count);
    if (!paths)
        return fail_no_memory(error);
    for (size_t i = 0; i < earlier->count; i++)
        TRY(join(output, output->home, earlier->items[i], &paths[i], error));
    TRY(join(output, output->home, UNFINISHED_MARK, &mark, error));
    if (!exists(mark))
        TRY(file_create(mark, NULL, 0, error));
    for (size_t i = 0; i < earlier->count; i++)
        if (!is_generated(output, earlier->items[i]) && !is_folder(paths[i]) && unlink(paths[i]) != 0 &&
            errno != ENOENT)
            return fail_system(error, "remove an earlier file");
    TRY(publish_drafts(output, error));
    return unlink(mark) == 0 ? ASSAY_OK : fail_system(error, "write");
}

/* The manifest, which is the last file, is published first. So at any moment it lists all that is ours. */
static assay_status update_folder(struct output *output, struct bytes manifest, assay_error *error) {
    struct names earlier = {0}, coming = {0};
    const char *path;
    TRY(find_earlier_files(output, &earlier, error));
    if (!read_names(manifest, output->arena, &coming))
        return fail_no_memory(error);
    for (size_t i = 0; i < coming.count; i++) {
        TRY(join(output, output->home, coming.items[i], &path, error));
        if (!holds(&earlier, coming.items[i]))
            TRY(check_replaceable(path, coming.items[i], error));
    }
    for (size_t i = output->code->files.count; i-- > 0;)
        TRY(add_file_draft(output, &output->code->files.items[i], error));
    return replace_files(output, &earlier, error);
}

static assay_status write_folder(struct output *output, const struct tools *tools, assay_error *error) {
    struct text manifest = {.arena = output->arena};
    TRY(add_makefile(output->request, tools, output->arena, output->code, error));
    TRY(add_manifest(output, &manifest, error));
    if (!output->staging)
        return update_folder(output, (struct bytes){(const uint8_t *)manifest.data, manifest.length}, error);
    const char *folder;
    TRY(join(output, output->staging, "folder", &folder, error));
    if (mkdir(folder, 0777) != 0)
        return fail_system(error, "write");
    TRY(write_files(output, folder, file_write, error));
    return rename(folder, output->path) == 0 ? ASSAY_OK : fail_system(error, "write");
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
    struct draft *drafts = ARENA_ARRAY(arena, struct draft, code->files.count + ADDED_FILES);
    if (!staging || !drafts)
        return fail_no_memory(error);
    bool is_staged = !is_folder(path);
    if (is_staged && !mkdtemp(staging))
        return fail_system(error, "write");
    struct output output = {request, code, arena, path, home, is_staged ? staging : NULL, drafts, 0};
    assay_status status = is_library ? write_library(&output, tools, error) : write_folder(&output, tools, error);
    for (size_t i = 0; i < output.draft_count; i++)
        draft_close(&drafts[i]);
    if (is_staged)
        remove_folder(staging);
    return status;
}
