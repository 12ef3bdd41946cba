#pragma once

#include <cstdint>

/// As much of the machine code of sm_80 to sm_120 as bears on time. NVIDIA does not document it: the fields and the
/// opcodes here were read off `nvdisasm -hex`.
namespace fmha::prediction {

enum class Op : uint8_t {
  kOther,  ///< it takes an issue slot and no pipe
  // Arithmetic, by its pipe.
  kFma,
  kPairFma,
  kMultiply,
  kAlu,
  kHalf,
  kPack,
  kPackFp8,  ///< from fp32
  kSpecial,  ///< MUFU, and the slow conversions
  kDouble,
  kMma,  ///< `mma.sync`
  // The simulator's events say what these do.
  kMemory,
  kTmemMove,
  kMbarrierWait,
  kMbarrier,
  kBarrier,
  kBulkCopy,
  kTmemMma,
  kTmemCommit,
  // The instruction says all.
  kLocalLoad,
  kLocalStore,
  kShuffle,
  kCopyCommit,
  kBulkCommit,
  kMapPrefetch,
  kCountWait,  ///< until at most `count` of those that set the scoreboard `awaited` are under way
  kWgmma,
  kWgmmaWait,
  kCtaFence,
  kGpuFence,
  kProxyFence,
  kBranch,
  kIndirectBranch,
  kCall,
  kReturn,
  kExit,
};

constexpr bool has_events(Op op) { return op >= Op::kMemory && op <= Op::kTmemCommit; }

inline constexpr uint8_t kScoreboards = 6;
inline constexpr uint32_t kUnknownPc = ~uint32_t{0};

struct SassInstruction {
  Op op = Op::kOther;
  uint8_t stall = 1;                     ///< cycles until the warp may issue again
  uint8_t sets_on_write = kScoreboards;  ///< a scoreboard, or none
  uint8_t sets_on_read = kScoreboards;
  uint8_t waits_on = 0;  ///< a bit for each scoreboard
  bool is_conditional = false;

  uint8_t awaited = 0;
  uint16_t count = 0;  ///< also a wgmma's N, the words of a local access, or the size of an `mma.sync` in halves
  bool has_shared_a = false;
  bool ends_group = false;
  int32_t jump = 0;  ///< in instructions from the next one; or a local access's offset in bytes

  uint32_t pc = kUnknownPc;  ///< of the PTX instruction that it came from
};

SassInstruction decode_sass(uint64_t low, uint64_t high, int arch);

}  // namespace fmha::prediction
