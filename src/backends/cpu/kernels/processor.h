/* Whether this processor can run an instruction set's kernels. Compiled models ask too. */
#ifndef BACKENDS_CPU_KERNELS_PROCESSOR_H
#define BACKENDS_CPU_KERNELS_PROCESSOR_H

#include <stdbool.h>

#ifdef __x86_64__
/* The built-ins also ask whether the operating system saves the wider registers. */
static inline bool processor_has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

static inline bool processor_has_avx512(void) {
    return processor_has_avx2() && __builtin_cpu_supports("avx512f");
}

static inline bool processor_has_vnni(void) {
    return processor_has_avx512() && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vnni");
}
#endif

#ifdef __aarch64__
#ifdef __linux__
#include <sys/auxv.h>
#endif

static inline bool processor_has_sdot(void) {
#ifdef HWCAP_ASIMDDP
    return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
    return true; /* there is no one to ask */
#endif
}
#endif

#endif
