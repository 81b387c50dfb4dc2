/* Results in aligned columns. */
#ifndef CLI_TABLE_H
#define CLI_TABLE_H

#include "terminal.h"

enum { MAX_COLUMNS = 10 };

/* Initialise with {.alignment = ...}: an `l` or an `r` for each column. */
struct table {
    const char *alignment;
    struct table_row *first, *last;
    size_t filled; /* cells of the last row */
    size_t widths[MAX_COLUMNS];
};

/* One title for each column. A column that has nothing else is left out. */
void table_titles(struct table *table, const char *const *titles);
/* Cells fill the rows in reading order. */
void table_cell(struct table *table, enum style style, const char *content);
/* A row of a table with two columns. */
void table_pair(struct table *table, const char *label, const char *content);
void table_print(const struct table *table);

#endif
