/* A compiled library as a graph of one node.
 *
 * The node's last result, which nothing reads, is the library's arena, so that a session plans and owns it like any
 * other tensor. It stays where it is, since there is only ever one plan. A model with state keeps that there, and has a
 * variable that says whether it has run since the session was reset: the node's last input, and last result but one. */
#include "aot/library_file.h"
#include "base/arithmetic.h"
#include "formats/built.h"

#include <string.h>

struct library_op {
    struct op op; /* first, so that a node's operator leads here */
    const struct library *library;
};

static const struct library *library_of(const struct node *node) {
    return ((const struct library_op *)node->op)->library;
}

/* Room for the ports' addresses, before the arena. */
static size_t address_bytes(const struct library *library) {
    return round_up((library->input_count + library->output_count + 1) * sizeof(void *), CACHE_LINE);
}

static struct type port_type(const struct library_port *port) {
    struct type type = {.dtype = (assay_dtype)port->dtype, .shape.rank = port->rank};
    memcpy(type.shape.dims, port->dims, (size_t)port->rank * sizeof *port->dims);
    return type;
}

static struct type result_type(const struct node *node, size_t index) {
    const struct library *library = library_of(node);
    if (index < library->output_count)
        return port_type(&library->ports[library->input_count + index]);
    if (index < node->output_count - 1)
        return (struct type){.dtype = ASSAY_BOOL};
    return (struct type){ASSAY_UINT8, {1, {(int64_t)(address_bytes(library) + library->arena_bytes)}}, NULL};
}

static assay_status set_result_types(const struct node *node, assay_error *error) {
    (void)error;
    for (size_t i = 0; i < node->output_count; i++)
        node->outputs[i]->type = result_type(node, i);
    return ASSAY_OK;
}

static assay_status explain_failure(const struct library *library, int status, assay_error *error) {
    if (status == ASSAY_UNSUPPORTED)
        return FAIL(error, ASSAY_UNSUPPORTED, "it was compiled for %s, whose instructions this processor lacks",
                    library->target);
    if (status == ASSAY_BAD_INPUT)
        return FAIL(error, ASSAY_BAD_INPUT, "the inputs' values do not suit the model; an index may be out of range");
    return FAIL(error, ASSAY_NO_RESOURCES, "it cannot start its %zu threads", library->threads);
}

static assay_status run_library(const struct node *node, const struct tensor *inputs, const struct tensor *outputs,
                                assay_error *error) {
    const struct library *library = library_of(node);
    void **addresses = outputs[node->output_count - 1].data;
    char *arena = (char *)addresses + address_bytes(library);
    for (size_t i = 0; i < library->input_count; i++)
        addresses[i] = inputs[i].data;
    for (size_t i = 0; i < library->output_count; i++)
        addresses[library->input_count + i] = outputs[i].data;
    if (library->reset) {
        if (!*(const bool *)inputs[library->input_count].data)
            library->reset(arena);
        *(bool *)outputs[library->output_count].data = true;
    }
    int status = library->run(addresses, arena);
    return status == 0 ? ASSAY_OK : explain_failure(library, status, error);
}

static double library_flops(const struct node *node) {
    return library_of(node)->flops;
}

static void build_graph(struct builder *builder, const struct op *op, const struct library *library) {
    size_t variables = library->reset ? 1 : 0;
    struct value **inputs = builder_allocate(builder, library->input_count + variables, sizeof(struct value *));
    if (!inputs)
        return;
    for (size_t i = 0; i < library->input_count; i++) {
        struct type type = port_type(&library->ports[i]);
        inputs[i] = builder_input(builder, library->ports[i].name, &type);
    }
    if (variables)
        inputs[library->input_count] = builder_variable(builder, "has run", builder_scalar(builder, ASSAY_BOOL, 0));
    struct node_spec spec = {.op = op,
                             .inputs = inputs,
                             .input_count = library->input_count + variables,
                             .output_count = library->output_count + variables + 1};
    const struct node *node = builder_node(builder, &spec);
    for (size_t i = 0; node && i < library->output_count + variables; i++) {
        node->outputs[i]->name = i < library->output_count ? library->ports[library->input_count + i].name : NULL;
        builder_output(builder, node->outputs[i]);
    }
}

assay_status library_import(const struct library *library, struct imported_model *model, assay_error *error) {
    struct library_op *op = ARENA_NEW(model->arena, struct library_op);
    struct value_range *ranges = ARENA_ARRAY(model->arena, struct value_range, library->input_count);
    const char *format = arena_format(model->arena, "library for %s", library->target);
    if (!op || !ranges || !format)
        return fail_no_memory(error);
    *op = (struct library_op){{.name = "compiled",
                               .max_inputs = ANY_COUNT,
                               .max_outputs = ANY_COUNT,
                               .is_compiled = true,
                               .infer_types = set_result_types,
                               .infer_shapes = set_result_types,
                               .run = run_library,
                               .flops = library_flops},
                              library};
    struct builder builder = builder_start(model->arena, error);
    built_add_source(model, &builder, "library", "Compiled");
    build_graph(&builder, &op->op, library);
    TRY(built_finish(model, &builder, format));
    for (size_t i = 0; i < library->input_count; i++)
        ranges[i] = (struct value_range){library->ports[i].random_low, library->ports[i].random_width};
    model->input_ranges = ranges;
    model->producer = library->producer;
    model->weight_bytes = library->weight_bytes;
    model->roundings_flip = library->roundings_flip;
    return ASSAY_OK;
}
