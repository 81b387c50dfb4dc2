/* Functions of 16-bit integers that TFLite interpolates in a table. */
#ifndef OPS_QUANTIZED_TABLES_H
#define OPS_QUANTIZED_TABLES_H

#include "ops/ops.h"

enum { TABLE_INTERVALS = 512 };

struct table {
    int16_t knots[TABLE_INTERVALS + 1];
};

struct tabulated_function {
    double (*evaluate)(const void *context, double x);
    const void *context;
    double first, last;    /* the arguments that the lowest and the highest int16 stand for */
    double result_span;    /* likewise, from the lowest result to the highest */
    assay_dtype precision; /* of every step in making the table */
};

void table_fill(struct table *table, const struct tabulated_function *function);
/* Saturates x to 16 bits first. */
int64_t table_look_up(const struct table *table, int64_t x);

/* For the two functions below, which go from units of 1 / (3 * 4096) to units of 1 / 32768. */
void table_fill_sigmoid(struct table *table);
int64_t table_logistic(const struct table *table, int64_t x);
int64_t table_tanh(const struct table *table, int64_t x);

#endif
