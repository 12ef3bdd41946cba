#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/finding.hpp"
#include "sim/hazards/hazard.hpp"
#include "sim/machine/grid.hpp"

namespace fmha::sim {

Site site_of(Actor actor, const Grid& grid, uint64_t cluster_index);
/// Gives a cluster's hazard its source lines and the seed that replays it.
Finding to_finding(const Hazard& hazard, const Grid& grid, uint64_t cluster_index);

/// Collects what launches did wrong, and puts it in the order in which to read it.
class FindingList {
 public:
  /// One that the launch went on from.
  void add(Finding finding, Harm harm, const SimOptions& options);
  /// What ended the launch: a fault, a hang, or the waits of a deadlock.
  void add_fatal(std::span<const Hazard> hazards, const Grid& grid, uint64_t cluster_index);

  /// One finding for each cause, the likeliest first and warnings last. Its further effects are `related`.
  std::vector<Finding> by_cause() const;

 private:
  struct Entry {
    Finding finding;
    Harm harm;
    bool is_fatal = false;
    bool may_be_error = true;  ///< false if --allow names it
  };

  std::vector<Entry> entries_;
};

}  // namespace fmha::sim
