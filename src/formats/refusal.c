#include "formats/refusal.h"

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
