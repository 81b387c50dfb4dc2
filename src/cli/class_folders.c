#include "class_folders.h"

#include "files.h"
#include "terminal.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

static int by_bytes(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

bool is_meant_as_picture(const char *path) {
    static const char *const extensions[] = {".png", ".jpg", ".jpeg", ".ppm", ".pgm"};
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        if (has_extension(path, extensions[i]))
            return true;
    return assay_is_image(path);
}

struct words list_folder(const char *folder, bool (*is_wanted)(const char *), struct strays *strays) {
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, by_bytes);
    if (count < 0)
        quit_on_file(folder, "list this folder");
    struct words paths = {keep((size_t)count, sizeof *paths.items), 0};
    for (int i = 0; i < count; i++) {
        const char *path = path_join(folder, entries[i]->d_name);
        if (is_wanted(path))
            paths.items[paths.count++] = path;
        else if (strays->count++ == 0)
            strays->first = path;
        free(entries[i]);
    }
    free((void *)entries);
    return paths;
}

static int32_t class_number(struct words classes, const char *folder) {
    for (size_t i = 0; i < classes.count; i++)
        if (strcmp(classes.items[i], file_name(folder)) == 0)
            return (int32_t)i;
    quit(EXIT_BAD_INPUT, "%s: the training data has no class \"%s\"", folder, file_name(folder));
}

struct class_folders list_class_folders(const char *root, struct words known) {
    struct strays strays = {0};
    struct words folders = list_folder(root, is_folder, &strays), *contents = keep(folders.count, sizeof *contents);
    struct words names = {keep(folders.count, sizeof *names.items), folders.count};
    size_t total = 0;
    for (size_t i = 0; i < folders.count; i++) {
        names.items[i] = file_name(folders.items[i]);
        contents[i] = list_folder(folders.items[i], is_meant_as_picture, &strays);
        total += contents[i].count;
        if (contents[i].count == 0)
            warn("%s holds no pictures", folders.items[i]);
    }
    if (total == 0)
        quit(EXIT_BAD_INPUT, "%s must hold a folder for each class, with PNG, JPEG, PPM or PGM pictures in it", root);
    if (strays.count > 0)
        warn("passing over %s that cannot be a picture of a class, such as %s", counted(strays.count, "file"),
             strays.first);

    struct class_folders found = {known.count ? known : names, {keep(total, sizeof(char *)), 0}, NULL};
    assay_error error;
    check(assay_tensor_create(ASSAY_INT32, &(assay_shape){1, {(int64_t)total}}, &found.labels, &error), &error);
    for (size_t i = 0; i < folders.count; i++) {
        int32_t number = class_number(found.classes, folders.items[i]);
        for (size_t j = 0; j < contents[i].count; j++) {
            ((int32_t *)found.labels->data)[found.pictures.count] = number;
            found.pictures.items[found.pictures.count++] = contents[i].items[j];
        }
    }
    return found;
}
