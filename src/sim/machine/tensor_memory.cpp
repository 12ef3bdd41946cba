#include "sim/machine/tensor_memory.hpp"

#include <algorithm>
#include <bit>
#include <string>
#include <utility>

#include "sim/provenance/cell_record.hpp"

namespace fmha::sim {
namespace {

constexpr uint32_t kSmallestAllocation = 32;
constexpr uint32_t kColumns = TensorMemory::kColumns;
constexpr uint32_t kBandLanes = TensorMemory::kBandLanes;
constexpr uint32_t kShadowCells = TensorMemory::kLanes / kBandLanes * kColumns;

/// To the shadow, one column of one band is a byte. Calls `body(offset, count)` for each chunk.
template <class Body>
void for_each_chunk(TmemAddress corner, uint32_t columns, const Body& body) {
  uint32_t offset = corner.lane / kBandLanes * kColumns + corner.column;
  for (const uint32_t end = offset + columns; offset < end;) {
    const uint32_t count = std::min(end - offset, ShadowMemory::kChunkBytes - offset % ShadowMemory::kChunkBytes);
    body(offset, count);
    offset += count;
  }
}

ShadowMemory::Namer namer_for(const SimOptions& options) {
  const char* rule = options.strict ? " (which passes between threads only by tcgen05.commit, or by tcgen05.wait and "
                                      "fence::before_thread_sync, and then fence::after_thread_sync)"
                                    : "";
  return [rule](uint32_t offset) {
    return fmt::format("tensor memory at lane {}, column {}{}", offset / kColumns * kBandLanes, offset % kColumns,
                       rule);
  };
}

}  // namespace

void TensorMemory::Column::set_taint(uint32_t quarter, LaneMask which, Taint taint, uint32_t origin_pc) {
  taints[quarter] = (taints[quarter] & Taint::whole(~which)) | (taint & Taint::whole(which));
  if ((taint.any() & which) != 0) origin_pcs[quarter] = origin_pc;
}

// A kernel that takes its allocation to start at column 0 is wrong under every other seed.
TensorMemory::TensorMemory(const Grid& grid, HazardLog& log, CellRecord& cells, std::pmr::memory_resource* arena)
    : log_(log),
      cells_(cells),
      fills_from_top_(grid.options.schedule_seed % 2 != 0),
      shadow_(grid.options.check_hazards && grid.device.architecture().has_tensor_memory ? kShadowCells : 0, log,
              namer_for(grid.options), arena),
      columns_(arena) {}

bool TensorMemory::is_free(uint32_t first, uint32_t columns) const {
  return std::ranges::all_of(allocations_, [&](const Allocation& held) {
    return held.first >= first + columns || first >= held.first + held.columns;
  });
}

uint32_t TensorMemory::free_columns() const {
  uint32_t count = kColumns;
  for (const Allocation& held : allocations_) count -= held.columns;
  return count;
}

std::optional<uint32_t> TensorMemory::allocate(uint32_t columns, const Access& by) {
  if (!std::has_single_bit(columns) || columns < kSmallestAllocation || columns > kColumns)
    throw KernelFault(HazardKind::kTmemMisuse, "an allocation of {} columns; it must be a power of two from {} to {}",
                      columns, kSmallestAllocation, kColumns);
  if (!may_allocate_) throw KernelFault(HazardKind::kTmemMisuse, "an allocation after tcgen05.relinquish_alloc_permit");
  if (columns > last_size_)
    throw KernelFault(HazardKind::kTmemMisuse,
                      "an allocation of {} columns after one of {}; a later one may not be larger", columns,
                      last_size_);

  for (uint32_t step = 0; step < kColumns; step += columns) {
    const uint32_t first = fills_from_top_ ? kColumns - columns - step : step;
    if (!is_free(first, columns)) continue;
    columns_.resize(kColumns);
    for (Column& fresh : std::span(columns_).subspan(first, columns)) {
      fresh.cells.fill(~uint32_t{0});
      fresh.taints.fill(Taint::whole(kAllLanes));
      fresh.origin_pcs.fill(kNoPc);
    }
    last_size_ = columns;
    allocations_.push_back({first, columns, by.actor});
    if (cta_group_ == 2) pair_allocations_.push_back({by.epoch, by.actor});
    if (cta_group_ == 2 && pair_allocations_.size() <= peer_frees_.size())
      report_early_free(peer_frees_[pair_allocations_.size() - 1], by.actor, true);
    return first;
  }
  return std::nullopt;
}

void TensorMemory::free(uint32_t address, uint32_t columns, const Access& access) {
  const auto held = std::ranges::find(allocations_, address, &Allocation::first);
  if (held == allocations_.end() || held->columns != columns)
    throw KernelFault(HazardKind::kTmemMisuse,
                      "this frees {} columns at {:#x}, which is not what a tcgen05.alloc of this block returned",
                      columns, address);
  for (uint32_t lane = 0; lane < kLanes; lane += kBandLanes)
    for_each_chunk({lane, address}, columns,
                   [&](uint32_t offset, uint32_t count) { shadow_.write(offset, count, access); });
  cells_.free_tmem(address, columns);
  allocations_.erase(held);
  ++frees;
}

/// Uses are not told apart by allocation, so only the last `dealloc` is held against them.
void TensorMemory::note_peer_free(const Access& by) {
  peer_frees_.push_back(by.actor);
  if (peer_frees_.size() > pair_allocations_.size()) return;
  const Use& allocation = pair_allocations_[peer_frees_.size() - 1];
  if (!by.after->covers(allocation.epoch)) report_early_free(by.actor, allocation.actor, true);
  if (peer_frees_.size() < pair_allocations_.size()) return;
  for (const Use& use : std::exchange(uses_, {}))
    if (!by.after->covers(use.epoch)) report_early_free(by.actor, use.actor, false);
}

void TensorMemory::note_use(const Access& access) {
  if (cta_group_ != 2) return;
  if (peer_frees_.size() >= pair_allocations_.size()) return report_early_free(peer_frees_.back(), access.actor, false);
  const auto own = std::ranges::find_if(uses_, [&](const Use& use) { return use.epoch.agent == access.epoch.agent; });
  (own != uses_.end() ? *own : uses_.emplace_back()) = {access.epoch, access.actor};
}

/// A `dealloc` that runs ahead of the peer's `alloc` is known to fail the launch on a B300.
void TensorMemory::report_early_free(Actor freer, Actor user, bool is_allocation) {
  log_.report({HazardKind::kTmemMisuse, is_allocation ? Harm::kReal : Harm::kTolerated}, freer, user, [&] {
    return fmt::format("this frees a pair's tensor memory while cluster rank {} may {}. Synchronise the pair first",
                       user.cta_rank, is_allocation ? "not yet have allocated it" : "still be using it");
  });
}

void TensorMemory::require_cta_group(int size) {
  if (cta_group_ != 0 && cta_group_ != size)
    throw KernelFault(HazardKind::kTmemMisuse, "cta_group::{} in a kernel that has used cta_group::{}", size,
                      cta_group_);
  cta_group_ = size;
}

void TensorMemory::report_leaks() {
  for (const Allocation& held : allocations_)
    log_.report(HazardKind::kTmemMisuse, held.actor, std::nullopt, [&] {
      return fmt::format("the block exits with these {} columns still allocated: free them with tcgen05.dealloc",
                         held.columns);
    });
}

void TensorMemory::require_allocated(TmemAddress corner, uint32_t columns) const {
  for (uint32_t column = corner.column; column < corner.column + columns;) {
    const auto held =
        std::ranges::find_if(allocations_, [&](const Allocation& each) { return column - each.first < each.columns; });
    if (held == allocations_.end())
      throw KernelFault(HazardKind::kTmemMisuse,
                        "this uses columns {} to {} of tensor memory, but column {} is not allocated", corner.column,
                        corner.column + columns - 1, column);
    column = held->first + held->columns;
  }
}

void TensorMemory::read(TmemAddress corner, uint32_t columns, const Access& access) {
  require_allocated(corner, columns);
  note_use(access);
  cells_.read_tmem(corner, columns, access.actor);
  for_each_chunk(corner, columns, [&](uint32_t offset, uint32_t count) { shadow_.read(offset, count, access); });
}

void TensorMemory::write(TmemAddress corner, uint32_t columns, const Access& access) {
  require_allocated(corner, columns);
  note_use(access);
  cells_.write_tmem(corner, columns, access.actor);
  for_each_chunk(corner, columns, [&](uint32_t offset, uint32_t count) { shadow_.write(offset, count, access); });
}

}  // namespace fmha::sim
