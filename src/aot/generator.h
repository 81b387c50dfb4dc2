/* What the parts of the code generator share. Like a builder, it remembers its first failure. */
#ifndef AOT_GENERATOR_H
#define AOT_GENERATOR_H

#include "aot/generate.h"
#include "aot/structs.h"

/* The kernels of one instruction set. */
struct kernel_unit {
    const char *table_tag, *symbol_prefix;
    const void *table;
    size_t table_bytes;
    struct struct_reader reader;
    struct text exports; /* to follow the source */
};

enum { FLOAT_KERNELS, INTEGER_KERNELS, KERNEL_UNITS };

struct generator {
    const struct generation_request *request;
    struct arena *arena;
    assay_status status;
    assay_error *error;
    struct sources sources;
    struct kernel_unit units[KERNEL_UNITS];

    /* The parts of the model's own source file. */
    struct text includes, declarations, steps;
    struct map declared; /* what these hold already */
    int depth;           /* of the steps' indentation */
    size_t reference_steps;

    struct LIST_OF(struct bytes) weights;
    struct map weight_offsets;
    size_t weight_bytes;
};

PRINTF_LIKE(3) void generator_fail(struct generator *generator, assay_status status, const char *format, ...);
/* Fails the generator unless an allocation has succeeded. */
bool generator_check(struct generator *generator, bool allocated);
/* True the first time that it is asked about these bytes. */
bool generator_is_new(struct generator *generator, const void *key, size_t length);
void generator_include(struct generator *generator, const char *path);

/* An expression for the address. A constant joins the weights. */
void print_place(struct generator *generator, struct text *text, struct place place);
/* Starts a line of the steps. */
PRINTF_LIKE(2) void print_line(struct generator *generator, const char *format, ...);
void print_actions(struct generator *generator);

void print_launch(struct generator *generator, const struct action *action, const struct launch *launch);
void print_reference_step(struct generator *generator, const struct action *action);

/* The type by which C holds an element. */
const char *c_type_of(assay_dtype dtype);
/* N_run's, without the arena, each followed by a comma. `declares` adds the types. */
void print_parameters(const struct generation_request *request, bool declares, struct text *text);
void print_header(const struct generation_request *request, const struct generated_code *code, struct text *text);

#endif
