/* The intrinsics up to AVX2 and FMA, and with WITH_AVX512 its foundation. Reading all of <immintrin.h> would
 * take GCC as long as compiling a small model's kernels. Its parts refuse to be included unless its guard is set. */
#ifndef BACKENDS_CPU_KERNELS_X86_INTRINSICS_H
#define BACKENDS_CPU_KERNELS_X86_INTRINSICS_H

#if defined(__clang__) || defined(_IMMINTRIN_H_INCLUDED)
#include <immintrin.h>
#else
#include <smmintrin.h>
#define _IMMINTRIN_H_INCLUDED
#include <avxintrin.h>

#include <avx2intrin.h>
#include <fmaintrin.h>
#ifdef WITH_AVX512
#include <avx512fintrin.h>
#endif
#undef _IMMINTRIN_H_INCLUDED
#endif

#endif
