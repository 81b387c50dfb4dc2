#include "base/map.h"
#include "passes/passes.h"

#include <string.h>

/* Exporters repeat small constants at every use, so these are merged by content; larger ones count by identity. */
enum { SMALL_CONSTANT_BYTES = 128 };

struct signatures {
    struct arena arena;
    struct map constants, nodes;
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

/* The first constant to have been seen with this one's content. */
static struct value *first_of_its_kind(struct signatures *seen, struct value *input) {
    if (!input || !input->data || input->type.quantization || type_bytes(&input->type) > SMALL_CONSTANT_BYTES)
        return input;
    const assay_shape *shape = &input->type.shape;
    seen->key_length = 0;
    append(seen, &input->type.dtype, sizeof input->type.dtype);
    append(seen, &shape->rank, sizeof shape->rank);
    append(seen, shape->dims, (size_t)shape->rank * sizeof *shape->dims);
    append(seen, input->data, type_bytes(&input->type));
    struct value *first = seen->out_of_memory ? input : map_get(&seen->constants, seen->key.data, seen->key_length);
    seen->out_of_memory |= !first && !map_put(&seen->constants, &seen->arena, seen->key.data, seen->key_length, input);
    return first ? first : input;
}

static void rule(struct builder *builder, struct node *node, void *state) {
    struct signatures *seen = state;
    if (node->subgraphs[0])
        return;
    for (size_t i = 0; i < node->input_count; i++)
        node->inputs[i] = first_of_its_kind(seen, node->inputs[i]);
    seen->key_length = 0;
    append(seen, (const void *)&node->op, sizeof(struct op *));
    append(seen, &node->output_count, sizeof node->output_count);
    const struct type *result = &node->outputs[0]->type;
    append(seen, &node->rounding, sizeof node->rounding);
    append(seen, &result->dtype, sizeof result->dtype);
    append(seen, (const void *)&result->quantization, sizeof(struct quantization *));
    append(seen, node->attrs, node->op->attrs_size);
    append(seen, (const void *)node->inputs, node->input_count * sizeof(struct value *));

    const struct node *twin = seen->out_of_memory ? NULL : map_get(&seen->nodes, seen->key.data, seen->key_length);
    if (twin && values_may_merge(twin->outputs[0], node->outputs[0]))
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
