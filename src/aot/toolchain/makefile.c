#include "aot/text.h"
#include "aot/toolchain/tools.h"
#include "base/path.h"

static void print_files(const struct generated_code *code, const char *variable, bool sources, struct text *text) {
    text_print(text, "%s =", variable);
    for (size_t i = 0; i < code->files.count; i++)
        if (has_extension(code->files.items[i].name, ".c") == sources)
            text_print(text, " \\\n    %s", code->files.items[i].name);
    text_print(text, "\n");
}

static void print_usual_tool(const char *variable, const char *tool, struct text *text) {
    text_print(text, "ifeq ($(origin %s),default)\n%s = %s\nendif\n", variable, variable, tool);
}

assay_status add_makefile(const struct generation_request *request, const struct tools *tools, struct arena *arena,
                          struct generated_code *code, assay_error *error) {
    const struct target *target = request->target;
    const char *name = request->name;
    struct text text = {.arena = arena};
    text_print(&text, "# Builds a model compiled by Assay. Set CC, CFLAGS, LDFLAGS and AR as usual.\n");
    text_print(&text, "$(if $(wildcard %s),$(error Assay was killed while it wrote here: compile again))\n",
               UNFINISHED_MARK);
    print_usual_tool("CC", target->compiler, &text);
    print_usual_tool("AR", target->archiver, &text);
    text_print(&text, "MODEL_FLAGS = %s\nMODEL_FLAGS += $(if $(findstring clang,$(CC)),%s)\n\n", tools->model_flags,
               CLANG_FLAGS);
    print_files(code, "SOURCES", true, &text);
    print_files(code, "INCLUDED", false, &text);
    text_print(&text,
               "OBJECTS = $(SOURCES:.c=.o)\n\n"
               ".PHONY: all clean\n.SUFFIXES:\n.DELETE_ON_ERROR:\nall: lib%s.a\n\n"
               "$(OBJECTS): %%.o: %%.c $(INCLUDED)\n\t$(CC) $(MODEL_FLAGS) $(CFLAGS) -c $< -o $@\n\n"
               "lib%s.a: $(OBJECTS)\n\trm -f $@\n\t$(AR) rcs $@ $(OBJECTS)\n\n",
               name, name);
    if (target->has_shared_libraries)
        text_print(&text,
                   "all: lib%s.so\nlib%s.so: $(OBJECTS)\n"
                   "\t$(CC) $(MODEL_FLAGS) $(CFLAGS) $(LDFLAGS) %s -o $@ $(OBJECTS) %s\n\n",
                   name, name, tools->shared_flags, tools->libraries);
    text_print(&text, "clean:\n\trm -f $(OBJECTS) lib%s.a lib%s.so\n", name, name);

    struct generated_file file = {.name = "Makefile"};
    struct bytes whole = {(const uint8_t *)text.data, text.length};
    bool added = !text.out_of_memory && LIST_PUSH(arena, &file.pieces, whole) && LIST_PUSH(arena, &code->files, file);
    return added ? ASSAY_OK : fail_no_memory(error);
}
