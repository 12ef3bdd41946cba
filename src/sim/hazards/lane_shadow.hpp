#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <deque>
#include <vector>

#include "sim/hazards/hazard.hpp"
#include "sim/machine/address_map.hpp"
#include "sim/machine/lanes.hpp"

namespace fmha::sim {

class Warp;

/// What the lanes of a warp read or write in one instruction.
struct LaneAccess {
  enum class Kind : uint8_t {
    kPlain,
    kVolatile,
    kAtomic,
    kMatrix,  ///< `ldmatrix` and `stmatrix`: a lane gives the address, but the whole warp has the data
  };

  /// Set in the address of shared memory, to keep it apart from global memory.
  static constexpr uint64_t kShared = uint64_t{1} << 63;

  void add_shared(int lane, uint32_t rank, uint32_t offset) {
    add(lane, kShared | address_map::shared_address(rank, offset));
  }
  void add(int lane, uint64_t address) {
    addresses[lane] = address;
    lanes |= lane_bit(lane);
    lowest = std::min(lowest, address);
    highest = std::max(highest, address);
  }

  uint32_t pc = 0;
  uint32_t bytes = 0;  ///< for each lane
  Kind kind = Kind::kPlain;
  bool is_write = false;
  LaneMask lanes = 0;
  LaneMask unchanged = 0;  ///< those that store what is there already
  uint64_t lowest = ~uint64_t{0};
  uint64_t highest = 0;
  Lanes<uint64_t> addresses;
};

/// Finds races between the lanes of one warp, such as a missing `__syncwarp`. It holds only the latest accesses since
/// all lanes last met.
class LaneShadow {
 public:
  explicit LaneShadow(Warp& warp) : warp_(warp) {}

  void access(const LaneAccess& access);
  /// The writes of a `cp.async`, once it is complete.
  void land(const LaneAccess& copy);

  /// These lanes meet at a barrier.
  void meet(LaneMask lanes);
  /// Lanes may also order each other through an mbarrier or a flag. Any signal counts for any later wait.
  void signal(LaneMask lanes, bool is_volatile = false) { note({Event::kSignal, is_volatile, lanes}); }
  void wait(LaneMask lanes, bool is_volatile = false) { note({Event::kWait, is_volatile, lanes}); }

 private:
  static constexpr uint32_t kChunkBytes = 16;

  struct Event {
    enum Kind : uint8_t { kMeet, kSignal, kWait };

    Kind kind;
    bool is_volatile;
    LaneMask lanes;
  };

  /// Where an access stands in the warp's run.
  struct Moment {
    uint32_t pc;
    LaneAccess::Kind kind;
    LaneMask path;
    uint32_t merges;
    size_t events;
  };

  struct Read {
    LaneAccess access;
    Moment moment;
  };

  /// For each byte, the lanes that wrote its value, and when.
  struct Chunk {
    uint64_t number = 0;
    uint32_t generation = 0;
    std::array<LaneMask, kChunkBytes> writers;
    std::array<uint16_t, kChunkBytes> moments;
  };

  bool is_empty() const { return writes_.empty() && reads_.empty() && landed_.empty(); }
  void note(Event event);
  void clear();
  Moment now(const LaneAccess& access) const;
  /// The lanes that come after what `lanes` did at `moment`.
  LaneMask followers(LaneMask lanes, const Moment& moment, bool trusts_volatile) const;
  Chunk& slot_for(uint64_t number);
  /// Calls `body(chunk, byte)` for each byte of one lane's access that is known to be written.
  template <class Body>
  void for_each_written(const LaneAccess& access, int lane, const Body& body);

  void check_against_writes(const LaneAccess& access, const Moment& moment);
  void record_write(const LaneAccess& access, const Moment& moment);
  void check_earlier_reads(const LaneAccess& write, const Moment& moment);
  struct Side {
    const Moment& moment;
    LaneMask lanes;
    bool is_write;
  };
  void check(const Side& earlier, const Side& later, uint64_t address);

  Warp& warp_;
  std::vector<Event> events_;
  std::deque<Read> reads_;
  std::vector<Read> landed_;  ///< recorded only if an access follows before the lanes meet
  std::vector<Moment> writes_;
  std::vector<Chunk> chunks_;  ///< a cache, made on the first write
  uint32_t generation_ = 1;
  uint64_t lowest_written_ = ~uint64_t{0};
  uint64_t end_of_written_ = 0;
};

}  // namespace fmha::sim
