#pragma once

/// Compiles a function twice, for AVX2 with FMA and for any x86-64, and lets the loader pick. What it calls gains
/// only if it is inlined, and it must not throw: GCC does not unwind through the dispatcher.
#if defined(__x86_64__) && (__GNUC__ >= 12 || __clang_major__ >= 19)
#define FMHA_VECTORISED __attribute__((target_clones("arch=x86-64-v3", "default")))
#elif defined(__x86_64__) && !defined(__clang__)
#define FMHA_VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define FMHA_VECTORISED
#endif
