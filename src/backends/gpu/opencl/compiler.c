#include "backends/gpu/opencl/compiler.h"

#include "backends/gpu/sources.h"
#include "base/disk_cache.h"

#include <string.h>

enum { LOG_HEAD = 1200 };

struct built_text {
    struct opencl_program *program;
    struct map kernels_by_entry;
};

assay_status opencl_compiler_start(struct opencl_compiler *compiler, const struct opencl_candidate *target,
                                   assay_error *error) {
    /* Without -w, some compilers count their warnings on the terminal. */
    *compiler = (struct opencl_compiler){.target = target,
                                         .options = target->limits.divides_exactly
                                                        ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
                                                        : "-cl-std=CL1.2 -w",
                                         .lock = PTHREAD_MUTEX_INITIALIZER,
                                         .arena = {.allocator = &system_allocator}};
    compiler->cache_folder = disk_cache_open("kernels", &compiler->arena);
    assay_status status = gpu_text(&compiler->arena, NULL, "dialect_opencl.cl", &compiler->dialect, error);
    if (status != ASSAY_OK)
        arena_release(&compiler->arena);
    return status;
}

static void append_log(const struct opencl_compiler *compiler, struct opencl_program *program, assay_error *error) {
    const struct opencl_api *api = compiler->target->api;
    struct opencl_device_id *id = compiler->target->id;
    size_t size = 0;
    if (api->GetProgramBuildInfo(program, id, OPENCL_PROGRAM_BUILD_LOG, 0, NULL, &size) != OPENCL_SUCCESS)
        return;
    char *log = memory_allocate(&system_allocator, size);
    if (log && api->GetProgramBuildInfo(program, id, OPENCL_PROGRAM_BUILD_LOG, size, log, NULL) == OPENCL_SUCCESS) {
        size_t length = strnlen(log, size);
        while (length && log[length - 1] == '\n')
            length--;
        error_append(error, "%s", length ? "\n" : "");
        error_append(error, "%.*s", length > LOG_HEAD ? LOG_HEAD : (int)length, log);
        error_append(error, "%s", length > LOG_HEAD ? " ..." : "");
    }
    memory_release(&system_allocator, log);
}

static assay_status build_from_source(const struct opencl_compiler *compiler, const char *text,
                                      struct opencl_program **program, assay_error *error) {
    const struct opencl_api *api = compiler->target->api;
    const char *texts[] = {compiler->dialect, text};
    int32_t code;
    *program = api->CreateProgramWithSource(compiler->context, COUNT_OF(texts), texts, NULL, &code);
    TRY(opencl_check(code, "build it", error));
    code = api->BuildProgram(*program, 1, &compiler->target->id, compiler->options, NULL, NULL);
    assay_status status = opencl_check(code, "build it", error);
    if (status != ASSAY_OK) {
        append_log(compiler, *program, error);
        api->ReleaseProgram(*program);
    }
    return status;
}

/* NULL if the driver refuses it. */
static struct opencl_program *build_from_binary(const struct opencl_compiler *compiler, struct bytes binary) {
    const struct opencl_api *api = compiler->target->api;
    struct opencl_device_id *const *id = &compiler->target->id;
    int32_t code;
    struct opencl_program *program =
        api->CreateProgramWithBinary(compiler->context, 1, id, &binary.length, &binary.data, NULL, &code);
    if (code != OPENCL_SUCCESS)
        return NULL;
    if (api->BuildProgram(program, 1, id, compiler->options, NULL, NULL) == OPENCL_SUCCESS)
        return program;
    api->ReleaseProgram(program);
    return NULL;
}

static void store_binary(const struct opencl_compiler *compiler, struct opencl_program *program, struct bytes key,
                         struct arena *arena) {
    const struct opencl_api *api = compiler->target->api;
    size_t size = 0;
    if (api->GetProgramInfo(program, OPENCL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL) != OPENCL_SUCCESS || !size)
        return;
    uint8_t *binary = arena_data(arena, size);
    if (binary && api->GetProgramInfo(program, OPENCL_PROGRAM_BINARIES, sizeof binary, &binary, NULL) == OPENCL_SUCCESS)
        disk_cache_write(compiler->cache_folder, key, (struct bytes){binary, size});
}

/* Empty if there is no cache. */
static struct bytes cache_key(const struct opencl_compiler *compiler, const char *text, struct arena *arena) {
    const assay_device_info *info = &compiler->target->info;
    if (!compiler->cache_folder)
        return (struct bytes){0};
    const char *key =
        arena_format(arena, "%s\n%s\n%s\n%s\n%s\n%s\n%s%s", info->platform, compiler->target->platform_version,
                     info->name, info->version, info->driver, compiler->options, compiler->dialect, text);
    return (struct bytes){(const uint8_t *)key, key ? strlen(key) : 0};
}

/* PoCL has a cache of its own, and when asked for a binary it compiles every kernel once more, for groups of any size.
 * That costs what ten or more loads of the binary save, so it waits until a text has been built so often. */
static uint8_t builds_worth_a_binary(const struct opencl_compiler *compiler) {
    return strcmp(compiler->target->info.platform, "Portable Computing Language") == 0 ? 10 : 1;
}

/* An entry of the cache is a binary, or else one byte that counts the builds so far. */
static assay_status build(const struct opencl_compiler *compiler, const char *text, struct arena *arena,
                          struct opencl_program **program, assay_error *error) {
    struct bytes key = cache_key(compiler, text, arena), entry;
    if (!key.data)
        return build_from_source(compiler, text, program, error);
    if (!disk_cache_read(compiler->cache_folder, key, arena, &entry))
        entry.length = 0;
    if (entry.length > 1 && (*program = build_from_binary(compiler, entry)))
        return ASSAY_OK;
    TRY(build_from_source(compiler, text, program, error));
    uint8_t builds = entry.length == 1 ? (uint8_t)(entry.data[0] + 1) : 1;
    if (builds < builds_worth_a_binary(compiler))
        disk_cache_write(compiler->cache_folder, key, (struct bytes){&builds, 1});
    else
        store_binary(compiler, *program, key, arena);
    return ASSAY_OK;
}

static assay_status find_program(struct opencl_compiler *compiler, const char *text, struct built_text **built,
                                 assay_error *error) {
    size_t length = strlen(text);
    *built = map_get(&compiler->programs_by_text, text, length);
    if (*built)
        return ASSAY_OK;
    struct opencl_program *program;
    struct arena arena = {.allocator = &system_allocator};
    assay_status status = build(compiler, text, &arena, &program, error);
    arena_release(&arena);
    TRY(status);
    *built = ARENA_NEW(&compiler->arena, struct built_text);
    if (!*built || !map_put(&compiler->programs_by_text, &compiler->arena, text, length, *built)) {
        compiler->target->api->ReleaseProgram(program);
        return fail_no_memory(error);
    }
    (*built)->program = program;
    return ASSAY_OK;
}

static assay_status find_kernel(struct opencl_compiler *compiler, const char *text, const char *entry,
                                const struct device_kernel **kernel, assay_error *error) {
    struct built_text *built;
    TRY(find_program(compiler, text, &built, error));
    /* The slot comes first, since a kernel is never released. */
    struct device_kernel **slot = map_get(&built->kernels_by_entry, entry, strlen(entry));
    if (!slot) {
        slot = ARENA_NEW(&compiler->arena, struct device_kernel *);
        if (!slot || !map_put(&built->kernels_by_entry, &compiler->arena, entry, strlen(entry), slot))
            return fail_no_memory(error);
    }
    int32_t code = OPENCL_SUCCESS;
    if (!*slot)
        *slot = compiler->target->api->CreateKernel(built->program, entry, &code);
    *kernel = *slot;
    return opencl_check(code, "load it", error);
}

assay_status opencl_compile(struct opencl_compiler *compiler, const char *text, const char *entry,
                            const struct device_kernel **kernel, assay_error *error) {
    pthread_mutex_lock(&compiler->lock);
    assay_status status = find_kernel(compiler, text, entry, kernel, error);
    pthread_mutex_unlock(&compiler->lock);
    if (status != ASSAY_OK)
        error_prefix(error, "kernel %s for \"%s\"", entry, compiler->target->info.name);
    return status;
}
