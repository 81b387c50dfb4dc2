#include "formats/onnx/opsets.h"

#include "formats/onnx/fields.h"
#include "formats/protobuf.h"

#include <string.h>

static const char DEFAULT_DOMAIN[] = "ai.onnx";

bool onnx_is_default_domain(const char *domain) {
    return !*domain || strcmp(domain, DEFAULT_DOMAIN) == 0;
}

assay_status onnx_read_opset(struct bytes message, struct arena *arena, struct map *opsets, assay_error *error) {
    struct bytes domain;
    TRY(protobuf_find(message, OPSET_DOMAIN, &domain, "an opset", error));
    if (domain.length == 0)
        domain = (struct bytes){(const uint8_t *)DEFAULT_DOMAIN, strlen(DEFAULT_DOMAIN)};
    int64_t *version = ARENA_NEW(arena, int64_t);
    if (!version || !map_put(opsets, arena, domain.data, domain.length, version))
        return fail_no_memory(error);
    struct protobuf_repeated versions = protobuf_repeated(message, OPSET_VERSION, WIRE_VARINT);
    for (uint64_t bits; protobuf_next_scalar(&versions, &bits);)
        *version = (int64_t)bits;
    return protobuf_check(&versions.message, "an opset", error);
}

int64_t onnx_opset_of(const struct map *opsets, const char *domain) {
    const char *name = *domain ? domain : DEFAULT_DOMAIN;
    const int64_t *version = map_get(opsets, name, strlen(name));
    if (version)
        return *version;
    return opsets->count > 0 && onnx_is_default_domain(domain) ? 0 : 1;
}
