#include "formats/onnx/merged.h"

#include <string.h>

/* The float32 initializer of the main graph that the node renames, or NULL. */
static const struct value *find_original(const struct onnx_scope *scope, const struct onnx_node *node) {
    if (!scope->is_main || strcmp(node->source->info.op_type, "Identity") != 0 || node->inputs.count != 1 ||
        node->outputs.count != 1)
        return NULL;
    const struct binding *binding = map_get(&scope->bindings, node->inputs.items[0], strlen(node->inputs.items[0]));
    const struct value *value = binding ? binding->value : NULL;
    return value && value->data && !value->source && value->type.dtype == ASSAY_FLOAT32 ? value : NULL;
}

static bool is_uniform(const struct value *constant) {
    size_t bytes = type_bytes(&constant->type);
    return !bytes || memcmp(constant->data, (const char *)constant->data + sizeof(float), bytes - sizeof(float)) == 0;
}

/* What the exporter has folded loses its name, and is folded once for each call of a layer. */
static bool is_folded(const struct onnx_node *identity) {
    static const char PREFIX[] = "onnx::";
    return strncmp(identity->outputs.items[0], PREFIX, sizeof PREFIX - 1) == 0;
}

bool onnx_has_cloned_layers(const struct onnx_scope *scope, const struct onnx_graph *graph) {
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct value *original = find_original(scope, graph->nodes.items[i]);
        if (original && !is_folded(graph->nodes.items[i]) && !is_uniform(original))
            return true;
    }
    return false;
}

/* Drawn values are not equal by chance: unless layers were cloned, a folded copy is of a layer that is called again. */
bool onnx_is_merged_weight(const struct onnx_scope *scope, const struct onnx_node *identity) {
    const struct value *original = find_original(scope, identity);
    return original && (!is_folded(identity) || scope->has_cloned_layers || is_uniform(original));
}
