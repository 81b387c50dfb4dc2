#include "page.h"

#include "files.h"
#include "terminal.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

extern const char PAGE_TEMPLATE[];
static const char PLACE_OF_REPORT[] = "REPORT_GOES_HERE";

void page_check_path(const char *path) {
    if (!*path || strcmp(path, "-") == 0 || is_folder(path))
        quit(EXIT_BAD_INPUT, "--html needs the name of a file, such as report.html, not \"%s\"", path);
    if (access(path_exists(path) ? path : folder_of(path), W_OK) != 0)
        quit_on_file(path, "write");
}

/* In JSON a `<` can only be part of a string. Without any, no name can end the script element that holds it. */
static void put_escaped(const char *json, FILE *file) {
    for (; *json; json++)
        if (*json == '<')
            fputs("\\u003c", file);
        else
            fputc(*json, file);
}

static bool put_page(const struct json *root, FILE *file) {
    const char *place = strstr(PAGE_TEMPLATE, PLACE_OF_REPORT);
    char *json = document_text(root);
    fwrite(PAGE_TEMPLATE, 1, (size_t)(place - PAGE_TEMPLATE), file);
    put_escaped(json, file);
    fputs(place + strlen(PLACE_OF_REPORT), file);
    free(json);
    bool written = !ferror(file);
    return fclose(file) == 0 && written;
}

void page_write(const struct json *root, const char *path) {
    struct stat info;
    bool in_place = lstat(path, &info) == 0 && !S_ISREG(info.st_mode); /* a link or a device is not to be replaced */
    const char *draft = in_place ? path : text("%s.%ld.tmp", path, (long)getpid());
    FILE *file = fopen(draft, "w");
    if (file && put_page(root, file) && (in_place || rename(draft, path) == 0))
        return;
    int cause = errno;
    if (file && !in_place)
        unlink(draft);
    errno = cause;
    quit_on_file(path, "write");
}
