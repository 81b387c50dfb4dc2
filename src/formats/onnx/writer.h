/* What the functions that spell our operators in ONNX's are made of. As with a builder, the first failure is
 * remembered, and all of these accept the NULL that follows from it. */
#ifndef FORMATS_ONNX_WRITER_H
#define FORMATS_ONNX_WRITER_H

#include "base/map.h"
#include "formats/protobuf_writer.h"
#include "graph/builder.h"
#include "ops/rules.h"

enum { WRITTEN_OPSET = 22, WRITTEN_IR_VERSION = 10 };

/* A tensor of the file. A result has no name until it is known whether it is that of the whole node. */
struct symbol {
    const char *name;
};

struct written_node {
    const char *op_type;
    struct symbol **inputs, *outputs;
    size_t input_count, output_count;
    struct protobuf_message fields; /* its attributes, until the rest joins them */
};

/* Those that are taken anywhere in the file. */
struct written_names {
    struct map tensors, nodes;
};

/* One for each graph or subgraph. */
struct onnx_writer {
    struct builder *builder; /* keeps the status, and makes constants */
    struct written_names *names;
    struct map symbols; /* by the value's address */
    struct map scales;  /* likewise, a pair of symbols for each quantised value */
    struct protobuf_message graph;
    const struct node *node;                       /* the one being written */
    bool is_last_part;                             /* of those that its source became */
    struct LIST_OF(struct written_node *) pending; /* what it has become so far */
};

/* Returns the node's result; where it has several, the first of an array. */
typedef struct symbol *onnx_write_fn(struct onnx_writer *writer, const struct node *node);

struct onnx_spelling {
    const struct op *op; /* NULL ends a table */
    onnx_write_fn *write;
};

extern const struct onnx_spelling ONNX_WRITTEN_ELEMENTWISE[], ONNX_WRITTEN_LAYERS[], ONNX_WRITTEN_MOVEMENTS[],
    ONNX_WRITTEN_CONTROL[], ONNX_WRITTEN_SPECIAL[];

/* Fails, naming the node. Returns NULL. */
PRINTF_LIKE(2) struct symbol *writer_refuse(struct onnx_writer *writer, const char *format, ...);
/* `wish`, or something like it if that is taken. */
const char *writer_new_name(struct onnx_writer *writer, const char *wish);

/* ---- Operands ---- */

void writer_bind(struct onnx_writer *writer, const struct value *value, struct symbol *symbol);
/* A constant becomes an initializer when it is first asked for. */
struct symbol *writer_value(struct onnx_writer *writer, const struct value *value);
/* NULL if it is left out. */
struct symbol *writer_input(struct onnx_writer *writer, size_t index);
/* Likewise, as the vector of int64 that ONNX wants for axes and sizes. */
struct symbol *writer_list_input(struct onnx_writer *writer, size_t index);
struct symbol *writer_integers(struct onnx_writer *writer, const int64_t *values, size_t count);
/* Of the type of the node's first input. */
struct symbol *writer_scalar(struct onnx_writer *writer, double value);
/* A constant is transposed now, and anything else by a node. */
struct symbol *writer_transposed(struct onnx_writer *writer, struct value *value,
                                 const struct permutation *permutation);

/* ---- Nodes ---- */

struct symbol *writer_emit(struct onnx_writer *writer, const char *op_type, struct symbol *const *inputs,
                           size_t input_count, size_t output_count);
/* EMIT(writer, "Add", a, b) */
#define EMIT(writer, op_type, ...)                                                                                     \
    writer_emit(writer, op_type, (struct symbol *[]){__VA_ARGS__},                                                     \
                sizeof((struct symbol *[]){__VA_ARGS__}) / sizeof(struct symbol *), 1)
/* With the inputs and as many outputs as the node has. */
struct symbol *writer_emit_alike(struct onnx_writer *writer, const char *op_type);
struct symbol *emit_cast(struct onnx_writer *writer, struct symbol *x, assay_dtype dtype);
/* `x` itself for the identity. */
struct symbol *emit_transpose(struct onnx_writer *writer, struct symbol *x, const struct permutation *permutation);
struct symbol *emit_unary(struct onnx_writer *writer, const struct unary_attrs *attrs, struct symbol *x);

/* Attributes of the node that was emitted last. */
void set_int(struct onnx_writer *writer, const char *name, int64_t value);
void set_float(struct onnx_writer *writer, const char *name, float value);
void set_string(struct onnx_writer *writer, const char *name, const char *value);
void set_ints(struct onnx_writer *writer, const char *name, const int32_t *values, int count);
void set_graph(struct onnx_writer *writer, const char *name, const struct protobuf_message *graph);

/* Names what is still unnamed, and moves the pending nodes into the graph. */
void writer_flush(struct onnx_writer *writer);

/* ---- Graphs ---- */

/* Adds an input or an output, as `field` says. */
void writer_declare(struct onnx_writer *writer, uint32_t field, const assay_value_info *info);
/* Writes the nodes and the outputs of a graph whose inputs are bound. The outputs' names must have been taken. */
void writer_graph(struct onnx_writer *writer, const struct graph *graph, const assay_value_info *outputs);

#endif
