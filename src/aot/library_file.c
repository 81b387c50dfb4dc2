#include "aot/library_file.h"

#include <dlfcn.h>
#include <elf.h>
#include <string.h>
#include <sys/stat.h>

#if defined(__x86_64__)
#define OWN_MACHINE EM_X86_64
#elif defined(__aarch64__)
#define OWN_MACHINE EM_AARCH64
#else
#define OWN_MACHINE EM_NONE
#endif

static const char *machine_name(unsigned machine) {
    return machine == EM_X86_64 ? "x86-64" : machine == EM_AARCH64 ? "AArch64" : "another kind of processor";
}

static bool holds(struct bytes file, uint64_t offset, uint64_t length) {
    return offset <= file.length && length <= file.length - offset;
}

/* The loader maps segments without looking at the file's length, and would die of one that has been cut short. */
static assay_status check_elf(struct bytes file, assay_error *error) {
    static const char CUT_SHORT[] = "the library has been cut short";
    Elf64_Ehdr header;
    if (!holds(file, 0, sizeof header))
        return FAIL(error, ASSAY_BAD_FILE, CUT_SHORT);
    memcpy(&header, file.data, sizeof header);
    if (OWN_MACHINE != EM_NONE && header.e_machine != OWN_MACHINE)
        return FAIL(error, ASSAY_UNSUPPORTED, "the library is for %s, but this machine is %s",
                    machine_name(header.e_machine), machine_name(OWN_MACHINE));
    if (header.e_type != ET_DYN)
        return FAIL(error, ASSAY_BAD_FILE, "this is machine code, but no shared library");
    for (size_t i = 0; i < header.e_phnum && header.e_ident[EI_CLASS] == ELFCLASS64; i++) {
        Elf64_Phdr segment;
        if (!holds(file, header.e_phoff, (i + 1) * sizeof segment))
            return FAIL(error, ASSAY_BAD_FILE, CUT_SHORT);
        memcpy(&segment, file.data + header.e_phoff + i * sizeof segment, sizeof segment);
        if (!holds(file, segment.p_offset, segment.p_filesz))
            return FAIL(error, ASSAY_BAD_FILE, CUT_SHORT);
    }
    return ASSAY_OK;
}

static bool mentions(struct bytes file, const char *symbol) {
    return memmem(file.data, file.length, symbol, strlen(symbol) + 1) != NULL;
}

static assay_status refuse_foreign_library(struct bytes file, assay_error *error) {
    return FAIL(error, ASSAY_BAD_FILE, "this library is no model that Assay can load%s",
                mentions(file, "run_main_graph")
                    ? "; for one of onnx-mlir's, give the ONNX file in its place"
                    : ": compile one with -o x.so, as a folder's Makefile builds only the model's own function");
}

/* dlopen goes by name, and would give back an old library that is still loaded after its file has been replaced. So the
 * path starts with the file's number, spelt in "./" and "/". That also keeps dlopen from searching. */
static const char *name_for_loader(const char *path, struct arena *arena) {
    struct stat info;
    char number[2 * 64 + 1], *end = number;
    for (uint64_t bits = stat(path, &info) == 0 ? info.st_ino : 0; bits; bits >>= 1)
        end = stpcpy(end, bits & 1 ? "./" : "/");
    return arena_format(arena, "%s%.*s%s", *path == '/' ? "/" : "./", (int)(end - number), number, path);
}

assay_status library_load(const char *path, struct bytes file, struct arena *arena, struct loaded_library *library,
                          assay_error *error) {
    TRY(check_elf(file, error));
    if (!mentions(file, LIBRARY_SYMBOL))
        return refuse_foreign_library(file, error);
    const char *name = name_for_loader(path, arena);
    if (!name)
        return fail_no_memory(error);
    library->handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!library->handle) {
        const char *cause = dlerror();
        cause += strncmp(cause, name, strlen(name)) == 0 ? strlen(name) + strlen(": ") : 0;
        return FAIL(error, ASSAY_BAD_FILE, "cannot load the library: %s", cause);
    }
    const struct library *const *description = dlsym(library->handle, LIBRARY_SYMBOL);
    if (!description)
        return refuse_foreign_library(file, error);
    if ((*description)->version != LIBRARY_VERSION)
        return FAIL(error, ASSAY_UNSUPPORTED, "another version of Assay made this library; compile the model again");
    library->description = *description;
    return ASSAY_OK;
}

void library_unload(struct loaded_library *library) {
    if (library->handle)
        dlclose(library->handle);
    *library = (struct loaded_library){0};
}
