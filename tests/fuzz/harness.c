#include "fuzz.h"

#include "base/map.h"
#include "base/process.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void finding(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("FINDING: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\n", stderr);
    va_end(arguments);
    abort();
}

bool succeeded(assay_status status, const assay_error *error) {
    if (status == ASSAY_INTERNAL)
        finding("an internal error: %s", error->message);
    if (status != ASSAY_OK && (error->status != status || !*error->message))
        finding("status %d comes with the error of status %d: \"%s\"", (int)status, (int)error->status, error->message);
    return status == ASSAY_OK;
}

void require(assay_status status, const assay_error *error) {
    if (status != ASSAY_OK)
        finding("the harness has failed: %s", error->message);
}

void *required(void *memory) {
    if (!memory)
        finding("the harness is out of memory");
    return memory;
}

struct path path_of(const char *format, ...) {
    struct path path;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    return path;
}

static struct path scratch;

static void remove_scratch(void) {
    remove_folder(scratch.text);
}

struct path scratch_path(const char *name) {
    if (!*scratch.text) {
        const char *parent = getenv("TMPDIR");
        scratch = path_of("%s/assay-fuzz-XXXXXX", parent ? parent : "/tmp");
        if (!mkdtemp(scratch.text) || atexit(remove_scratch) != 0)
            finding("the harness cannot make %s", scratch.text);
    }
    return path_of("%s/%s", scratch.text, name);
}

struct path scratch_file(const char *name, struct bytes contents) {
    struct path path = scratch_path(name);
    assay_error error;
    unlink(path.text);
    require(file_create(path.text, &contents, 1, &error), &error);
    return path;
}

struct random choices_for(struct bytes file) {
    return (struct random){hash_bytes(file.data, file.length)};
}

/* ---- What the linker and the sanitizers call ---- */

/* NOLINTBEGIN(bugprone-reserved-identifier) */
const char *__asan_default_options(void);
const char *__ubsan_default_options(void);
int __real_posix_memalign(void **memory, size_t alignment, size_t bytes);
int __wrap_posix_memalign(void **memory, size_t alignment, size_t bytes);
assay_status __real_file_map(const char *path, struct bytes *mapping, assay_error *error);
assay_status __wrap_file_map(const char *path, struct bytes *mapping, assay_error *error);
void __real_file_unmap(struct bytes *mapping);
void __wrap_file_unmap(struct bytes *mapping);
void __wrap_mappings_give_back(const struct mapping_list *mappings, struct bytes bytes);

const char *__ubsan_default_options(void) {
    return "halt_on_error=1:print_stacktrace=1";
}

const char *__asan_default_options(void) {
    return "malloc_context_size=8:quarantine_size_mb=32";
}

/* A larger tensor reaches no other code, but takes longer. */
int __wrap_posix_memalign(void **memory, size_t alignment, size_t bytes) {
    enum { LARGEST_BLOCK = 512 << 10 };
    return bytes > LARGEST_BLOCK ? ENOMEM : __real_posix_memalign(memory, alignment, bytes);
}

/* AddressSanitizer sees no overrun of a mapping, so files are copied to the heap. */
assay_status __wrap_file_map(const char *path, struct bytes *mapping, assay_error *error) {
    TRY(__real_file_map(path, mapping, error));
    struct bytes real = *mapping;
    if (real.length > 0)
        mapping->data = memcpy(required(malloc(real.length)), real.data, real.length);
    __real_file_unmap(&real);
    return ASSAY_OK;
}

void __wrap_file_unmap(struct bytes *mapping) {
    free((void *)mapping->data);
    *mapping = (struct bytes){0};
}

void __wrap_mappings_give_back(const struct mapping_list *mappings, struct bytes bytes) {
    (void)mappings, (void)bytes;
}
/* NOLINTEND(bugprone-reserved-identifier) */
