#include "formats/refusal.h"

#include <inttypes.h>
#include <string.h>

void note_refusal(struct builder *builder, const char **refusal, const char *format, va_list arguments) {
    if (*refusal)
        return;
    assay_error reason;
    error_set_v(&reason, ASSAY_UNSUPPORTED, format, arguments);
    *refusal = arena_string(builder->arena, reason.message, strlen(reason.message));
    if (!*refusal)
        builder->status = fail_no_memory(builder->error);
}

int32_t narrow_setting(struct builder *builder, const char *kind, const char *name, int64_t value) {
    if (value >= INT32_MIN && value <= INT32_MAX)
        return (int32_t)value;
    builder_fail(builder, ASSAY_BAD_MODEL, "%s \"%s\" holds %" PRId64 ", which is out of range", kind, name, value);
    return 0;
}
