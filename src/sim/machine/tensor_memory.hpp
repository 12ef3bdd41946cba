#pragma once

#include <array>
#include <cstdint>
#include <memory_resource>
#include <optional>
#include <vector>

#include "sim/hazards/register_shadow.hpp"
#include "sim/hazards/shadow_memory.hpp"
#include "sim/machine/grid.hpp"

namespace fmha::sim {

class CellRecord;

/// `lane << 16 | column`
struct TmemAddress {
  uint32_t lane = 0;
  uint32_t column = 0;

  static constexpr TmemAddress of(uint32_t bits) { return {bits >> 16, bits & 0xffff}; }
};

/// One CTA's tensor memory: 128 lanes by 512 columns of 32-bit cells.
class TensorMemory {
 public:
  static constexpr uint32_t kLanes = 128;
  static constexpr uint32_t kColumns = 512;
  /// Every access covers whole bands of this many lanes, so races are tracked by band and column.
  static constexpr uint32_t kBandLanes = 16;

  struct Column {
    alignas(64) std::array<uint32_t, kLanes> cells;
    std::array<Taint, kLanes / kWarpSize> taints;
    std::array<uint32_t, kLanes / kWarpSize> origin_pcs;  ///< kNoPc where nothing was ever written

    /// For the lanes in `which` of one quarter.
    void set_taint(uint32_t quarter, LaneMask which, Taint taint, uint32_t origin_pc);
    /// `reader_pc` is the origin of cells that were never written.
    uint32_t origin_pc(uint32_t quarter, uint32_t reader_pc) const {
      return origin_pcs[quarter] == kNoPc ? reader_pc : origin_pcs[quarter];
    }
  };

  TensorMemory(const Grid& grid, HazardLog& log, CellRecord& cells, std::pmr::memory_resource* arena);

  /// Every method throws KernelFault for a misuse. This one returns nothing while too few columns are free.
  std::optional<uint32_t> allocate(uint32_t columns, const Access& by);
  void free(uint32_t address, uint32_t columns, const Access& access);
  /// The other CTA of the pair frees its half of an allocation, which must come after all that this one does with its
  /// own.
  void note_peer_free(const Access& by);
  void relinquish() { may_allocate_ = false; }
  /// All instructions of a kernel must name the same `.cta_group`.
  void require_cta_group(int size);
  /// At the CTA's exit.
  void report_leaks();

  /// Checks an access to some columns of the band that starts at `corner`, which `column` then makes.
  void read(TmemAddress corner, uint32_t columns, const Access& access);
  void write(TmemAddress corner, uint32_t columns, const Access& access);
  Column& column(uint32_t index) { return columns_[index]; }
  const Column& column(uint32_t index) const { return columns_[index]; }
  bool is_allocated(uint32_t column) const { return !is_free(column, 1); }

  uint32_t free_columns() const;
  uint32_t frees = 0;  ///< for `tcgen05.alloc` to wait on

 private:
  struct Allocation {
    uint32_t first;
    uint32_t columns;
    Actor actor;
  };

  struct Use {
    Epoch epoch;
    Actor actor;
  };

  void note_use(const Access& access);
  void report_early_free(Actor freer, Actor user, bool is_allocation);
  bool is_free(uint32_t first, uint32_t columns) const;
  void require_allocated(TmemAddress corner, uint32_t columns) const;

  HazardLog& log_;
  CellRecord& cells_;
  const bool fills_from_top_;
  ShadowMemory shadow_;
  std::pmr::vector<Column> columns_;  ///< empty until the first allocation
  std::vector<Allocation> allocations_;
  std::vector<Use> pair_allocations_;  ///< all so far
  std::vector<Use> uses_;              ///< in a pair: each agent's last since the peer's last `dealloc`
  std::vector<Actor> peer_frees_;
  uint32_t last_size_ = kColumns;
  bool may_allocate_ = true;
  int cta_group_ = 0;
};

}  // namespace fmha::sim
