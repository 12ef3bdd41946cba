#pragma once

namespace fmha::sim {

#ifdef __x86_64__
inline const bool kHasAvx2 = __builtin_cpu_supports("avx2") != 0 && __builtin_cpu_supports("fma") != 0;

template <class Body>
[[gnu::target("avx2,fma"), gnu::flatten]] void run_with_avx2(const Body& body) {
  body();
}
#endif

/// Runs `body`, compiled for the widest vectors that this processor has.
template <class Body>
void run_vectorised(const Body& body) {
#ifdef __x86_64__
  if (kHasAvx2) return run_with_avx2(body);
#endif
  body();
}

}  // namespace fmha::sim
