#include "page.h"

#include "files.h"
#include "terminal.h"

#include <string.h>

extern const char PAGE_TEMPLATE[];
static const char PLACE_OF_REPORT[] = "REPORT_GOES_HERE";

void page_check_path(const char *path) {
    if (!*path || strcmp(path, "-") == 0 || is_folder(path))
        quit(EXIT_BAD_INPUT, "--html needs the name of a file, such as report.html, not \"%s\"", path);
    check_can_write(path);
}

void page_write(const struct json *root, const char *path) {
    const char *place = strstr(PAGE_TEMPLATE, PLACE_OF_REPORT);
    const char *page = text("%.*s%s%s", (int)(place - PAGE_TEMPLATE), PAGE_TEMPLATE, document_text(root),
                            place + strlen(PLACE_OF_REPORT));
    write_file(path, page, strlen(page));
}
