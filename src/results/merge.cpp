#include "results/merge.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/error.hpp"
#include "core/text.hpp"

namespace fmha {
namespace {

/// Probes and conformance suites are no sweep and have no method, so they go with any report.
bool has_method(const NamedReport& part) { return !part.report.coverage.sweep.empty() || !part.report.method.empty(); }

/// The first few, and how many more.
std::string some_of(std::vector<std::string> names) {
  constexpr size_t kShown = 5;
  if (const size_t count = names.size(); count > kShown) {
    names.resize(kShown);
    names.push_back(fmt::format("and {} more", count - kShown));
  }
  return join(names, ", ");
}

std::vector<std::string> gaps_in(const std::vector<NamedReport>& parts) {
  std::vector<std::string> gaps;
  std::map<std::pair<std::string, int64_t>, std::set<int64_t>> shards_of_sweep;
  for (const auto& [path, report] : parts) {
    shards_of_sweep[{report.coverage.sweep, report.coverage.shards}].insert(report.coverage.shard);
    if (!report.is_complete())
      gaps.push_back(
          fmt::format("{} has only {} of its {} results", path, report.results.size(), report.coverage.planned));
  }
  for (const auto& [sweep, present] : shards_of_sweep) {
    const int64_t shards = sweep.second;
    std::vector<std::string> absent;
    for (int64_t shard = 1; shard <= std::min(shards, kMaxShards); ++shard)
      if (!present.contains(shard)) absent.push_back(fmt::format("{}/{}", shard, shards));
    if (!absent.empty()) gaps.push_back("no report for shard " + some_of(absent));
  }
  return gaps;
}

void gather_results(std::vector<NamedReport>& parts, Merged& merged) {
  struct Place {
    size_t index;
    std::string_view path;
  };
  std::vector<Result>& results = merged.report.results;
  std::map<std::string, Place> places;
  for (auto& [path, report] : parts) {
    std::map<std::string_view, std::vector<std::string>> shared_with;
    for (Result& result : report.results) {
      const auto [place, is_new] = places.emplace(result.id, Place{results.size(), path});
      if (is_new) {
        results.push_back(std::move(result));
        continue;
      }
      shared_with[place->second.path].push_back(result.id);
      Result& earlier = results[place->second.index];
      if (!is_failure(earlier.status) || is_failure(result.status)) earlier = std::move(result);
    }
    for (const auto& [other, ids] : shared_with)
      merged.overlaps.push_back(fmt::format("{} and {} both hold {}", other, path, some_of(ids)));
  }
}

}  // namespace

void require_same_conditions(const NamedReport& first, const NamedReport& second) {
  if (first.report.device_name() != second.report.device_name())
    throw InputError("{} is from {} and {} from {}: one report holds one device model", first.path,
                     first.report.device_name(), second.path, second.report.device_name());
  if (!has_method(second)) return;
  Method flags = first.report.method;
  flags.insert(second.report.method.begin(), second.report.method.end());
  for (const auto& entry : flags) {
    const auto describe = [&](const Method& method) { return describe_flag(method, entry.first); };
    if (describe(first.report.method) != describe(second.report.method))
      throw InputError("{} ran {} and {} {}: one report holds one method", first.path, describe(first.report.method),
                       second.path, describe(second.report.method));
  }
}

Merged merge(std::vector<NamedReport> parts) {
  const auto with_method = std::ranges::find_if(parts, has_method);
  const NamedReport& leader = with_method != parts.end() ? *with_method : parts.at(0);
  const Report& first = leader.report;
  Merged merged{.report = {first.tool, first.environment, first.method}, .gaps = gaps_in(parts)};
  std::map<std::string, int64_t> totals;
  for (const NamedReport& part : parts) {
    require_same_conditions(leader, part);
    totals[part.report.coverage.sweep] = part.report.coverage.total;
  }
  gather_results(parts, merged);

  Coverage& coverage = merged.report.coverage;
  const int64_t held = std::ssize(merged.report.results);
  if (totals.size() == 1) {
    std::ranges::stable_sort(merged.report.results, {}, [](const Result& result) { return result.request.position; });
    coverage = {.sweep = first.coverage.sweep, .total = first.coverage.total, .planned = first.coverage.total};
    if (held >= coverage.total) merged.gaps.clear();  // one report has made up for another
  } else {
    // Sweeps may overlap, so all that is known of a gap is that it is there.
    coverage.total = coverage.planned = held + std::ssize(merged.gaps);
  }
  return merged;
}

}  // namespace fmha
