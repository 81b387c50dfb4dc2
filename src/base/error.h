/* Building the message that travels with a failed status. Every function accepts a NULL error. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <assay/base.h>
#include <stdarg.h>

#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Returns from the calling function if `call` fails. For functions that have nothing to release. */
#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        assay_status try_status = (call);                                                                              \
        if (try_status != ASSAY_OK)                                                                                    \
            return try_status;                                                                                         \
    } while (0)

PRINTF_LIKE(3) void error_set(assay_error *error, assay_status status, const char *format, ...);
void error_set_v(assay_error *error, assay_status status, const char *format, va_list arguments);
/* Puts "context: " before the message. */
PRINTF_LIKE(2) void error_prefix(assay_error *error, const char *format, ...);
PRINTF_LIKE(2) void error_append(assay_error *error, const char *format, ...);

/* Records the failure and yields `status`. A macro, so that static analysis sees which status comes back. */
#define FAIL(error, status, ...) (error_set(error, status, __VA_ARGS__), (status))

static inline assay_status fail_no_memory(assay_error *error) {
    return FAIL(error, ASSAY_NO_RESOURCES, "out of memory");
}

/* Copies a caller's option struct, which may be NULL, older or newer than ours, into `ours`. */
MUST_USE assay_status options_copy(void *ours, size_t our_size, const void *theirs, assay_error *error);

#endif
