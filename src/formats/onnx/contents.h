/* What a value holds. To the graph a sequence or an optional value is just a list, so the importer keeps track. */
#ifndef FORMATS_ONNX_CONTENTS_H
#define FORMATS_ONNX_CONTENTS_H

#include "formats/onnx/node.h"
#include "ops/lists.h"

struct contents {
    assay_container container;
    assay_dtype dtype; /* of the tensors in it */
};

static inline bool contents_equal(struct contents a, struct contents b) {
    return a.container == b.container && a.dtype == b.dtype;
}

static inline bool is_optional(assay_container container) {
    return container == ASSAY_OPTIONAL || container == ASSAY_OPTIONAL_SEQUENCE;
}

struct contents with_option(struct contents contents);
struct contents without_option(struct contents contents);

/* For messages, like shape_text: "a sequence of float32". */
struct contents_text {
    char text[64];
};
struct contents_text contents_text(struct contents contents);

/* These accept the NULL of a builder that has failed. */
struct contents onnx_contents(const struct onnx_importer *importer, const struct value *value);
/* Returns the value. */
struct value *onnx_note_contents(struct onnx_importer *importer, struct builder *builder, struct value *value,
                                 struct contents contents);
/* Builds a list operator whose result holds `result`, which settles attrs.dtype. */
struct value *onnx_build_list(struct onnx_importer *importer, struct builder *builder, struct list_attrs attrs,
                              struct contents result, struct value *const *inputs, size_t input_count);
/* Puts the value into an optional one, or takes it out, unless it is as wanted already. */
struct value *onnx_set_optional(struct onnx_importer *importer, struct builder *builder, struct value *value,
                                bool wanted);

#endif
