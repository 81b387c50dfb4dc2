/* A NetDef, as its file spells it. Text is turned into the binary encoding first, so there is one reader. */
#ifndef FORMATS_CAFFE2_NET_H
#define FORMATS_CAFFE2_NET_H

#include "base/file.h"
#include "base/map.h"
#include "base/memory.h"

/* Field numbers. */
enum { NET_NAME = 1, NET_OP = 2, NET_EXTERNAL_INPUT = 7, NET_EXTERNAL_OUTPUT = 8 };
enum { OPERATOR_INPUT = 1, OPERATOR_OUTPUT = 2, OPERATOR_NAME = 3, OPERATOR_TYPE = 4, OPERATOR_ARG = 5 };
enum argument_field {
    ARGUMENT_NAME = 1,
    ARGUMENT_FLOAT = 2,
    ARGUMENT_INT = 3,
    ARGUMENT_STRING = 4,
    ARGUMENT_FLOATS = 5,
    ARGUMENT_INTS = 6,
    ARGUMENT_STRINGS = 7
};

struct caffe2_argument {
    const char *name;
    uint32_t field; /* the number of the one that holds its value; 0 for an empty list */
    float real;
    int64_t integer;
    struct bytes string;   /* of a list, the last */
    size_t count;          /* of a list */
    struct bytes encoding; /* which a list is read from */
    bool was_read;
};

struct caffe2_names LIST_OF(const char *);

struct caffe2_op {
    const char *type, *name;
    struct caffe2_names inputs, outputs;
    struct LIST_OF(struct caffe2_argument) arguments;
};

struct caffe2_net {
    struct LIST_OF(struct caffe2_op) ops;
    struct caffe2_names external_inputs, external_outputs;
    struct map declared_inputs; /* the same, by name */
};

/* Whether the file starts like a net, in either encoding. */
bool caffe2_recognise(struct bytes file);
/* The net borrows from the file and from the arena. */
MUST_USE assay_status caffe2_read_net(struct bytes file, struct arena *arena, struct caffe2_net *net,
                                      assay_error *error);

/* NULL if it is absent. */
struct caffe2_argument *caffe2_find_argument(const struct caffe2_op *op, const char *name);
bool caffe2_declares_input(const struct caffe2_net *net, const char *name);

#endif
