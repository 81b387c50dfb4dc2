#include "labels.h"

#include "terminal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char DIGITS[] = "0123456789", BLANKS[] = " \t";

/* Without a byte order mark, and without blank lines at the end. */
static char *read_text(const char *path) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    FILE *file = fopen(path, "r");
    if (!file)
        quit_on_file(path, "open");
    char *contents = NULL;
    size_t capacity = 0;
    ssize_t length = getdelim(&contents, &capacity, '\0', file);
    if (ferror(file))
        quit_on_file(path, "read");
    if (length <= 0 || contents[length - 1] == '\0')
        quit(EXIT_BAD_INPUT, "%s: the file of labels is %s", path, length <= 0 ? "empty" : "not UTF-8 text");
    fclose(file);

    while (length > 0 && strchr("\r\n", contents[length - 1]))
        contents[--length] = '\0';
    size_t skipped = strncmp(contents, byte_order_mark, strlen(byte_order_mark)) == 0 ? strlen(byte_order_mark) : 0;
    char *kept = text("%s", contents + skipped);
    free(contents);
    return kept;
}

static struct words split_lines(char *rest) {
    const char *end_of_line = strchr(rest, '\n') ? "\n" : "\r";
    struct words lines = {.items = keep(strlen(rest) + 1, sizeof *lines.items)};
    while (rest) {
        char *line = strsep(&rest, end_of_line);
        line[strcspn(line, "\r")] = '\0';
        lines.items[lines.count++] = line;
    }
    return lines;
}

/* What follows a number's separator; NULL if there is no separator, or nothing after it. */
static const char *after_separator(const char *rest) {
    const char *name = rest + strspn(rest, BLANKS);
    name += *name && strchr(":,;", *name);
    name += strspn(name, BLANKS);
    return name > rest && *name ? name : NULL;
}

static const char *without_synset(const char *line) {
    enum { SYNSET_DIGITS = 8 };
    const char *name =
        *line == 'n' && strspn(line + 1, DIGITS) == SYNSET_DIGITS ? after_separator(line + 1 + SYNSET_DIGITS) : NULL;
    return name ? name : line;
}

/* The name in `'tench',`, as Python prints a dictionary. */
static const char *without_quotes(const char *name) {
    const char *last = *name == '\'' || *name == '"' ? strrchr(name + 1, *name) : NULL;
    return last && !last[1 + strspn(last + 1, ",} ")] ? text("%.*s", (int)(last - name - 1), name + 1) : name;
}

/* NULL unless the lines carry the numbers from `first` on, each once. */
static const char **order_by_number(struct words lines, size_t first) {
    const char **names = keep(lines.count, sizeof *names);
    for (size_t i = 0; i < lines.count; i++) {
        const char *number = lines.items[i] + strspn(lines.items[i], " \t{"), *rest = number + strspn(number, DIGITS);
        const char *name = rest > number ? after_separator(rest) : NULL;
        size_t place = strtoull(number, NULL, 10) - first;
        bool may_be_a_count = first == 1 && *rest == ' '; /* as in "1 star", "2 stars" */
        if (!name || may_be_a_count || place >= lines.count || names[place])
            return NULL;
        names[place] = without_quotes(name);
    }
    return names;
}

static bool is_json(const char *contents) {
    return (*contents == '{' || *contents == '[') && contents[1 + strspn(contents + 1, " \t\r\n")] == '"' &&
           strchr("]}", contents[strlen(contents) - 1]);
}

struct words read_labels(const char *path) {
    char *contents = read_text(path);
    if (is_json(contents))
        quit(EXIT_BAD_INPUT, "%s: this is JSON, but labels are read as text, one a line", path);
    struct words labels = split_lines(contents);
    const char **ordered = order_by_number(labels, 0);
    ordered = ordered ? ordered : order_by_number(labels, 1);
    labels.items = ordered ? ordered : labels.items;
    for (size_t i = 0; i < labels.count; i++)
        labels.items[i] = without_synset(labels.items[i]);
    return labels;
}
