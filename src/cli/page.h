/* The page of --html: the JSON document, inside the scripts of page/ that draw it. */
#ifndef CLI_PAGE_H
#define CLI_PAGE_H

#include "document.h"

/* Quits unless the page could be written there, which is better known before a long run. */
void page_check_path(const char *path);
void page_write(const struct json *root, const char *path);

#endif
