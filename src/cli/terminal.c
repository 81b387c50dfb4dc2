#include "terminal.h"

#include "../base/draft.h"
#include "../base/printable.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PROGRESS_WIDTH = 72 };

static bool silenced, only_errors, progress_shown;
static failure_fn *on_failure;

static bool is_terminal(FILE *stream) {
    const char *kind = getenv("TERM");
    return isatty(fileno(stream)) && !(kind && strcmp(kind, "dumb") == 0);
}

static void clear_progress(void) {
    if (progress_shown)
        fprintf(stderr, "\r%*s\r", PROGRESS_WIDTH, "");
    progress_shown = false;
}

static void put(FILE *stream, enum style style, const char *string) {
    static const int codes[] = {[BOLD] = 1, [DIM] = 2, [GREEN] = 32, [RED] = 31, [YELLOW] = 33};
    const char *no_colour = getenv("NO_COLOR");
    clear_progress();
    if (silenced && stream == stdout)
        return;
    if (style != PLAIN && !(no_colour && *no_colour) && is_terminal(stream))
        fprintf(stream, "\033[%dm%s\033[0m", codes[style], string);
    else
        fputs(string, stream);
}

void prepare_streams(void) {
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        if (fcntl(descriptor, F_GETFD) < 0)
            (void)open("/dev/null", O_RDONLY);
    signal(SIGXFSZ, SIG_IGN);
}

void silence_results(void) {
    silenced = true;
}

void silence_all_but_errors(void) {
    silenced = only_errors = true;
}

void divert_failures(failure_fn *handler) {
    on_failure = handler;
}

void say(enum style style, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    put(stdout, style, printable(text_v(format, arguments), ""));
    va_end(arguments);
}

void end_line(void) {
    put(stdout, PLAIN, "\n");
}

void say_line(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(PLAIN, "%s", text_v(format, arguments));
    va_end(arguments);
    end_line();
}

void say_heading(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    end_line();
    say(BOLD, "%s", text_v(format, arguments));
    end_line();
    va_end(arguments);
}

void say_wrapped(const char *indent, const char *sentences) {
    for (size_t width = SCREEN_WIDTH - strlen(indent); *sentences;) {
        size_t length = strlen(sentences);
        if (length > width)
            for (length = width; length > width / 2 && sentences[length] != ' ';)
                length--;
        say_line("%s%.*s", indent, (int)length, sentences);
        sentences += length + (sentences[length] == ' ');
    }
}

void say_block(const char *block) {
    put(stdout, PLAIN, printable(block, "\n\t"));
}

void show_progress(const char *format, ...) {
    if (only_errors || !is_terminal(stderr))
        return;
    va_list arguments;
    va_start(arguments, format);
    char line[PROGRESS_WIDTH + 1]; /* not kept, since it may be shown for days */
    vsnprintf(line, sizeof line, format, arguments);
    make_printable(line, "");
    fprintf(stderr, "\r%-*s\r", PROGRESS_WIDTH, line);
    va_end(arguments);
    progress_shown = true;
}

static void complain(enum style style, const char *label, const char *message) {
    fflush(stdout); /* so that the two streams keep their order in one file */
    put(stderr, style, label);
    fprintf(stderr, " %s\n", message);
}

void show_task(void *user, const char *task, size_t done, size_t total) {
    (void)user;
    if (total)
        show_progress("%s: %zu of %zu", task, done, total);
    else
        show_progress("%s: %zu", task, done);
}

void warn(const char *format, ...) {
    if (only_errors)
        return;
    va_list arguments;
    va_start(arguments, format);
    complain(YELLOW, "assay: warning:", printable(text_v(format, arguments), ""));
    va_end(arguments);
}

void report_error(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    complain(RED, "assay:", printable(text_v(format, arguments), "\n"));
    va_end(arguments);
}

void quit(enum exit_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *message = text_v(format, arguments);
    va_end(arguments);
    if (on_failure)
        on_failure(code, message);
    report_error("%s", message);
    _Exit((int)code);
}

void quit_out_of_memory(void) {
    complain(RED, "assay:", "out of memory");
    _Exit(EXIT_TROUBLE);
}

void quit_on_file(const char *path, const char *action) {
    int cause = errno;
    quit(is_shortage(cause) ? EXIT_TROUBLE : EXIT_BAD_INPUT, "%s: cannot %s: %s", path, action, strerror(cause));
}

enum exit_code exit_code_of(assay_status failure) {
    bool is_trouble = failure == ASSAY_NO_RESOURCES || failure == ASSAY_INTERNAL || failure == ASSAY_CANCELLED;
    return is_trouble ? EXIT_TROUBLE : EXIT_BAD_INPUT;
}

void check(assay_status status, const assay_error *error) {
    if (status == ASSAY_INTERNAL)
        quit(EXIT_TROUBLE, "%s\nThis is a bug in Assay, not a fault of your files.", error->message);
    if (status != ASSAY_OK)
        quit(exit_code_of(status), "%s", error->message);
}

void flush_results(void) {
    clear_progress();
    if (fflush(stdout) != 0 || ferror(stdout))
        quit(EXIT_TROUBLE, "cannot write to standard output");
}
