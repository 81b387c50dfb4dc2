#include "aot/target.h"

#include "backends/cpu/backend.h"
#include "backends/cpu/cross.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#ifdef __x86_64__
#define X86_TOOLS .compiler = "cc", .archiver = "ar"
#else
#define X86_TOOLS .compiler = "x86_64-linux-gnu-gcc", .archiver = "x86_64-linux-gnu-ar"
#endif
#ifdef __aarch64__
#define AARCH64_TOOLS .compiler = "cc", .archiver = "ar"
#else
#define AARCH64_TOOLS .compiler = "aarch64-linux-gnu-gcc", .archiver = "aarch64-linux-gnu-ar"
#endif

/* The kernels' sources enable their instruction sets themselves, so these need no flags. */
#define HOSTED .alignment = CACHE_LINE, .flags = "", .has_shared_libraries = true, .has_threads = true
#define X86 HOSTED, X86_TOOLS, .family_macro = "__x86_64__"
#define AARCH64 HOSTED, AARCH64_TOOLS, .family_macro = "__aarch64__"

static const struct row {
    struct target target;
    const char *short_name, *isa;
    struct kernel_set kernels;
} ROWS[] = {
    {{"portable", HOSTED, .compiler = "cc", .archiver = "ar", .takes_any_compiler = true},
     "c99",
     "scalar",
     {&scalar_kernels, &scalar_integer_kernels}},
    {{"x86-64-avx2", X86, .processor_test = "processor_has_avx2"},
     "avx2",
     "avx2",
     {&avx2_kernels, &avx2_integer_kernels}},
    {{"x86-64-avx512", X86, .processor_test = "processor_has_avx512"},
     "avx512",
     "avx512",
     {&avx512_kernels, &avx2_integer_kernels}},
    {{"x86-64-avx512-vnni", X86, .processor_test = "processor_has_vnni"},
     "vnni",
     "avx512",
     {&avx512_kernels, &vnni_integer_kernels}},
    {{"aarch64", AARCH64}, "neon", "neon", {&neon_kernels, &neon_integer_kernels}},
    {{"aarch64-sdot", AARCH64, .processor_test = "processor_has_sdot"},
     "sdot",
     "neon",
     {&neon_kernels, &neon_dot_integer_kernels}},
    {{"cortex-m", .alignment = 8, .compiler = "arm-none-eabi-gcc", .archiver = "arm-none-eabi-ar",
      .flags = "-mcpu=cortex-m4 -mthumb"},
     "cortex-m4",
     "dsp",
     {&scalar_kernels, &cortex_m_integer_kernels}},
};

/* Models keep their programs by the address of the back end. */
static struct cross_backend backends[COUNT_OF(ROWS)];

static void make_backends(void) {
    for (size_t i = 0; i < COUNT_OF(ROWS); i++)
        cross_backend_init(&backends[i], ROWS[i].isa, ROWS[i].kernels);
}

static assay_status find_host(const char *isa_cap, struct target *target, assay_error *error) {
    const struct backend *backend;
    TRY(cpu_backend_select(isa_cap, &backend, error));
    const struct kernel_set *kernels = backend->kernels;
    for (size_t i = 0; i < COUNT_OF(ROWS); i++)
        if (ROWS[i].kernels.floats == kernels->floats && ROWS[i].kernels.integers == kernels->integers) {
            *target = ROWS[i].target;
            target->backend = backend;
            return ASSAY_OK;
        }
    return FAIL(error, ASSAY_INTERNAL, "no target has this processor's kernels");
}

static assay_status refuse(const char *name, assay_error *error) {
    char names[256] = "host";
    for (size_t i = 0, length; i < COUNT_OF(ROWS); i++) {
        length = strlen(names);
        (void)snprintf(names + length, sizeof names - length, ", %s", ROWS[i].target.name);
    }
    return FAIL(error, ASSAY_BAD_ARGUMENT, "there is no target \"%s\": the targets are %s", name, names);
}

assay_status target_find(const char *name, const char *isa_cap, struct target *target, assay_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!name || strcmp(name, "host") == 0)
        return find_host(isa_cap, target, error);
    (void)pthread_once(&once, make_backends);
    for (size_t i = 0; i < COUNT_OF(ROWS); i++)
        if (strcmp(name, ROWS[i].target.name) == 0 || strcmp(name, ROWS[i].short_name) == 0) {
            *target = ROWS[i].target;
            target->backend = &backends[i].backend;
            return ASSAY_OK;
        }
    return refuse(name, error);
}
