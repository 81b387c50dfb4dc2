/* What the parts of the code generator share. Like a builder, it remembers its first failure. */
#ifndef AOT_GENERATOR_H
#define AOT_GENERATOR_H

#include "aot/excerpt.h"
#include "aot/generate.h"
#include "aot/structs.h"

/* A source file that stands on its own: what it needs of the carried sources, and then the functions that it offers. */
struct unit {
    struct excerpt excerpt;
    struct text own;
};

/* The kernels of one instruction set. */
struct kernel_unit {
    struct unit unit;
    const char *table_tag, *prefix;
    const void *table;
    size_t table_bytes;
    struct struct_reader reader;
};

enum { FLOAT_KERNELS, INTEGER_KERNELS, KERNEL_UNITS };

struct weights {
    struct LIST_OF(struct bytes) pieces;
    struct map by_address, by_content; /* to offsets */
    size_t bytes;
};

struct generator {
    const struct generation_request *request;
    struct arena *arena;
    assay_status status;
    assay_error *error;
    struct sources sources;
    struct kernel_unit kernels[KERNEL_UNITS];
    struct unit references;
    struct map runners; /* the text of a node, to the function in `references` that runs it */
    size_t reference_steps;
    struct weights weights;

    /* The parts of the model's own source file. */
    struct excerpt support;
    struct text declarations, steps;
    struct map declared;
    int depth; /* of the steps' indentation */
};

/* The generator must not move afterwards. */
MUST_USE assay_status generator_start(struct generator *generator, const struct generation_request *request,
                                      struct arena *arena, assay_error *error);
PRINTF_LIKE(3) void generator_fail(struct generator *generator, assay_status status, const char *format, ...);
/* The source of a kernel or an operator could not be read. */
void generator_fail_convention(struct generator *generator, const char *name);
/* Fails the generator unless an allocation has succeeded. */
bool generator_check(struct generator *generator, bool allocated);

/* A constant joins the weights. */
size_t weights_offset(struct generator *generator, struct bytes constant);
bool weights_need_assembler(const struct weights *weights);
void print_weights(const struct generator *generator, struct text *text);
/* If the code uses any. */
void print_weights_declaration(const struct generator *generator, const struct text *code, struct text *text);

/* An expression for the address. */
void print_place(struct generator *generator, struct text *text, struct place place);
/* Starts a line of the steps. */
PRINTF_LIKE(2) void print_line(struct generator *generator, const char *format, ...);
void print_actions(struct generator *generator);

/* How the source spells a kernel. */
struct kernel_names {
    struct kernel_unit *unit;
    struct token member, function, params; /* `params` is a tag, of kind TOKEN_END if any of them was not found */
};

struct kernel_names find_kernel(struct generator *generator, kernel_fn *kernel);
void print_launch(struct generator *generator, const struct action *action, const struct launch *launch);
void print_reference_step(struct generator *generator, const struct action *action);

size_t arena_bytes_of(const struct generation_request *request);
/* All that follows the includes in the model's own source file. What that needs is kept in `support`. */
void print_model(struct generator *generator, struct text *text);

/* The type by which C holds an element. */
const char *c_type_of(assay_dtype dtype);
/* N_run's, without the arena, each followed by a comma. `declares` adds the types. */
void print_parameters(const struct generation_request *request, bool declares, struct text *text);
void print_header(const struct generation_request *request, const struct generated_code *code, struct text *text);

#endif
