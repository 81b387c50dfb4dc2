#include "ops/print.h"

#include "base/printable.h"
#include "ops/ops.h"

#include <stdio.h>
#include <string.h>

enum { SHOWN_ELEMENTS = 6 };

struct printer {
    assay_write_fn *write;
    void *user;
    bool for_dot;
};

/* For our own words and numbers, which are short. */
PRINTF_LIKE(2) static void print(const struct printer *printer, const char *format, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (length > 0)
        printer->write(printer->user, text, strlen(text));
}

static void print_name(const struct printer *printer, const char *name) {
    for (struct character next; *name; name += next.length) {
        next = first_character(name);
        if (printer->for_dot && (*name == '"' || *name == '\\'))
            printer->write(printer->user, "\\", 1);
        printer->write(printer->user, next.is_printable ? name : "?", next.is_printable ? next.length : 1);
    }
}

static void print_type(const struct printer *printer, const struct type *type) {
    print(printer, "%s[%s]", assay_dtype_name(type->dtype), shape_text(&type->shape).text);
    const struct quantization *quantization = type->quantization;
    if (quantization && quantization->count == 1)
        print(printer, "{scale %g, zero %lld}", quantization->scales[0], (long long)quantization->zero_points[0]);
    else if (quantization)
        print(printer, "{%zu scales along axis %d}", quantization->count, quantization->axis);
}

static void print_value(const struct printer *printer, const struct value *value) {
    if (!value) {
        print(printer, "-");
    } else if (value->data && shape_count(&value->type.shape) <= SHOWN_ELEMENTS) {
        print(printer, "[");
        for (size_t i = 0; i < shape_count(&value->type.shape); i++)
            print(printer, "%s%g", i ? " " : "", constant_real(value, i));
        print(printer, "]");
    } else if (value->name) {
        print_name(printer, value->name);
    } else {
        print(printer, "%%%zu", value->id);
    }
}

static void print_integers(const struct printer *printer, const char *label, const int32_t *values, int count) {
    print(printer, " %s=", label);
    for (int i = 0; i < count; i++)
        print(printer, "%s%d", i ? "," : "", values[i]);
}

static void print_window(const struct printer *printer, const struct node *node, const struct window *window) {
    int rank = window->rank ? window->rank : node->inputs[0]->type.shape.rank - 2;
    if (rank < 1 || rank > MAX_SPATIAL)
        rank = MAX_SPATIAL;
    if (window->size[0])
        print_integers(printer, "size", window->size, rank);
    print_integers(printer, "stride", window->stride, rank);
    if (memcmp(window->dilation, UNIT_WINDOW.dilation, (size_t)rank * sizeof *window->dilation) != 0)
        print_integers(printer, "dilation", window->dilation, rank);
    if (window->padding == PADDING_EXPLICIT) {
        print_integers(printer, "pad_begin", window->pad_begin, rank);
        print_integers(printer, "pad_end", window->pad_end, rank);
    } else {
        print(printer, " padding=%s", window->padding == PADDING_SAME_UPPER ? "same_upper" : "same_lower");
    }
    if (window->ceil_mode)
        print(printer, " ceil_mode");
}

static void print_field(const struct printer *printer, const struct node *node, const struct attr_field *field) {
    const void *member = node_field(node, field);
    int32_t number;
    memcpy(&number, member, sizeof number);
    switch (field->kind) {
    case ATTR_INT:
    case ATTR_AXIS:
        print(printer, " %s=%d", field->name, number);
        break;
    case ATTR_BOOL:
        if (number)
            print(printer, " %s", field->name);
        break;
    case ATTR_FLOAT:
        print(printer, " %s=%g", field->name, *(const float *)member);
        break;
    case ATTR_ENUM:
        print(printer, " %s=%s", field->name, field->names[number]);
        break;
    case ATTR_DTYPE:
        print(printer, " %s=%s", field->name, assay_dtype_name((assay_dtype)number));
        break;
    case ATTR_LAYOUT:
        print(printer, " %s", number == CHANNELS_FIRST ? "channels_first" : "channels_last");
        break;
    case ATTR_PERMUTATION:
        print_integers(printer, field->name, ((const struct permutation *)member)->axes, number);
        break;
    case ATTR_WINDOW:
        print_window(printer, node, member);
        break;
    case ATTR_UNARY: {
        const struct unary_attrs *unary = member;
        if (unary->kind != UNARY_IDENTITY)
            print(printer, " %s(%g, %g)", unary_name(unary->kind), unary->alpha, unary->beta);
        break;
    }
    }
}

static void print_values(const struct printer *printer, struct value *const *values, size_t count, bool with_types) {
    for (size_t i = 0; i < count; i++) {
        print(printer, "%s", i ? ", " : "");
        print_value(printer, values[i]);
        if (with_types) {
            print(printer, ": ");
            print_type(printer, &values[i]->type);
        }
    }
}

static void print_operator(const struct printer *printer, const struct node *node) {
    print(printer, "%s", node->op->name);
    for (const struct attr_field *field = node->op->fields; field && field->name; field++)
        print_field(printer, node, field);
    static const char *const ROUNDINGS[] = {"none", "double", "double_up", "single", "float", "real", "double_precise"};
    if (node->rounding)
        print(printer, " rounding=%s", ROUNDINGS[node->rounding]);
}

static void print_text(const struct printer *printer, const struct graph *graph, int indent) {
    print(printer, "%*sgraph (", indent, "");
    print_values(printer, graph->inputs.items, graph->inputs.count, true);
    print(printer, ")\n");
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        print(printer, "%*s", indent + 2, "");
        print_values(printer, node->outputs, node->output_count, true);
        print(printer, " = ");
        print_operator(printer, node);
        print(printer, " (");
        print_values(printer, node->inputs, node->input_count, false);
        print(printer, ")\n");
        for (size_t j = 0; j < MAX_SUBGRAPHS && node->subgraphs[j]; j++)
            print_text(printer, node->subgraphs[j], indent + 4);
    }
    print(printer, "%*sreturn ", indent + 2, "");
    print_values(printer, graph->outputs.items, graph->outputs.count, false);
    print(printer, "\n");
}

/* Graphviz identifiers are made of addresses, which stay unique across subgraphs. */
static const void *dot_vertex(const struct value *value) {
    return value->producer ? (const void *)value->producer : (const void *)value;
}

static void print_dot_edge(const struct printer *printer, const struct value *value, const char *prefix,
                           const void *target) {
    print(printer, "  \"%p\" -> \"%s%p\" [label=\"", dot_vertex(value), prefix, target);
    print_type(printer, &value->type);
    print(printer, "\"];\n");
}

static void print_dot_terminal(const struct printer *printer, const char *prefix, const struct value *value) {
    print(printer, "  \"%s%p\" [shape=ellipse, label=\"", prefix, (const void *)value);
    print_value(printer, value);
    print(printer, "\"];\n");
}

static void print_dot(const struct printer *printer, const struct graph *graph) {
    for (size_t i = 0; i < graph->inputs.count; i++)
        print_dot_terminal(printer, "", graph->inputs.items[i]);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        print(printer, "  \"%p\" [label=\"", (const void *)node);
        print_name(printer, node->source ? node->source->info.name : "");
        print(printer, "\\n%s\", tooltip=\"", node->op->name);
        print_operator(printer, node);
        print(printer, "\"];\n");
        for (size_t j = 0; j < node->input_count; j++)
            if (node->inputs[j] && !node->inputs[j]->data)
                print_dot_edge(printer, node->inputs[j], "", node);
        for (size_t j = 0; j < MAX_SUBGRAPHS && node->subgraphs[j]; j++) {
            print(printer, "subgraph \"cluster%p\" {\n  label=\"body %zu of ", (const void *)node->subgraphs[j], j);
            print_name(printer, node->source ? node->source->info.name : node->op->name);
            print(printer, "\";\n");
            print_dot(printer, node->subgraphs[j]);
            print(printer, "}\n");
        }
    }
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const struct value *output = graph->outputs.items[i];
        print_dot_terminal(printer, "out", output);
        if (!output->data)
            print_dot_edge(printer, output, "out", output);
    }
}

void graph_print(const struct graph *graph, assay_graph_style style, assay_write_fn *write, void *user) {
    struct printer printer = {write, user, style == ASSAY_GRAPH_DOT};
    if (!printer.for_dot) {
        print_text(&printer, graph, 0);
        return;
    }
    print(&printer, "digraph model {\n  node [shape=box];\n");
    print_dot(&printer, graph);
    print(&printer, "}\n");
}
