#include "../flags.h"
#include "manual.h"

#include <string.h>

static const char *const ENVIRONMENT[][2] = {
    {"ASSAY_ISA", "caps the instruction set: scalar, avx2, avx512 or neon"},
    {"ASSAY_DEVICE", "stands for --device"},
    {"ASSAY_OPENCL_LIBRARY", "the OpenCL library to open"},
    {"ASSAY_CACHE_DIR", "where compiled kernels and objects are kept; default: under XDG_CACHE_HOME, or HOME"},
    {"ASSAY_NO_CACHE", "keeps none"},
    {"ASSAY_PYTHON", "the Python that has the other runtimes; default: python3"},
    {"ASSAY_RUNNER_TIMEOUT", "the seconds that another runtime may take, unless --timeout says; default: 600"},
    {"ASSAY_ORT_OPTIMIZE", "0 turns ONNX Runtime's graph optimisations off"},
    {"THREAD", "LiteRT's threads"},
    {"TMPDIR", "where temporary folders are made"},
    {"CC, CFLAGS, AR", "build the libraries of assay compile"},
    {"NO_COLOR", "turns colours off"},
};

/* So that roff takes nothing for a request, and prints what can be pasted into a shell. */
static const char *roff(const char *plain) {
    static const char *const escapes[128] = {
        ['\\'] = "\\e", ['-'] = "\\-", ['\''] = "\\(aq", ['`'] = "\\(ga", ['"'] = "\\(dq"};
    char *escaped = keep(strlen(plain) + 1, sizeof "\\(aq"), *end = escaped;
    for (const char *c = plain; *c; c++) {
        const char *escape = (unsigned char)*c < COUNT_OF(escapes) ? escapes[(unsigned char)*c] : NULL;
        if (*c == '.' && (c == plain || c[-1] == '\n'))
            escape = "\\&.";
        if (escape)
            end = stpcpy(end, escape);
        else
            *end++ = *c;
    }
    return escaped;
}

static void print_verbatim(const char *lines) {
    say_block(text(".nf\n%s.fi\n", roff(lines)));
}

static void print_flag(const struct flag *flag) {
    say_line(".TP");
    if (flag->short_name)
        say(PLAIN, "\\fB%s\\fR, ", roff(flag->short_name));
    say_line("\\fB%s\\fR%s", roff(flag->name), flag->value_name ? text(" \\fI%s\\fR", roff(flag->value_name)) : "");
    say_line("%s", roff(flag->help));
}

static bool is_shared(const struct flag *flag) {
    return flag->commands & (flag->commands - 1);
}

static void print_command(const struct command *command) {
    if (command->stand_in) {
        say_line(".SS assay %s", roff(command->name));
        say_line("%s", roff(text("To %s; see assay %s --help.", command->summary, command->name)));
        return;
    }
    say_line(".SS %s", roff(command_usage(command)));
    say_block(text("%s.PP\n", roff(command->description)));
    print_verbatim(command->examples);
    for (const struct flag_group *group = FLAG_GROUPS; group->title; group++)
        for (const struct flag *flag = group->flags; flag->name; flag++)
            if (flag->commands == command->bit)
                print_flag(flag);
}

static void print_shared_flag(const struct flag *flag) {
    const char *takers = NULL;
    for (size_t i = 0; COMMANDS[i]; i++)
        if (flag->commands & COMMANDS[i]->bit)
            takers = takers ? text("%s, %s", takers, COMMANDS[i]->name) : COMMANDS[i]->name;
    print_flag(flag);
    say_block(text(".br\nFor %s.\n", takers));
}

void print_man_page(void) {
    say_line(".TH ASSAY 1 \"\" \"Assay %s\"", assay_version());
    say_block(text(".nh\n.ad l\n.SH NAME\nassay \\- %s\n", PROGRAM_SUMMARY));
    say_block(".SH SYNOPSIS\n.B assay\n.I COMMAND MODEL\n.RI [ FLAGS ]\n.br\n"
              ".B assay help\n.RI [ COMMAND ]\n.br\n.B assay \\-\\-version\n"
              ".SH DESCRIPTION\n"
              "MODEL is an ONNX, TFLite, Circle or Caffe2 file, which is recognised by its content, or a folder that\n"
              "holds one. Results go to standard output, and errors and progress to standard error.\n"
              ".SH COMMANDS\n");
    for (size_t i = 0; COMMANDS[i]; i++)
        print_command(COMMANDS[i]);
    say_line(".SH FLAGS OF SEVERAL COMMANDS");
    for (const struct flag_group *group = FLAG_GROUPS; group->title; group++)
        for (const struct flag *flag = group->flags; flag->name; flag++)
            if (is_shared(flag))
                print_shared_flag(flag);
    say_line(".SH ENVIRONMENT");
    for (size_t i = 0; i < COUNT_OF(ENVIRONMENT); i++)
        say_block(text(".TP\n.B %s\n%s\n", ENVIRONMENT[i][0], roff(ENVIRONMENT[i][1])));
    say_line(".SH EXIT STATUS");
    print_verbatim(EXIT_CODES_HELP);
}
