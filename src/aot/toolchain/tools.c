#include "aot/toolchain/tools.h"

#include "aot/text.h"
#include "aot/toolchain/cache.h"
#include "aot/toolchain/jobs.h"
#include "base/path.h"

#include <stdlib.h>
#include <string.h>

static const char *choose(const char *option, const char *variable, const char *usual) {
    const char *given = option ? option : getenv(variable);
    return given && given[strspn(given, " \t")] ? given : usual;
}

assay_status tools_choose(const struct generation_request *request, const assay_compile_options *options,
                          struct arena *arena, struct tools *tools, assay_error *error) {
    const struct target *target = request->target;
    *tools = (struct tools){
        .compiler = choose(options->cc, "CC", target->compiler),
        .archiver = choose(options->ar, "AR", target->archiver),
        .model_flags =
            arena_format(arena, "-O2 -ffp-contract=off -fno-math-errno -ffunction-sections -fdata-sections%s%s%s%s",
                         target->has_shared_libraries ? " -fPIC -fvisibility=hidden" : "",
                         request->threads > 1 ? " -pthread" : "", *target->flags ? " " : "", target->flags),
        .user_flags = choose(options->cflags, "CFLAGS", ""),
        /* Two libraries of the same name in one process must each call their own functions. */
        .shared_flags = "-shared -pthread -Wl,-Bsymbolic",
        .libraries = "-lm",
    };
    return tools->model_flags ? ASSAY_OK : fail_no_memory(error);
}

static struct job compiler_job(const struct tools *tools, struct arena *arena) {
    struct job job = {.role = "the C compiler", .variable = "CC", .arena = arena};
    job_add_words(&job, tools->compiler);
    job_add_words(&job, tools->model_flags);
    job_add_words(&job, strstr(tools->compiler, "clang") ? CLANG_FLAGS : "");
    job_add_words(&job, tools->user_flags);
    return job;
}

/* The assembler would look in the working directory first, where another model's weights may lie. The path passes
 * through a string of C and one of assembly. */
static const char *weights_flag(const char *folder, const char *name, struct arena *arena) {
    struct text flag = {.arena = arena};
    text_print(&flag, "-DWEIGHTS_FILE=\"");
    for (const char *letter = folder; *letter; letter++)
        text_print(&flag, "\\\\%03o", (unsigned char)*letter);
    text_print(&flag, "/%s\"", name);
    return flag.out_of_memory ? NULL : flag.data;
}

static struct job source_job(const struct tools *tools, const struct generated_code *code, const char *folder,
                             const char *name, const char *object, struct arena *arena) {
    struct job job = compiler_job(tools, arena);
    for (size_t i = 0; i < code->files.count; i++)
        if (has_extension(code->files.items[i].name, ".bin"))
            job_add_word(&job, weights_flag(folder, code->files.items[i].name, arena));
    job_add_word(&job, "-c");
    job_add_word(&job, arena_format(arena, "%s/%s", folder, name));
    job_add_word(&job, "-o");
    job_add_word(&job, object);
    return job;
}

static struct job library_job(const struct tools *tools, enum output_kind kind, const char *path, struct arena *arena) {
    struct job job = {.role = "the archiver", .variable = "AR", .arena = arena};
    if (kind == OUTPUT_SHARED_LIBRARY) {
        job = compiler_job(tools, arena);
        job_add_words(&job, tools->shared_flags);
        job_add_word(&job, "-o");
    } else {
        job_add_words(&job, tools->archiver);
        job_add_word(&job, "rcs");
    }
    job_add_word(&job, path);
    return job;
}

static bool is_slow_to_compile(const char *name) {
    return strstr(name, "_kernels.c") || strstr(name, "_reference.c");
}

/* An object file that the cache lacks. */
struct missing_object {
    const char *path;
    struct bytes key;
};

assay_status tools_build(const struct tools *tools, const struct generated_code *code, const char *folder,
                         enum output_kind kind, const char *path, struct arena *arena, assay_error *error) {
    struct job *jobs = ARENA_ARRAY(arena, struct job, code->files.count), last = library_job(tools, kind, path, arena);
    struct missing_object *missing = ARENA_ARRAY(arena, struct missing_object, code->files.count);
    if (!jobs || !missing)
        return fail_no_memory(error);
    const struct cache cache = cache_open(tools, arena);
    size_t count = 0;
    for (int pass = 0; pass < 2; pass++) /* the slow ones first */
        for (size_t i = 0; i < code->files.count; i++) {
            const char *name = code->files.items[i].name;
            if (!has_extension(name, ".c") || is_slow_to_compile(name) != (pass == 0))
                continue;
            const char *object = arena_format(arena, "%s/%.*so", folder, (int)strlen(name) - 1, name);
            if (!object)
                return fail_no_memory(error);
            job_add_word(&last, object);
            missing[count] = (struct missing_object){object, cache_key(&cache, code, &code->files.items[i])};
            if (!cache_fetch(&cache, missing[count].key, object))
                jobs[count++] = source_job(tools, code, folder, name, object, arena);
        }
    if (kind == OUTPUT_SHARED_LIBRARY)
        job_add_words(&last, tools->libraries);
    TRY(jobs_run(jobs, count, folder, error));
    TRY(jobs_run(&last, 1, folder, error));
    for (size_t i = 0; i < count; i++)
        cache_store(&cache, missing[i].key, missing[i].path);
    return ASSAY_OK;
}
