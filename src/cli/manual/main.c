/* A tool of the build, which is not installed. */
#include "../terminal.h"
#include "manual.h"

#include <string.h>

static const struct {
    const char *kind;
    void (*print)(void);
} FILES[] = {{"man", print_man_page},
             {"bash", print_bash_completion},
             {"zsh", print_zsh_completion},
             {"fish", print_fish_completion}};

int main(int argc, char **argv) {
    for (size_t i = 0; argc == 2 && i < COUNT_OF(FILES); i++) {
        if (strcmp(argv[1], FILES[i].kind) == 0) {
            FILES[i].print();
            flush_results();
            return EXIT_DONE;
        }
    }
    quit(EXIT_BAD_INPUT, "usage: print_manual man|bash|zsh|fish");
}
