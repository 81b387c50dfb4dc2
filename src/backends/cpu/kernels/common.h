/* Each isa_*.c defines the vector type `vf`, which has the arithmetic operators, and a dozen functions on it, as
 * isa_scalar.c describes them. It then includes all.inc, the one text of the kernels. */
#ifndef BACKENDS_CPU_KERNELS_COMMON_H
#define BACKENDS_CPU_KERNELS_COMMON_H

#include "backends/cpu/kernels/table.h"

#include "backends/cpu/kernels/variants.h"
#include <float.h>

/* Kernels are stamped out by calling an inlined body with constants, whose loops then unroll into registers. The
 * constant may be an unrolled loop's counter, but only in a call that stays in the loop: no return after it. */
#ifdef __GNUC__
#define INLINE static inline __attribute__((always_inline))
#define OUTLINE static __attribute__((noinline))
#else
#define INLINE static inline
#define OUTLINE static
#endif
#if defined(__clang__)
#define UNROLLED_FOR _Pragma("unroll") for
#define UNROLLED_UP_TO_3_FOR _Pragma("unroll 3") for
#elif defined(__GNUC__) && __GNUC__ >= 8
#define UNROLLED_FOR _Pragma("GCC unroll 32") for
#define UNROLLED_UP_TO_3_FOR _Pragma("GCC unroll 3") for
#else
#define UNROLLED_FOR for
#define UNROLLED_UP_TO_3_FOR for
#endif

/* The built-ins stay inline even in a freestanding build. Any other compiler gets what C99 has. */
#ifdef __GNUC__
#define FLOAT_INFINITY __builtin_inff()
#else
#include <math.h>
#include <string.h>
#define FLOAT_INFINITY INFINITY
#define __builtin_memcpy memcpy
#define __builtin_memmove memmove
#define __builtin_memset memset
#define __builtin_sqrt sqrt
#define __builtin_sqrtf sqrtf
#define __builtin_fabsf fabsf
#define __builtin_isnan isnan
#define __builtin_prefetch(address, writes, locality) ((void)(address))
#endif

enum { LINE_BYTES = 64 };

/* Into the first-level cache if it is needed soon, and otherwise into the second. Any address will do. */
INLINE void fetch_line(uintptr_t address, const bool is_needed_soon) {
    const void *line = (const void *)address; // NOLINT(performance-no-int-to-ptr)
    if (is_needed_soon)
        __builtin_prefetch(line, 0, 3);
    else
        __builtin_prefetch(line, 0, 2);
}

#endif
