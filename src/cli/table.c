#include "table.h"

#include <string.h>

struct table_row {
    struct table_row *next;
    bool is_titles;
    struct {
        enum style style;
        const char *content;
    } cells[MAX_COLUMNS];
};

void table_cell(struct table *table, enum style style, const char *content) {
    if (!table->last || table->filled == strlen(table->alignment)) {
        struct table_row *row = keep(1, sizeof *row);
        *(table->last ? &table->last->next : &table->first) = row;
        table->last = row;
        table->filled = 0;
    }
    size_t column = table->filled++;
    content = printable(content, "");
    table->last->cells[column].style = style;
    table->last->cells[column].content = content;
    if (character_count(content) > table->widths[column])
        table->widths[column] = character_count(content);
}

void table_titles(struct table *table, const char *const *titles) {
    for (size_t column = 0; table->alignment[column]; column++) {
        table_cell(table, DIM, titles[column]);
        table->last->is_titles = true;
    }
}

void table_pair(struct table *table, const char *label, const char *content) {
    table_cell(table, DIM, label);
    table_cell(table, PLAIN, content);
}

static bool has_content(const struct table *table, size_t column) {
    for (const struct table_row *row = table->first; row; row = row->next)
        if (!row->is_titles && *row->cells[column].content)
            return true;
    return false;
}

void table_print(const struct table *table) {
    bool shown[MAX_COLUMNS] = {false};
    for (size_t column = 0; table->alignment[column]; column++)
        shown[column] = has_content(table, column);
    for (const struct table_row *row = table->first; row; row = row->next) {
        size_t blanks = 0; /* held back until something follows them */
        for (size_t column = 0; column < MAX_COLUMNS; column++) {
            if (!shown[column])
                continue;
            const char *content = row->cells[column].content;
            size_t slack = table->widths[column] - character_count(content);
            bool right = table->alignment[column] == 'r';
            blanks += 2 + (right ? slack : 0);
            if (*content) {
                say(row->cells[column].style, "%*s%s", (int)blanks, "", content);
                blanks = 0;
            }
            blanks += right ? 0 : slack;
        }
        end_line();
    }
}
