#include "ranking.h"

#include "table.h"

#include <math.h>
#include <stdlib.h>

enum { ROWS_PRINTED = 8 };

size_t class_count(const assay_tensor *scores) {
    for (int axis = scores->shape.rank - 1; axis >= 0; axis--)
        if (scores->shape.dims[axis] != 1)
            return (size_t)scores->shape.dims[axis];
    return 1;
}

struct score {
    size_t index;
    double value;
};

/* Descending, with NaN last and ties in the order of their classes. */
static int compare_scores(const void *left, const void *right) {
    const struct score *a = left, *b = right;
    if (!isnan(a->value) != !isnan(b->value))
        return isnan(a->value) ? 1 : -1;
    if (a->value > b->value || a->value < b->value)
        return a->value > b->value ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

/* Softmax's denominator relative to the first score; 0 if the scores are probabilities already, or not finite. */
static double softmax_total(const struct score *sorted, size_t count) {
    double sum = 0, total = 0;
    for (size_t i = 0; i < count; i++) {
        sum += sorted[i].value;
        total += exp(sorted[i].value - sorted[0].value);
    }
    bool are_probabilities = sorted[count - 1].value >= 0 && fabs(sum - 1) < 1e-2;
    return are_probabilities || !isfinite(total) ? 0 : total;
}

static void print_row(const struct score *sorted, size_t top, double total, const char **labels) {
    struct table table = {.alignment = "rrrl"};
    table_titles(&table, (const char *[]){"class", "score", "softmax", "label"});
    for (size_t k = 0; k < top; k++) {
        enum style style = k == 0 ? BOLD : PLAIN;
        table_cell(&table, style, text("%zu", sorted[k].index));
        table_cell(&table, style, text("%.6g", sorted[k].value));
        table_cell(&table, style,
                   total > 0 ? text("%.1f%%", 100 * exp(sorted[k].value - sorted[0].value) / total) : "");
        table_cell(&table, style, labels ? labels[sorted[k].index] : "");
    }
    table_print(&table);
}

void report_ranking(const char *name, const assay_tensor *scores, size_t top, struct words labels, struct json *entry) {
    size_t classes = class_count(scores), rows = classes ? assay_tensor_count(scores) / classes : 0;
    const char **names = labels.count == classes ? labels.items : NULL;
    bool has_logits = scores->dtype == ASSAY_FLOAT32 || scores->dtype == ASSAY_FLOAT64 ||
                      scores->dtype == ASSAY_FLOAT16 || scores->dtype == ASSAY_BFLOAT16;
    top = top < classes ? top : classes;
    struct json *list = add_array(entry, "top");
    struct score *sorted = keep(rows ? classes : 0, sizeof *sorted);
    for (size_t row = 0; row < rows && (list || row < ROWS_PRINTED); row++) {
        for (size_t i = 0; i < classes; i++)
            sorted[i] = (struct score){i, assay_tensor_get(scores, row * classes + i)};
        qsort(sorted, classes, sizeof *sorted, compare_scores);
        if (row < ROWS_PRINTED) {
            say_heading("Top %zu of %s%s", top, name, rows > 1 ? text(", row %zu", row) : "");
            print_row(sorted, top, has_logits ? softmax_total(sorted, classes) : 0, names);
        }
        for (size_t k = 0; k < top; k++) {
            struct json *item = add_object(list, NULL);
            add_integer(item, "row", (int64_t)row);
            add_integer(item, "index", (int64_t)sorted[k].index);
            add_real(item, "value", sorted[k].value);
            add_string(item, "label", names ? names[sorted[k].index] : NULL);
        }
    }
    if (rows > ROWS_PRINTED)
        say_line("  ... and %s, which --json lists", counted(rows - ROWS_PRINTED, "more row"));
}
