#include "base/error.h"

#include <stdio.h>
#include <string.h>

/* Names come from model files: keep their control characters away from the user's terminal. */
static void write_at(assay_error *error, size_t offset, const char *format, va_list arguments) {
    size_t room = sizeof error->message - offset;
    int length = vsnprintf(error->message + offset, room, format, arguments);
    if (length < 0)
        error->message[offset] = '\0';
    else if ((size_t)length >= room)
        memcpy(error->message + sizeof error->message - sizeof "...", "...", sizeof "...");
    for (char *c = error->message + offset; *c; c++)
        if (((unsigned char)*c < ' ' && *c != '\n') || *c == 0x7f)
            *c = '?';
}

void error_set_v(assay_error *error, assay_status status, const char *format, va_list arguments) {
    if (!error)
        return;
    error->status = status;
    write_at(error, 0, format, arguments);
}

void error_set(assay_error *error, assay_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error_set_v(error, status, format, arguments);
    va_end(arguments);
}

void error_append(assay_error *error, const char *format, ...) {
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    write_at(error, strlen(error->message), format, arguments);
    va_end(arguments);
}

void error_prefix(assay_error *error, const char *format, ...) {
    if (!error)
        return;
    assay_error cause = *error;
    va_list arguments;
    va_start(arguments, format);
    write_at(error, 0, format, arguments);
    va_end(arguments);
    error->message[sizeof error->message / 4] = '\0'; /* a long name must not crowd out the cause */
    error_append(error, ": %s", cause.message);
}

assay_status options_copy(void *ours, size_t our_size, const void *theirs, assay_error *error) {
    memset(ours, 0, our_size);
    if (!theirs)
        return ASSAY_OK;
    size_t their_size;
    memcpy(&their_size, theirs, sizeof their_size);
    if (their_size < sizeof their_size)
        return FAIL(error, ASSAY_BAD_ARGUMENT, "the options' `size` member must be set to the size of the struct");
    for (size_t i = our_size; i < their_size; i++)
        if (((const unsigned char *)theirs)[i])
            return FAIL(error, ASSAY_UNSUPPORTED, "an option is set that Assay " ASSAY_VERSION " does not know");
    memcpy(ours, theirs, their_size < our_size ? their_size : our_size);
    return ASSAY_OK;
}
