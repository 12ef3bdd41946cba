#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "prediction/parameters.hpp"
#include "prediction/recording.hpp"

namespace fmha::prediction {

/// What warps share. All but the last two are parts of an SM.
enum class Unit : uint8_t { kTensor, kEx2, kFma, kAlu, kIssue, kShared, kTmem, kSmPort, kL2, kMemory };
inline constexpr auto kUnitNames = std::to_array<std::string_view>(
    {"tensor", "ex2", "fma", "alu", "issue", "shared", "tmem", "sm-port", "l2", "memory"});

enum class Cause : uint8_t { kTensor, kMemory, kShared, kTmem, kBarrier, kFence, kArithmetic, kLaunch, kCode };
inline constexpr auto kCauseNames = std::to_array<std::string_view>(
    {"tensor", "memory", "shared", "tmem", "barrier", "fence", "arithmetic", "launch", "code"});

inline constexpr int kNoWarp = -1;

/// A time for which a warp could not issue.
struct Stall {
  double start = 0;
  double end = 0;
  uint32_t pc = kUnknownPc;
  Cause cause = Cause::kBarrier;
  int source = kNoWarp;  ///< the warp that ended it, by what it issued at `source_time`
  double source_time = 0;
};

/// Asynchronous work that a warp has started.
struct Work {
  double start = 0;
  double end = 0;
  uint32_t pc = kUnknownPc;
  Unit unit = Unit::kTensor;
  float share = 1;  ///< of what the SM has of that unit
};

struct WarpHistory {
  double start = 0;
  double end = 0;
  std::vector<Stall> stalls;
  std::vector<Work> work;  ///< of the first cluster, or of all if `Conditions` asks
};

/// What a buffer's accesses cost.
struct BufferTraffic {
  double unmerged_share = 1;  ///< as in `BufferUse`
  double miss_share = 0;      ///< of the bytes that a cluster touches first, those that go to or from the memory
  bool is_scratch = false;    ///< the call writes it and reads it back
};

struct Conditions {
  double clock_mhz = 0;
  std::vector<BufferTraffic> buffers;
  bool keeps_all_work = false;
};

/// In cycles.
struct Replay {
  double end = 0;
  double mean_end = 0;                           ///< of the places where clusters run
  std::array<double, kUnitNames.size()> busy{};  ///< of the average recorded SM, or of the card
  std::vector<WarpHistory> warps;                ///< cluster after cluster
};

/// Plays the recorded warps on a card's units, each instruction at the earliest time that they allow.
Replay replay(const Recording& recording, const Parameters& parameters, const Conditions& conditions);

}  // namespace fmha::prediction
