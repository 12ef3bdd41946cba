#include "sim/machine/paths.hpp"

#include <algorithm>

#include "sim/machine/program.hpp"

namespace fmha::sim {

bool Paths::select_another() {
  for (size_t i = 0; i < paths_.size(); ++i) {
    if (!paths_[i].can_run()) continue;
    current_ = i;
    return true;
  }
  const bool all_parked =
      std::ranges::none_of(paths_, [](const Path& path) { return path.parked == Path::Parked::kNo; });
  return all_parked && abandon_joins() && select_another();
}

bool Paths::reconverge() {
  for (size_t i = paths_.size(); i-- > 0;) {
    if (i == current_ || paths_[i].pc != current().pc) continue;
    current().lanes |= paths_[i].lanes;
    ++merges_;
    erase(i);
  }
  Path& path = current();
  for (size_t i = joins_.size(); i-- > 0;) {
    if (joins_[i].pc != path.pc || (joins_[i].lanes & path.lanes) == 0) continue;
    if ((joins_[i].lanes & live_ & ~path.lanes) != 0) {
      path.parked = Path::Parked::kAtJoin;
      return false;
    }
    joins_.erase(joins_.begin() + static_cast<ptrdiff_t>(i));
  }
  return true;
}

void Paths::split(LaneMask lanes, uint32_t target, uint32_t join_pc) {
  if (!diverged()) joins_.clear();
  if (join_pc != kNoPc) {
    const auto known = std::ranges::find_if(
        joins_, [&](const Join& join) { return join.pc == join_pc && (join.lanes & current().lanes) != 0; });
    if (known == joins_.end()) joins_.push_back({join_pc, current().lanes});
  }
  current().lanes &= ~lanes;
  paths_.push_back({.pc = target, .lanes = lanes});
}

void Paths::exit(LaneMask lanes) {
  live_ &= ~lanes;
  current().lanes &= ~lanes;
  ++current().pc;
  if (current().lanes == 0) erase(current_);
  for (Path& path : paths_) path.parked = Path::Parked::kNo;  // they may have been waiting for these
}

bool Paths::abandon_joins() {
  bool any = false;
  for (Path& path : paths_) {
    if (path.parked != Path::Parked::kAtJoin) continue;
    std::erase_if(joins_, [&](const Join& join) { return join.pc == path.pc && (join.lanes & path.lanes) != 0; });
    path.parked = Path::Parked::kNo;
    any = true;
  }
  return any;
}

void Paths::erase(size_t index) {
  paths_.erase(paths_.begin() + static_cast<ptrdiff_t>(index));
  if (current_ >= index && current_ > 0) --current_;
}

}  // namespace fmha::sim
