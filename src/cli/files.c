#include "files.h"

#include "../base/draft.h"
#include "terminal.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

bool path_exists(const char *path) {
    struct stat info;
    return stat(path, &info) == 0;
}

bool is_folder(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

/* Whether two paths lead to one regular file, or are the same path to none as yet. */
static bool is_same_file(const char *a, const char *b) {
    struct stat first, second;
    if (stat(a, &first) != 0 || stat(b, &second) != 0)
        return strcmp(a, b) == 0;
    return S_ISREG(first.st_mode) && first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

void refuse_clash(const char *flag, const char *path, const char *role, const char *other) {
    if (!path || !other)
        return;
    const char *equals = strchr(other, '=');
    if (is_same_file(path, other) || (equals && is_same_file(path, equals + 1)))
        quit(EXIT_BAD_INPUT, "%s %s would write over %s", flag, path, role);
}

void refuse_binary(const char *flag, const char *path) {
    struct stat info;
    FILE *file = path && stat(path, &info) == 0 && S_ISREG(info.st_mode) ? fopen(path, "rb") : NULL;
    if (!file)
        return;
    unsigned char start[4096];
    size_t length = fread(start, 1, sizeof start, file);
    fclose(file);
    for (size_t i = 0; i < length; i++)
        if (start[i] < '\t')
            quit(EXIT_BAD_INPUT, "%s %s would write over a binary file", flag, path);
}

bool is_library_name(const char *path) {
    return has_extension(path, ".so");
}

const char *path_join(const char *folder, const char *name) {
    size_t length = strlen(folder);
    return text("%s%s%s", folder, length == 0 || folder[length - 1] == '/' ? "" : "/", name);
}

const char *as_operand(const char *path) {
    return *path == '-' ? path_join(".", path) : path;
}

const char *file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *folder_of(const char *path) {
    int length = (int)(file_name(path) - path);
    return length ? text("%.*s", length, path) : ".";
}

void check_can_write(const char *path) {
    if (!draft_is_possible(path))
        quit_on_file(path, "write");
}

void write_file(const char *path, const void *bytes, size_t length) {
    (void)fflush(stdout); /* which the path may lead to */
    struct draft draft;
    bool is_written = draft_open(&draft, path, 0666) && write_all(draft.descriptor, bytes, length) &&
                      draft_sync(&draft) && draft_publish(&draft);
    draft_close(&draft);
    if (!is_written)
        quit_on_file(path, "write");
}

void make_folder(const char *path) {
    for (size_t length = 1; length <= strlen(path); length++) {
        if (path[length] && path[length] != '/')
            continue;
        const char *part = text("%.*s", (int)length, path);
        if (!is_folder(part) && mkdir(part, 0777) != 0 && !(errno == EEXIST && is_folder(part)))
            quit_on_file(part, "create this folder");
    }
}

/* An .npy header has no name for the types after bfloat16. */
const char *tensor_file_name(const char *stem, const assay_tensor *tensor) {
    return text("%s.%s", stem, tensor->dtype > ASSAY_BFLOAT16 ? "pb" : "npy");
}

const char *find_numbered_file(const char *folder, const char *stem, size_t number) {
    static const char *const extensions[] = {"npy", "pb"};
    for (size_t i = 0; i < COUNT_OF(extensions); i++) {
        const char *path = path_join(folder, text("%s_%zu.%s", stem, number, extensions[i]));
        if (path_exists(path))
            return path;
    }
    return NULL;
}

const char *read_ending(const char *path, size_t limit) {
    char *ending = keep(limit + 1, 1);
    FILE *file = fopen(path, "rb");
    if (!file)
        return ending;
    if (fseek(file, -(long)limit, SEEK_END) != 0)
        rewind(file);
    size_t length = fread(ending, 1, limit, file);
    fclose(file);
    while (length > 0 && (ending[length - 1] == '\n' || ending[length - 1] == '\r'))
        ending[--length] = '\0';
    return ending;
}
