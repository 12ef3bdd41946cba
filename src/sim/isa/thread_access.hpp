#pragma once

#include <cstdint>
#include <optional>

#include "sim/isa/memory_access.hpp"

namespace fmha::sim {

/// The memory-order, scope and cache modifiers of a load, a store or an atomic.
struct Ordering {
  Via via = Via::kL1;
  Scope scope = Scope::kGpu;
  bool acquires = false;
  bool releases = false;

  bool is_strong() const { return via == Via::kStrong || via == Via::kAtomic; }
};

Ordering take_ordering(Decoder& decoder);

/// One instruction's loads, stores or atomics, lane by lane, counted and checked for races. `finish` must follow.
class ThreadAccess {
 public:
  enum class Role : uint8_t {
    kLoad,
    kStore,
    kExchange,    ///< `atom`
    kCount,       ///< `red`
    kAccumulate,  ///< either, adding floats, which are data and never a signal
  };

  /// Each lane takes `bytes`, which are aligned and in range.
  ThreadAccess(Warp& warp, Role role, const Ordering& ordering, const Address& operand, uint32_t bytes);

  Undefined load(const Place& place, uint64_t address, int lane, void* to);
  void store(const Place& place, uint64_t address, int lane, const void* from, Undefined data);
  /// For an atomic, which then updates the place itself: in shared memory, with the access that this returns.
  const Access& begin_update(const Place& place, uint64_t address, int lane);
  void finish();

 private:
  bool reads() const { return role_ == Role::kLoad || role_ == Role::kExchange; }
  bool signals() const { return role_ != Role::kLoad && role_ != Role::kAccumulate; }
  void begin_shared(const SharedPlace& place, int lane);
  void begin_global(uint64_t address, int lane, const void* written);

  Warp& warp_;
  Role role_;
  Ordering ordering_;
  Access access_;
  LaneAccess lanes_;
  bool reaches_shared_ = false;
  ClusterCounts learnt_;
  std::optional<ClusterCounts> passed_on_;
};

}  // namespace fmha::sim
