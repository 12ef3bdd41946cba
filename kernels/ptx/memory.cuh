#pragma once

#include "ptx/base.cuh"

namespace fmha {

enum class L2Policy { kNormal, kEvictFirst };

/// The operand of `.L2::cache_hint`. PTX ISA, "createpolicy".
FMHA_DEVICE u64 cache_hint(L2Policy policy) {
  u64 hint;
  if (policy == L2Policy::kEvictFirst)
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(hint));
  else
    asm("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(hint));
  return hint;
}

/// PTX ISA, "ld".
FMHA_DEVICE float load_shared_float(SharedAddress from) {
  float value;
  asm volatile("ld.shared.f32 %0, [%1];" : "=f"(value) : "r"(from) : "memory");
  return value;
}

FMHA_DEVICE u32 load_shared_word(SharedAddress from) { return __float_as_uint(load_shared_float(from)); }

/// PTX ISA, "ld".
FMHA_DEVICE Floats4 load_shared_floats(SharedAddress from) {
  Floats4 v;
  asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(v[0]), "=f"(v[1]), "=f"(v[2]), "=f"(v[3])
               : "r"(from)
               : "memory");
  return v;
}

/// PTX ISA, "ld".
FMHA_DEVICE Words2 load_shared_two_words(SharedAddress from) {
  Words2 v;
  asm volatile("ld.shared.v2.u32 {%0, %1}, [%2];" : "=r"(v[0]), "=r"(v[1]) : "r"(from) : "memory");
  return v;
}

/// PTX ISA, "ld".
FMHA_DEVICE Words4 load_shared_words(SharedAddress from) {
  Words4 v;
  asm volatile("ld.shared.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v[0]), "=r"(v[1]), "=r"(v[2]), "=r"(v[3])
               : "r"(from)
               : "memory");
  return v;
}

/// PTX ISA, "st".
FMHA_DEVICE void store_shared(SharedAddress to, float value) {
  asm volatile("st.shared.f32 [%0], %1;" ::"r"(to), "f"(value) : "memory");
}

/// PTX ISA, "st".
FMHA_DEVICE void store_shared_zero_byte(SharedAddress to) {
  asm volatile("st.shared.u8 [%0], 0;" ::"r"(to) : "memory");
}

/// PTX ISA, "st".
FMHA_DEVICE void store_shared(SharedAddress to, float first, float second) {
  asm volatile("st.shared.v2.f32 [%0], {%1, %2};" ::"r"(to), "f"(first), "f"(second) : "memory");
}

/// PTX ISA, "st".
FMHA_DEVICE void store_shared(SharedAddress to, const Words4& v) {
  asm volatile("st.shared.v4.u32 [%0], {%1, %2, %3, %4};" ::"r"(to), "r"(v[0]), "r"(v[1]), "r"(v[2]), "r"(v[3])
               : "memory");
}

/// PTX ISA, "st".
FMHA_DEVICE void store_shared(SharedAddress to, const Floats4& v) {
  asm volatile("st.shared.v4.f32 [%0], {%1, %2, %3, %4};" ::"r"(to), "f"(v[0]), "f"(v[1]), "f"(v[2]), "f"(v[3])
               : "memory");
}

/// Makes this thread's writes to shared memory visible to the tensor cores and TMA, once a barrier follows.
/// PTX ISA, "membar / fence".
FMHA_DEVICE void fence_proxy_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

/// For what no kernel of this launch writes. The compiler may move and merge these loads. PTX ISA, "ld.global.nc".
FMHA_DEVICE u32 load_constant_word(u64 from) {
  u32 value;
  asm("ld.global.nc.u32 %0, [%1];" : "=r"(value) : "l"(from));
  return value;
}

/// PTX ISA, "ld.global.nc".
FMHA_DEVICE Words2 load_constant_two_words(u64 from) {
  Words2 v;
  asm("ld.global.nc.v2.u32 {%0, %1}, [%2];" : "=r"(v[0]), "=r"(v[1]) : "l"(from));
  return v;
}

/// The same, but loaded where it stands, so that no register has to keep it. PTX ISA, "ld.global.nc".
FMHA_DEVICE Words4 reload_constant_words(u64 from) {
  Words4 v;
  asm volatile("ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v[0]), "=r"(v[1]), "=r"(v[2]), "=r"(v[3])
               : "l"(from));
  return v;
}

/// PTX ISA, "ld.global.nc".
FMHA_DEVICE Words4 load_constant_words(u64 from) {
  Words4 v;
  asm("ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(v[0]), "=r"(v[1]), "=r"(v[2]), "=r"(v[3]) : "l"(from));
  return v;
}

/// 1, 2 or 4 words, and zeros after them. Unlike ld.global.nc, ptxas does not move this behind a later wait, so it is
/// in flight meanwhile. PTX ISA, "ld".
template <int kWords>
FMHA_DEVICE Words4 load_early(u64 from) {
  Words4 v{};
  if constexpr (kWords == 1)
    asm volatile("ld.global.u32 %0, [%1];" : "=r"(v[0]) : "l"(from) : "memory");
  else if constexpr (kWords == 2)
    asm volatile("ld.global.v2.u32 {%0, %1}, [%2];" : "=r"(v[0]), "=r"(v[1]) : "l"(from) : "memory");
  else
    asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v[0]), "=r"(v[1]), "=r"(v[2]), "=r"(v[3])
                 : "l"(from)
                 : "memory");
  return v;
}

/// Through the L2 alone, so that it sees what other CTAs of this launch wrote. PTX ISA, "ld".
FMHA_DEVICE float load_global_float(u64 from) {
  float value;
  asm volatile("ld.global.cg.f32 %0, [%1];" : "=f"(value) : "l"(from) : "memory");
  return value;
}

/// PTX ISA, "ld".
FMHA_DEVICE Floats4 load_global_floats(u64 from) {
  Floats4 v;
  asm volatile("ld.global.cg.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(v[0]), "=f"(v[1]), "=f"(v[2]), "=f"(v[3])
               : "l"(from)
               : "memory");
  return v;
}

/// PTX ISA, "st".
FMHA_DEVICE void store_global(u64 to, float value) {
  asm volatile("st.global.f32 [%0], %1;" ::"l"(to), "f"(value) : "memory");
}

/// PTX ISA, "st".
FMHA_DEVICE void store_global(u64 to, u32 first, u32 second) {
  asm volatile("st.global.v2.u32 [%0], {%1, %2};" ::"l"(to), "r"(first), "r"(second) : "memory");
}

/// PTX ISA, "st".
FMHA_DEVICE void store_global(u64 to, const Words4& v) {
  asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(v[0]), "r"(v[1]), "r"(v[2]), "r"(v[3])
               : "memory");
}

/// PTX ISA, "st".
FMHA_DEVICE void store_global(u64 to, const Floats4& v) {
  asm volatile("st.global.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(to), "f"(v[0]), "f"(v[1]), "f"(v[2]), "f"(v[3])
               : "memory");
}

/// Returns the counter and adds one. After `last` comes zero, so a counter that is drawn to its end needs no reset.
/// PTX ISA, "atom".
FMHA_DEVICE u32 draw_ticket(u64 counter, u32 last) {
  u32 ticket;
  asm volatile("atom.relaxed.gpu.global.inc.u32 %0, [%1], %2;" : "=r"(ticket) : "l"(counter), "r"(last) : "memory");
  return ticket;
}

/// The same, but it also publishes the caller's writes and sees those of all who drew before. PTX ISA, "atom".
FMHA_DEVICE u32 draw_ticket_ordered(u64 counter, u32 last) {
  u32 ticket;
  asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;" : "=r"(ticket) : "l"(counter), "r"(last) : "memory");
  return ticket;
}

/// Copies `bytes` (0 to 16) and fills the rest of the 16 with zeros. PTX ISA, "cp.async".
FMHA_DEVICE void cp_async_16(SharedAddress to, u64 from, int bytes) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes) : "memory");
}

/// The same for 4, 8 or 16 bytes, through the L1. PTX ISA, "cp.async".
template <int kBytes>
FMHA_DEVICE void cp_async_small(SharedAddress to, u64 from, int bytes) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(to), "l"(from), "r"(bytes), "n"(kBytes)
               : "memory");
}

/// PTX ISA, "cp.async.commit_group".
FMHA_DEVICE void cp_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// PTX ISA, "cp.async.wait_group / cp.async.wait_all".
FMHA_DEVICE void cp_async_wait_all() { asm volatile("cp.async.wait_all;" ::: "memory"); }

/// Waits until at most this many of the thread's groups are in flight.
/// PTX ISA, "cp.async.wait_group / cp.async.wait_all".
template <int kPending>
FMHA_DEVICE void cp_async_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

}  // namespace fmha
