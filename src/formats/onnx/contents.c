#include "formats/onnx/contents.h"

#include "formats/onnx/scope.h"

#include <stdio.h>

static bool holds_sequence(assay_container container) {
    return container == ASSAY_SEQUENCE || container == ASSAY_OPTIONAL_SEQUENCE;
}

struct contents with_option(struct contents contents) {
    return (struct contents){holds_sequence(contents.container) ? ASSAY_OPTIONAL_SEQUENCE : ASSAY_OPTIONAL,
                             contents.dtype};
}

struct contents without_option(struct contents contents) {
    return (struct contents){holds_sequence(contents.container) ? ASSAY_SEQUENCE : ASSAY_PLAIN_TENSOR, contents.dtype};
}

struct contents_text contents_text(struct contents contents) {
    struct contents_text result;
    snprintf(result.text, sizeof result.text, "%s%s%s", is_optional(contents.container) ? "optionally " : "",
             holds_sequence(contents.container) ? "a sequence of " : "", assay_dtype_name(contents.dtype));
    return result;
}

struct contents onnx_contents(const struct onnx_importer *importer, const struct value *value) {
    while (value && value->type.dtype == ASSAY_LIST) {
        const struct contents *noted = map_get(&importer->contents, (const void *)&value, sizeof(struct value *));
        if (noted)
            return *noted;
        value = value_made_by(value, &op_identity) ? value->producer->inputs[0] : NULL;
    }
    return (struct contents){ASSAY_PLAIN_TENSOR, value ? value->type.dtype : ASSAY_FLOAT32};
}

struct value *onnx_note_contents(struct onnx_importer *importer, struct builder *builder, struct value *value,
                                 struct contents contents) {
    if (!value || contents.container == ASSAY_PLAIN_TENSOR)
        return value;
    struct contents *noted = arena_copy(importer->scratch, &contents, sizeof contents);
    if (noted && map_put(&importer->contents, importer->scratch, (const void *)&value, sizeof(struct value *), noted))
        return value;
    builder->status = fail_no_memory(builder->error);
    return NULL;
}

struct value *onnx_build_list(struct onnx_importer *importer, struct builder *builder, struct list_attrs attrs,
                              struct contents result, struct value *const *inputs, size_t input_count) {
    attrs.dtype = result.container == ASSAY_PLAIN_TENSOR ? result.dtype : ASSAY_LIST;
    return onnx_note_contents(importer, builder, builder_apply(builder, &op_list, &attrs, inputs, input_count), result);
}

struct value *onnx_set_optional(struct onnx_importer *importer, struct builder *builder, struct value *value,
                                bool wanted) {
    struct contents contents = onnx_contents(importer, value);
    if (is_optional(contents.container) == wanted)
        return value;
    return onnx_build_list(importer, builder, (struct list_attrs){.kind = wanted ? LIST_BUILD : LIST_UNWRAP},
                           wanted ? with_option(contents) : without_option(contents), &value, 1);
}
