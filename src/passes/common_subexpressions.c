#include "base/map.h"
#include "passes/passes.h"

#include <string.h>

/* Exporters repeat small constants at every use, so these are compared by content, and larger ones by identity. */
enum { SMALL_CONSTANT_BYTES = 128 };

struct signatures {
    struct arena arena;
    struct map nodes;
    struct buffer key;
    size_t key_length;
    bool out_of_memory;
};

static void append(struct signatures *seen, const void *bytes, size_t length) {
    if (!buffer_reserve(&seen->key, seen->arena.allocator, seen->key_length + length + 256, seen->key_length)) {
        seen->out_of_memory = true;
        return;
    }
    memcpy((char *)seen->key.data + seen->key_length, bytes, length);
    seen->key_length += length;
}

static void append_input(struct signatures *seen, const struct value *input) {
    bool by_content =
        input && input->data && !input->type.quantization && type_bytes(&input->type) <= SMALL_CONSTANT_BYTES;
    append(seen, &by_content, sizeof by_content);
    if (!by_content) {
        append(seen, (const void *)&input, sizeof(struct value *));
        return;
    }
    const assay_shape *shape = &input->type.shape;
    append(seen, &input->type.dtype, sizeof input->type.dtype);
    append(seen, &shape->rank, sizeof shape->rank);
    append(seen, shape->dims, (size_t)shape->rank * sizeof *shape->dims);
    append(seen, input->data, type_bytes(&input->type));
}

static void rule(struct builder *builder, struct node *node, void *state) {
    struct signatures *seen = state;
    if (node->subgraphs[0])
        return;
    seen->key_length = 0;
    append(seen, (const void *)&node->op, sizeof(struct op *));
    append(seen, &node->output_count, sizeof node->output_count);
    const struct type *result = &node->outputs[0]->type;
    append(seen, &node->rounding, sizeof node->rounding);
    append(seen, &result->dtype, sizeof result->dtype);
    append(seen, (const void *)&result->quantization, sizeof(struct quantization *));
    append(seen, node->attrs, node->op->attrs_size);
    for (size_t i = 0; i < node->input_count; i++)
        append_input(seen, node->inputs[i]);

    const struct node *twin = seen->out_of_memory ? NULL : map_get(&seen->nodes, seen->key.data, seen->key_length);
    if (twin)
        for (size_t i = 0; i < node->output_count; i++)
            value_replace(builder, node->outputs[i], twin->outputs[i]);
    else if (seen->out_of_memory || !map_put(&seen->nodes, &seen->arena, seen->key.data, seen->key_length, node))
        builder_fail(builder, ASSAY_NO_RESOURCES, "out of memory");
}

static void run(struct builder *builder) {
    struct signatures seen = {.arena = {.allocator = builder->arena->allocator}};
    rewrite_graph(builder, rule, &seen);
    buffer_release(&seen.key, seen.arena.allocator);
    arena_release(&seen.arena);
}

const struct pass pass_common_subexpressions = {"common_subexpressions", run};
