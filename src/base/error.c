#include "base/error.h"

#include "base/printable.h"

#include <stdio.h>
#include <string.h>

/* Tells the format's own line breaks from those of its arguments, by printing it once more without them. */
static void remove_foreign_breaks(char *text, size_t room, const char *format, va_list arguments) {
    char flat_format[sizeof(assay_error)], flat_text[sizeof(assay_error)];
    (void)snprintf(flat_format, sizeof flat_format, "%s", format);
    for (char *c = flat_format; (c = strchr(c, '\n'));)
        *c = ' ';
    if (vsnprintf(flat_text, room, flat_format, arguments) < 0)
        return;
    for (size_t i = 0; text[i] && flat_text[i]; i++)
        if (flat_text[i] == '\n')
            text[i] = '?';
}

/* Names come from model files: keep their control characters away from the user's terminal. A format that is nothing
 * but a string passes on another message, or a log, which keeps its lines. */
static void write_at(assay_error *error, size_t offset, const char *format, va_list arguments) {
    char *text = error->message + offset;
    size_t room = sizeof error->message - offset;
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(text, room, format, arguments);
    if (length < 0)
        *text = '\0';
    if (strchr(text, '\n') && strcmp(format, "%s") != 0 && strcmp(format, "%.*s") != 0)
        remove_foreign_breaks(text, room, format, again);
    va_end(again);
    if (length >= 0 && (size_t)length >= room)
        memcpy(error->message + sizeof error->message - sizeof "...", "...", sizeof "...");
    make_printable(text, "\n");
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
    make_printable(error->message, "");
    error_append(error, ": ");
    error_append(error, "%s", cause.message);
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
