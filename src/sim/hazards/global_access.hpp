#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "sim/hazards/hazard.hpp"
#include "sim/hazards/vector_clock.hpp"

namespace fmha::sim {

/// The way by which an access reaches global memory.
enum class Via : uint8_t {
  kL1,          ///< a plain load or store, or `cp.async.ca`
  kL2,          ///< one that passes L1 by, as `.cg` does
  kReadOnly,    ///< `ld.global.nc`
  kStrong,      ///< a volatile or scoped load or store
  kAtomic,      ///< `atom` and `red`
  kBulk,        ///< TMA, through the async proxy
  kBulkReduce,  ///< which is atomic too
  kTensorMap,   ///< TMA reads its tensor map, through a proxy and a cache of their own
};

/// What one instruction of one warp did to global memory, apart from where.
struct GlobalAccess {
  Actor actor;
  Epoch epoch;     ///< what must be waited for to come after it
  Epoch or_epoch;  ///< or else this, if its count is not 0
  Via via = Via::kL1;
  Scope scope = Scope::kGpu;  ///< of a strong one
  bool is_write = false;
  bool is_async = false;  ///< a copy, which is done once a wait for it returns
  bool is_wide = false;   ///< by several lanes, each for itself

  bool is_strong() const { return via == Via::kStrong || via == Via::kAtomic || via == Via::kBulkReduce; }
  bool is_bulk() const { return via == Via::kBulk || via == Via::kBulkReduce; }
};

using ClockSnapshot = std::shared_ptr<const VectorClock>;

/// What a cluster has done to global memory since it last had the turn. Clusters run in parallel, so they only write
/// it down; `GlobalShadow` then reads their logs in an order that does not depend on the host.
class AccessLog {
 public:
  static constexpr uint64_t kLineBytes = 64;
  static constexpr uint64_t kPageLines = 4096;

  /// Some bytes of a line, or whole lines of one page.
  struct Piece {
    uint64_t line;
    uint64_t bytes;  ///< a bit for each
    uint32_t lines;
    uint32_t digest;  ///< of what a store wrote
  };

  struct Entry {
    GlobalAccess access;
    ClockSnapshot after;
    /// Less than `after`, or null. For a plain access, what all of its lanes come after. For a strong load, what it
    /// came after before it read. For a tensor map, what its last acquire fence came after.
    ClockSnapshot narrower;
    size_t end = 0;  ///< of its pieces
  };

  /// The first `griddepcontrol.launch_dependents` of a CTA, or its exit if there was none.
  struct Trigger {
    ClockSnapshot after;  ///< null for an exit
    bool follows_earlier_launches;
  };

  /// Adds bytes to the entry that `close` will make. `written` is null for a read or an atomic.
  void add(uint64_t address, uint64_t bytes, const std::byte* written = nullptr);
  bool is_open() const { return pieces_.size() > closed_; }
  void close(const GlobalAccess& access, ClockSnapshot after, ClockSnapshot narrower = nullptr);

  std::span<const Entry> entries() const { return entries_; }
  std::span<const Piece> pieces_of(const Entry& entry) const {
    const size_t begin = &entry == entries_.data() ? 0 : (&entry - 1)->end;
    return std::span(pieces_).subspan(begin, entry.end - begin);
  }

  std::vector<Trigger> triggers;

 private:
  void add_to_line(uint64_t line, uint64_t bytes, uint32_t digest, bool may_extend);

  std::vector<Entry> entries_;
  std::vector<Piece> pieces_;
  size_t closed_ = 0;
  size_t clock_bytes_ = 0;
};

}  // namespace fmha::sim
