#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>

#include "sim/hazards/shadow_memory.hpp"
#include "sim/numerics/mma_operand.hpp"

namespace fmha::sim {

class Warp;

/// The order of four warps' `wgmma`. Each warp computes its rows as it issues, and the operation completes for all
/// four at once: kernels rely on that when one thread releases a stage for its whole warpgroup.
class Warpgroup {
 public:
  static constexpr int kWarps = 4;

  /// The B of one `wgmma`, which the first warp to issue it reads for all four.
  struct CommonOperand {
    uint32_t sequence = 0;
    uint32_t pc = 0;
    uint64_t descriptor = 0;
    WritesSeen writes_seen;
    MmaOperand values{0, 0};
  };

  explicit Warpgroup(Agent agent) : agent_(agent) {}

  /// Counts the warp's next `wgmma`, which takes `ticks` of logical time.
  Epoch issue(Warp& warp, uint64_t ticks);
  void commit(Warp& warp);
  /// `wgmma.wait_group`. False if the warp must sleep until the others have issued their share.
  bool try_wait(Warp& warp, uint64_t pending);

  /// It may hold that of another operation.
  CommonOperand& common_operand(uint32_t sequence);

  void fence(const Warp& warp);
  bool fenced_since_commit(const Warp& warp) const;

 private:
  struct Member {
    uint32_t issued = 0;
    uint32_t committed = 0;
    uint32_t retired = 0;
    std::deque<uint32_t> groups;  ///< the last operation of each
    uint64_t done_time = 0;
    bool fenced = false;
  };

  Agent agent_;
  std::array<Member, kWarps> members_;
  std::map<uint32_t, VectorClock> group_clocks_;  ///< by last operation
  uint32_t commits_ = 0;
  std::array<std::unique_ptr<CommonOperand>, 32> common_operands_;
};

}  // namespace fmha::sim
