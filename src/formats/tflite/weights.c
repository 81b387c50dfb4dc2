#include "formats/tflite/weights.h"

#include "base/map.h"

#include <string.h>

const char **tflite_distinct_names(const struct tflite_model *model, size_t subgraph, struct arena *arena) {
    const struct tflite_subgraph *own = &model->subgraphs.items[subgraph];
    const char **names = ARENA_ARRAY(arena, const char *, own->tensors.count);
    struct map taken = {0};
    for (size_t i = 0; names && i < own->tensors.count; i++) {
        const char *name = own->tensors.items[i].name;
        while (name && (!*name || map_get(&taken, name, strlen(name))))
            name = arena_format(arena, "%s_%zu_%zu", *name ? name : "tensor", subgraph, i);
        if (!name || !map_put(&taken, arena, name, strlen(name), (void *)name))
            return NULL;
        names[i] = name;
    }
    return names;
}

/* With room for `spare` more. NULL if memory has run out. */
static void *copy_items(struct arena *arena, const void *items, size_t count, size_t spare, size_t item_size) {
    void *copy = arena_array(arena, count + spare, item_size);
    return copy && count ? memcpy(copy, items, count * item_size) : copy;
}

/* The importer takes what an operator makes of constants, such as DEQUANTIZE of float16, for a constant too. */
static void drop_makers(struct tflite_subgraph *subgraph, size_t first_new_buffer) {
    size_t kept = 0;
    for (size_t i = 0; i < subgraph->operators.count; i++) {
        struct int32_vector outputs = subgraph->operators.items[i].outputs;
        if (outputs.count != 1 || subgraph->tensors.items[outputs.items[0]].buffer < first_new_buffer)
            subgraph->operators.items[kept++] = subgraph->operators.items[i];
    }
    subgraph->operators.count = kept;
}

bool tflite_empty_unused_buffers(struct tflite_model *model, struct arena *arena) {
    bool *is_used = ARENA_ARRAY(arena, bool, model->buffers.count);
    if (!is_used)
        return false;
    for (size_t i = 0; i < model->subgraphs.count; i++)
        for (size_t k = 0; k < model->subgraphs.items[i].tensors.count; k++)
            is_used[model->subgraphs.items[i].tensors.items[k].buffer] = true;
    for (size_t i = 0; i < model->metadata.count; i++)
        is_used[model->metadata.items[i].index] = true;
    for (size_t i = 0; i < model->buffers.count; i++)
        if (!is_used[i])
            model->buffers.items[i] = (struct bytes){0};
    return true;
}

static bool copy_lists(struct tflite_model *model, size_t subgraph, size_t new_buffers, struct arena *arena) {
    model->buffers.items =
        copy_items(arena, model->buffers.items, model->buffers.count, new_buffers, sizeof(struct bytes));
    model->subgraphs.items =
        copy_items(arena, model->subgraphs.items, model->subgraphs.count, 0, sizeof(struct tflite_subgraph));
    if (!model->buffers.items || !model->subgraphs.items)
        return false;
    struct tflite_subgraph *own = &model->subgraphs.items[subgraph];
    own->tensors.items = copy_items(arena, own->tensors.items, own->tensors.count, 0, sizeof(struct tflite_tensor));
    own->operators.items =
        copy_items(arena, own->operators.items, own->operators.count, 0, sizeof(struct tflite_operator));
    return own->tensors.items && own->operators.items;
}

assay_status tflite_put_weights(struct tflite_model *model, size_t subgraph, const struct value_list *weights,
                                struct arena *arena, assay_error *error) {
    const char **names = tflite_distinct_names(model, subgraph, arena);
    if (!names || !copy_lists(model, subgraph, weights->count, arena))
        return fail_no_memory(error);
    struct tflite_subgraph *own = &model->subgraphs.items[subgraph];
    struct map by_name = {0};
    for (size_t i = 0; i < own->tensors.count; i++)
        if (!map_put(&by_name, arena, names[i], strlen(names[i]), &own->tensors.items[i]))
            return fail_no_memory(error);
    size_t first_new_buffer = model->buffers.count;
    for (size_t i = 0; i < weights->count; i++) {
        const struct value *weight = weights->items[i];
        struct tflite_tensor *tensor = map_get(&by_name, weight->name, strlen(weight->name));
        if (!tensor)
            return FAIL(error, ASSAY_INTERNAL, "weight \"%s\" is no tensor of the model's file", weight->name);
        tensor->buffer = (uint32_t)model->buffers.count;
        model->buffers.items[model->buffers.count++] = (struct bytes){weight->data, type_bytes(&weight->type)};
    }
    drop_makers(own, first_new_buffer);
    return tflite_empty_unused_buffers(model, arena) ? ASSAY_OK : fail_no_memory(error);
}
