/* The `assay` program. */
#include "files.h"
#include "flags.h"
#include "page.h"
#include "ranks.h"
#include "table.h"

#include <string.h>

static void print_overview(void) {
    say_line("Assay %s.", PROGRAM_SUMMARY);
    end_line();
    say(BOLD, "Usage:");
    say_line(" assay COMMAND MODEL [FLAGS]");
    struct table table = {.alignment = "ll"};
    for (size_t i = 0; COMMANDS[i]; i++) {
        table_cell(&table, PLAIN, COMMANDS[i]->name);
        table_cell(&table, PLAIN, COMMANDS[i]->summary);
    }
    say_heading("Commands");
    table_print(&table);
    say_heading("Examples");
    say_block("  assay run resnet50.onnx -i cat.jpg --imagenet --top 5\n"
              "  assay verify resnet50.onnx -i cat.jpg --imagenet\n"
              "  assay convert model.tflite model.onnx\n"
              "  assay compile model.onnx -o model.so\n"
              "  assay train model.onnx --data x.npy --labels y.npy -o trained.onnx\n"
              "  assay quantize model.onnx --data samples/ -o model-int8.onnx\n"
              "  assay help verify\n"
              "  assay --version\n");
    say_heading("Exit codes");
    say_block(EXIT_CODES_HELP);
}

static const struct command *find_command(const char *name) {
    struct suggestion suggestion = {.typed = name};
    for (size_t i = 0; COMMANDS[i]; i++) {
        if (strcmp(name, COMMANDS[i]->name) == 0)
            return COMMANDS[i];
        suggestion_offer(&suggestion, COMMANDS[i]->name);
    }
    suggestion_offer(&suggestion, "help");
    suggestion_offer(&suggestion, "--version");
    quit(EXIT_BAD_INPUT, "unknown command \"%s\"%s", name, suggestion_string(&suggestion, "; see `assay help`"));
}

static void protect_each(const char *flag, const char *path, const char *role, struct words others) {
    for (size_t i = 0; i < others.count; i++)
        refuse_clash(flag, path, role, others.items[i]);
}

/* The file that a folder leads to is protected once it is known. */
static void protect_sources(const struct settings *settings, const char *flag, const char *path) {
    refuse_clash(flag, path, "the model", settings->model);
    refuse_clash(flag, path, "the model", settings->init_net);
    refuse_clash(flag, path, "the second model", settings->against);
    refuse_clash(flag, path, "the labels", settings->labels);
    refuse_clash(flag, path, "the labels", settings->train.validation_labels);
    refuse_clash(flag, path, "the checkpoint", settings->train.resume);
    protect_each(flag, path, "an input", settings->inputs);
    protect_each(flag, path, "the samples", settings->data);
    protect_each(flag, path, "the samples", settings->train.data);
    protect_each(flag, path, "the samples", settings->train.validation_data);
}

/* A converted or trained model may take its source's place, but quantising loses what cannot be had back. */
static void protect_files(const struct command *command, const struct settings *settings) {
    if (settings->json && strcmp(settings->json, "-") != 0) {
        protect_sources(settings, "--json", settings->json);
        refuse_clash("--json", settings->json, "the result", settings->destination);
        refuse_clash("--json", settings->json, "the page", settings->html);
        refuse_binary("--json", settings->json); /* such as weights or tensors that a model or a folder leads to */
    }
    protect_sources(settings, "--html", settings->html);
    refuse_binary("--html", settings->html);
    if (command->bit == QUANTIZE)
        protect_sources(settings, "-o", settings->destination);
}

static int execute(const struct command *command, char **arguments) {
    if (command->stand_in)
        return command->stand_in(arguments);
    if (command->bit == TRAIN)
        ranks_join();
    struct settings settings = parse_arguments(command, arguments);
    if (settings.help) {
        print_command_help(command);
        return EXIT_DONE;
    }
    protect_files(command, &settings);
    if ((!settings.json && !settings.html) || ranks_membership().rank > 0)
        return command->execute(&settings, NULL);
    if (settings.html)
        page_check_path(settings.html);
    if (settings.json && strcmp(settings.json, "-") == 0)
        silence_results();
    struct json *json = document_start();
    add_string(json, "version", assay_version());
    enum exit_code code = command->execute(&settings, json);
    if (settings.html)
        page_write(json, settings.html);
    document_finish(json, settings.json);
    return code;
}

static bool asks_for_help(const char *word) {
    return strcmp(word, "help") == 0 || strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

int main(int argc, char **argv) {
    prepare_streams();
    if (argc < 2)
        quit(EXIT_BAD_INPUT,
             "no command was given: assay run|verify|bench|inspect|convert|compile|train|quantize MODEL, or "
             "assay probe|devices; see `assay help`");
    int code = EXIT_DONE;
    if (strcmp(argv[1], "--version") == 0)
        say_line("assay %s", assay_version());
    else if (!asks_for_help(argv[1]))
        code = execute(find_command(argv[1]), argv + 2);
    else if (argc == 2 || asks_for_help(argv[2]))
        print_overview();
    else
        code = execute(find_command(argv[2]), (char *[]){(char[]){"--help"}, NULL});
    flush_results();
    ranks_leave();
    return code;
}
