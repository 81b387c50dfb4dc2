#include "formats/caffe2/pair.h"

#include <dirent.h>
#include <string.h>
#include <unistd.h>

static const char *const EXTENSIONS[] = {".pb", ".pbtxt"};

/* What stands in a predict net's name, and in its place in the init net's. The last fits any name, at its end. */
static const struct naming {
    const char *predict, *init;
} NAMINGS[] = {{"predict", "init"}, {"predict_net", "init"}, {"predict", "init_net"},
               {"pred", "init"},    {"exec", "init"},        {"_net", "_init_net"},
               {"", "_init"}};

/* NULL if it does not occur. */
static const char *last_occurrence(const char *stem, const char *part) {
    for (size_t end = strlen(stem) + 1, length = strlen(part); end-- > length;)
        if (memcmp(stem + end - length, part, length) == 0)
            return stem + end - length;
    return NULL;
}

assay_status caffe2_find_init_net(const char *predict_path, struct arena *arena, const char **init_path,
                                  assay_error *error) {
    const char *slash = strrchr(predict_path, '/'), *name = slash ? slash + 1 : predict_path;
    const char *dot = strrchr(name, '.'), *extension = dot ? dot : name + strlen(name);
    const char *stem = arena_string(arena, name, (size_t)(extension - name));
    if (!stem)
        return fail_no_memory(error);
    for (const struct naming *naming = NAMINGS; naming < NAMINGS + COUNT_OF(NAMINGS); naming++) {
        const char *part = last_occurrence(stem, naming->predict);
        for (size_t i = 0; part && i <= COUNT_OF(EXTENSIONS); i++) {
            *init_path = arena_format(arena, "%.*s%s%s%s", (int)(name - predict_path + (part - stem)), predict_path,
                                      naming->init, part + strlen(naming->predict), i ? EXTENSIONS[i - 1] : extension);
            if (!*init_path)
                return fail_no_memory(error);
            if (access(*init_path, F_OK) == 0)
                return ASSAY_OK;
        }
    }
    *init_path = NULL;
    return ASSAY_OK;
}

/* Under another name than the usual, a predict net is known by having an init net. */
static assay_status find_only_pair(DIR *folder, const char **path, struct arena *arena, assay_error *error) {
    const char *found = NULL;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const char *file = arena_format(arena, "%s/%s", *path, entry->d_name), *init_path;
        if (!file)
            return fail_no_memory(error);
        TRY(caffe2_find_init_net(file, arena, &init_path, error));
        if (init_path && found)
            return FAIL(error, ASSAY_BAD_FILE, "the folder holds several Caffe2 predict nets: name one of them");
        found = init_path ? file : found;
    }
    *path = found ? found : *path;
    return ASSAY_OK;
}

assay_status caffe2_resolve_folder(const char **path, struct arena *arena, assay_error *error) {
    for (size_t i = 0; i < COUNT_OF(EXTENSIONS) && **path; i++) {
        const char *file = arena_format(arena, "%s/predict_net%s", *path, EXTENSIONS[i]);
        if (!file)
            return fail_no_memory(error);
        if (access(file, F_OK) == 0) {
            *path = file;
            return ASSAY_OK;
        }
    }
    DIR *folder = opendir(*path);
    if (!folder)
        return ASSAY_OK;
    assay_status status = find_only_pair(folder, path, arena, error);
    closedir(folder);
    return status;
}
