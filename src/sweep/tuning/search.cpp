#include "sweep/tuning/search.hpp"

#include <algorithm>
#include <utility>

#include "candidates/builtin/family.hpp"

namespace fmha {
namespace {

constexpr size_t kFinalists = 2;
constexpr double kMinGain = 1.005;         // anything less may be noise, and is not worth another round
constexpr int64_t kLargestFineValue = 16;  // in an axis's own steps: above this, one more or less changes little

/// The values next to `value`, and those twice and half as large.
std::set<int64_t> values_near(int64_t value, const TuningAxis& axis) {
  std::set<int64_t> values{2 * value, value / 2 / axis.multiple * axis.multiple};
  if (value <= kLargestFineValue * axis.multiple) values.insert({value - axis.multiple, value + axis.multiple});
  return values;
}

}  // namespace

Search::Search(Problem problem, DeviceSpec device, const std::vector<Variant>& starts, std::set<std::string> axes)
    : problem_(std::move(problem)), device_(std::move(device)), axes_(std::move(axes)) {
  for (const Variant& start : starts) enter(start);
  if (!round_.empty()) enter_neighbours(Variant(round_.front()));
}

void Search::record(const Costs& costs) {
  std::vector<Variant> ranking = std::exchange(round_, {});
  const Variant holder = ranking.front();
  const bool holder_passed = costs.contains(holder);
  std::erase_if(ranking, [&](const Variant& variant) {
    return !costs.contains(variant) || (holder_passed && kMinGain * costs.at(variant) >= costs.at(holder));
  });
  std::ranges::stable_sort(ranking, {}, [&](const Variant& variant) { return costs.at(variant); });
  finalists_.assign(ranking.begin(), ranking.begin() + std::min<std::ptrdiff_t>(kFinalists, std::ssize(ranking)));
  if (holder_passed) finalists_.push_back(holder);
  if (ranking.empty() || axes_.empty()) return;

  const Variant& best = ranking.front();
  round_ = {best};
  // Gains along different axes often add up, and trying that at once saves a round for each.
  Variant all_gains = best;
  for (const Variant& variant : ranking) {
    if (variant.kernel != best.kernel) continue;
    Variant more = all_gains;
    more.tuning.insert(variant.tuning.begin(), variant.tuning.end());
    if (planned(more)) enter(all_gains = more);
  }
  enter_neighbours(best);
  if (round_.size() == 1) round_.clear();
}

std::optional<Variant> Search::planned(const Variant& variant) const {
  const OrUnsupported<Plan> plan = make_plan(*find_family(variant.kernel), problem_, variant.tuning, device_);
  return plan ? std::optional(Variant{variant.kernel, plan->tuning}) : std::nullopt;
}

void Search::enter(const Variant& variant) {
  if (const std::optional<Variant> whole = planned(variant); whole && tried_.insert(*whole).second)
    round_.push_back(variant);
}

void Search::enter_neighbours(const Variant& centre) {
  const Tuning current = planned(centre).value_or(centre).tuning;
  for (const TuningAxis& axis : find_family(centre.kernel)->axes) {
    const std::string name(axis.name);
    if (!axes_.contains(name)) continue;
    for (const int64_t value : values_near(current.contains(name) ? current.at(name) : axis.min, axis)) {
      Variant neighbour = centre;
      neighbour.tuning[name] = value;
      enter(neighbour);
    }
  }
}

}  // namespace fmha
