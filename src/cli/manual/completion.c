/* Each shell completes the commands, the flags of a command, the values that a flag lists, and otherwise files. */
#include "../flags.h"
#include "manual.h"

#include <string.h>

static void for_each_flag(const struct command *command, void (*print)(const struct command *, const struct flag *)) {
    for (const struct flag_group *group = FLAG_GROUPS; group->title; group++)
        for (const struct flag *flag = group->flags; flag->name; flag++)
            if (flag->commands & command->bit)
                print(command, flag);
}

/* "rgb bgr" for the value rgb|bgr, or NULL for one that is no such list. */
static const char *choices(const struct flag *flag) {
    if (!flag->value_name || !strchr(flag->value_name, '|'))
        return NULL;
    char *words = text("%s", flag->value_name);
    for (char *bar = words; (bar = strchr(bar, '|'));)
        *bar = ' ';
    return words;
}

static const char *with_backslashes(const char *plain, const char *special) {
    char *escaped = keep(strlen(plain) + 1, 2), *end = escaped;
    for (; *plain; plain++) {
        if (strchr(special, *plain))
            *end++ = '\\';
        *end++ = *plain;
    }
    return escaped;
}

static void print_bash_name(const struct command *command, const struct flag *flag) {
    (void)command;
    say(PLAIN, " %s", flag->name);
}

static void print_bash_choices(const struct command *command, const struct flag *flag) {
    if (choices(flag))
        say_line("    %s,%s,*) words='%s' ;;", command->name, flag->name, choices(flag));
}

void print_bash_completion(void) {
    say_block("_assay() {\n"
              "    local command=${COMP_WORDS[1]} current=$2 previous=$3 words=\n"
              "    ((COMP_CWORD > 1)) || command=help\n"
              "    case $command,$previous,$current in\n"
              "    help,*,-*) words='--help --version' ;;\n"
              "    help,*) words='help");
    for (size_t i = 0; COMMANDS[i]; i++)
        say(PLAIN, " %s", COMMANDS[i]->name);
    say_line("' ;;");
    for (size_t i = 0; COMMANDS[i]; i++) {
        for_each_flag(COMMANDS[i], print_bash_choices);
        say(PLAIN, "    %s,*,-*) words='", COMMANDS[i]->name);
        for_each_flag(COMMANDS[i], print_bash_name);
        say_line("' ;;");
    }
    say_block("    esac\n"
              "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$current\")\n"
              "}\n"
              "complete -o default -F _assay assay\n");
}

static void print_zsh_flag(const struct command *command, const struct flag *flag) {
    (void)command;
    const char *rest = text("[%s]", with_backslashes(flag->help, "[]:\\"));
    if (flag->value_name)
        rest = text("%s:%s:%s", rest, flag->value_name, choices(flag) ? text("(%s)", choices(flag)) : "_files");
    say_line("    %s \\", shell_quoted(text("*%s%s%s", flag->name, flag->value_name ? "=" : "", rest)));
    if (flag->short_name)
        say_line("    %s \\", shell_quoted(text("*%s%s", flag->short_name, rest)));
}

void print_zsh_completion(void) {
    say_block("#compdef assay\n"
              "if ((CURRENT == 2)) || [[ $words[2] == help ]]; then\n"
              "    local -a choices=('help:explain a command'\n");
    for (size_t i = 0; COMMANDS[i]; i++)
        say_line("        %s", shell_quoted(text("%s:%s", COMMANDS[i]->name, COMMANDS[i]->summary)));
    say_block("    )\n"
              "    _describe command choices\n"
              "    return\n"
              "fi\n"
              "shift words\n"
              "((CURRENT--))\n"
              "case $words[1] in\n");
    for (size_t i = 0; COMMANDS[i]; i++) {
        say_line("%s) _arguments \\", COMMANDS[i]->name);
        for_each_flag(COMMANDS[i], print_zsh_flag);
        say_line("    '*:file:_files' ;;");
    }
    say_line("esac");
}

static const char *fish_quoted(const char *plain) {
    return text("'%s'", with_backslashes(plain, "'\\"));
}

static void print_fish_flag(const struct command *command, const struct flag *flag) {
    say(PLAIN, "complete -c assay -n '__assay_command_is %s' -l %s", command->name, flag->name + strlen("--"));
    if (flag->short_name)
        say(PLAIN, " -s %s", flag->short_name + strlen("-"));
    if (choices(flag))
        say(PLAIN, " -x -a '%s'", choices(flag));
    else if (flag->value_name)
        say(PLAIN, " -r");
    say_line(" -d %s", fish_quoted(flag->help));
}

void print_fish_completion(void) {
    say_block("function __assay_command_is\n"
              "    set -l words (commandline -opc)\n"
              "    contains -- \"$words[2]\" $argv\n"
              "end\n"
              "complete -c assay -n '__assay_command_is \"\"' -f -a help -d 'explain a command'\n");
    for (size_t i = 0; COMMANDS[i]; i++) {
        say_line("complete -c assay -n '__assay_command_is \"\" help' -f -a %s -d %s", COMMANDS[i]->name,
                 fish_quoted(COMMANDS[i]->summary));
        for_each_flag(COMMANDS[i], print_fish_flag);
    }
}
