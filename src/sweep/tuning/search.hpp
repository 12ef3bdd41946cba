#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "sweep/tuning/table.hpp"

namespace fmha {

/// What each variant of one round cost. Those that failed the check are absent.
using Costs = std::map<Variant, double>;

/// Looks for one problem's cheapest variant by comparing the best so far with its neighbours. It runs nothing itself.
/// Only costs of one round are compared, since a card's speed drifts.
class Search {
 public:
  /// The first round has all of `starts`, and the neighbours of the first along `axes`; along none, if that is empty.
  Search(Problem problem, DeviceSpec device, const std::vector<Variant>& starts, std::set<std::string> axes);

  const Problem& problem() const { return problem_; }
  /// With the best so far first. Empty once there is nothing new to try.
  const std::vector<Variant>& next_round() const { return round_; }
  void record(const Costs& costs);
  /// The cheapest few that beat the best so far in the last round, and then that one.
  const std::vector<Variant>& finalists() const { return finalists_; }

 private:
  /// The variant with the planner's choices filled in, or nothing if it cannot run.
  std::optional<Variant> planned(const Variant& variant) const;
  /// Unless it cannot run, or has been tried under any spelling.
  void enter(const Variant& variant);
  void enter_neighbours(const Variant& centre);

  Problem problem_;
  DeviceSpec device_;
  std::set<std::string> axes_;
  std::vector<Variant> round_;
  std::vector<Variant> finalists_;
  std::set<Variant> tried_;
};

}  // namespace fmha
