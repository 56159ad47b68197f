/* What the CPU and the operating system support. Compiled without instruction-set flags. */
#pragma once
#include <omp.h>

#if defined(__x86_64__)
#include <cpuid.h>
#undef __cpuid /* on Windows <intrin.h>, which Cython may include later, has a function of that name */

static int has_all(unsigned bits, unsigned required) { return (bits & required) == required; }

static const char *const instruction_set_names[] = {"baseline", "avx2", "avx512"};

/* The index of the fastest supported instruction set. avx2 requires FMA, and avx512 VNNI. */
static int get_instruction_set_level(void) {
    unsigned a, b, c, d, saved_registers;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_POPCNT)) return 0;
    __asm__("xgetbv" : "=a"(saved_registers), "=d"(d) : "c"(0));
    if (!has_all(saved_registers, 0x06) || !__get_cpuid_count(7, 0, &a, &b, &c, &d)) return 0;
    if (!has_all(b, bit_AVX2 | bit_BMI | bit_BMI2)) return 0;
    int avx512 = has_all(b, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL) && has_all(c, bit_AVX512VNNI);
    return avx512 && has_all(saved_registers, 0xe6) ? 2 : 1;
}
#else
#if defined(__linux__)
#include <sys/auxv.h>
#endif

static const char *const instruction_set_names[] = {"neon", "neon_dot"};

/* The index of the fastest supported instruction set. */
static int get_instruction_set_level(void) {
#if defined(__linux__)
    return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#elif defined(__ARM_FEATURE_DOTPROD)
    return 1;
#else
    return 0;
#endif
}
#endif

/* With GNU OpenMP, a forked child deadlocks on worker threads that it has not inherited.
 * LLVM's runtime installs its own fork handlers. */
static void release_thread_pool(void) {
#if !defined(__clang__)
    omp_pause_resource_all(omp_pause_soft);
#endif
}
