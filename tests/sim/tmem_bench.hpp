#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

#include "sim/bench.hpp"

namespace fmha {

inline constexpr int kOutputColumns = 64;
inline constexpr uint64_t kPlainTile = 0x0000'4010'0008'0000;  // K-major with no swizzle: 8 rows of 32 bytes take 256

/// Fills 8 KiB of shared memory at %r1 from "in", runs `body` with the warp's quarter of tensor memory at %r2, and then
/// stores tensor memory as out[block][lane][column]. %p1 is set in the cluster's first thread, and %rd1 describes %r1.
inline std::string kernel_around(const std::string& body, int cta_group) {
  return fmt::format(
      R"(.shared .align 1024 .b8 tile[8192]; .shared .u64 barrier; .shared .u32 slot; .reg .b32 %v<8>, %t, %b;
      mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; mov.u32 %r1, tile; mov.u32 %r0, 0; setp.lt.u32 %p0, %t, 32;
      @%p0 tcgen05.alloc.cta_group::{1}.sync.aligned.shared::cta.b32 [slot], {2}; @%p0 mbarrier.init.shared.b64 [barrier], 1;
      FILL: mad.lo.u32 %r3, %t, 64, %r0; mad.lo.u32 %r4, %b, 8192, %r3; mad.wide.u32 %rd0, %r4, 1, %in; ld.global.u32 %r4, [%rd0];
      add.u32 %r3, %r3, %r1; st.shared.u32 [%r3], %r4; add.u32 %r0, %r0, 4; setp.lt.u32 %p2, %r0, 64; @%p2 bra FILL;
      fence.proxy.async; barrier.cluster.arrive; barrier.cluster.wait; ld.shared.u32 %r2, [slot];
      and.b32 %r3, %t, 96; mad.lo.u32 %r2, %r3, 65536, %r2; or.b32 %r3, %t, %b; setp.eq.u32 %p1, %r3, 0;
      bfe.u32 %r3, %r1, 4, 14; mad.wide.u32 %rd1, %r3, 1, {3};
      {0}
      @%p1 tcgen05.commit.cta_group::{1}.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [barrier], {4};
      WAIT: mbarrier.try_wait.parity.shared.b64 %p2, [barrier], 0; @!%p2 bra WAIT; mov.u32 %r0, 0;
      DUMP: add.u32 %r3, %r2, %r0; tcgen05.ld.sync.aligned.32x32b.x1.b32 {{%r4}}, [%r3]; mad.lo.u32 %r3, %b, 128, %t;
      mad.lo.u32 %r3, %r3, {2}, %r0; mad.wide.u32 %rd0, %r3, 4, %out; st.global.u32 [%rd0], %r4;
      add.u32 %r0, %r0, 1; setp.lt.u32 %p2, %r0, {2}; @%p2 bra DUMP; barrier.cluster.arrive; barrier.cluster.wait;
      @%p0 tcgen05.dealloc.cta_group::{1}.sync.aligned.b32 %r2, {2};)",
      body, cta_group, kOutputColumns, kPlainTile, cta_group == 2 ? 3 : 1);
}

struct Cells {
  std::vector<uint32_t> words;

  uint32_t at(int lane, int column, int block = 0) const {
    return words[(block * 128 + lane) * kOutputColumns + column];
  }
};

/// `tiles` holds 8 KiB for each block.
inline std::pair<Outcome, Cells> run_on_tiles(const std::string& body, std::span<const std::byte> tiles,
                                              uint32_t cta_group, int arch) {
  SimBench bench({.arch = arch, .check_hazards = false}, tiles, 1 << 16);
  const Outcome outcome =
      bench.run_ptx(kernel_around(body, static_cast<int>(cta_group)),
                    {.grid = {cta_group, 1, 1}, .block = {128, 1, 1}, .cluster = {cta_group, 1, 1}});
  return {outcome, {bench.output(2 * 128 * kOutputColumns)}};
}

}  // namespace fmha
