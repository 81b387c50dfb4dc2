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

/* Any number of nodes may rename one large constant, so it is read only once. */
static bool is_uniform(struct onnx_scope *scope, const struct value *constant) {
    size_t bytes = type_bytes(&constant->type);
    if (!bytes || map_get(&scope->uniform, &constant->id, sizeof constant->id))
        return true;
    if (map_get(&scope->varied, &constant->id, sizeof constant->id))
        return false;
    bool is = memcmp(constant->data, (const char *)constant->data + sizeof(float), bytes - sizeof(float)) == 0;
    if (!map_put(is ? &scope->uniform : &scope->varied, scope->builder->arena, &constant->id, sizeof constant->id,
                 scope))
        builder_fail(scope->builder, ASSAY_NO_RESOURCES, "out of memory");
    return is;
}

/* What the exporter has folded loses its name, and is folded once for each call of a layer. */
static bool is_folded(const struct onnx_node *identity) {
    static const char PREFIX[] = "onnx::";
    return strncmp(identity->outputs.items[0], PREFIX, sizeof PREFIX - 1) == 0;
}

bool onnx_has_cloned_layers(struct onnx_scope *scope, const struct onnx_graph *graph) {
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct value *original = find_original(scope, graph->nodes.items[i]);
        if (original && !is_folded(graph->nodes.items[i]) && !is_uniform(scope, original))
            return true;
    }
    return false;
}

/* Drawn values are not equal by chance: unless layers were cloned, a folded copy is of a layer that is called again. */
bool onnx_is_merged_weight(struct onnx_scope *scope, const struct onnx_node *identity) {
    const struct value *original = find_original(scope, identity);
    return original && (!is_folded(identity) || scope->has_cloned_layers || is_uniform(scope, original));
}
