#include "sweep/selection.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <set>

#include "config/kernel_file.hpp"
#include "core/digest.hpp"

namespace fmha {
namespace {

void drop_empty(std::vector<CaseGroup>& groups) {
  std::erase_if(groups, [](const CaseGroup& group) { return group.empty(); });
}

/// An id names a plug-in but not its file.
std::string identity_of(const std::string& id, const Request& request) {
  return KernelFile::parse(request.kernel) ? id + " " + request.kernel : id;
}

}  // namespace

void filter(std::vector<CaseGroup>& groups, const std::vector<std::string>& patterns) {
  const auto is_left_out = [&](const Case& one) {
    return !patterns.empty() && std::ranges::none_of(patterns, [&](const std::string& pattern) {
      return fnmatch(("*" + pattern + "*").c_str(), one.id.c_str(), 0) == 0;
    });
  };
  for (CaseGroup& group : groups) std::erase_if(group, is_left_out);
  drop_empty(groups);
}

Coverage take_shard(std::vector<CaseGroup>& groups, int64_t shard, int64_t shards) {
  Coverage coverage{.shard = shard, .shards = shards};
  Digest digest;
  for (int64_t i = 0; i < std::ssize(groups); ++i) {
    for (Case& one : groups[i]) {
      one.request.position = coverage.total++;
      digest.add(one.id);
    }
    if (i % shards != shard - 1) groups[i].clear();
    coverage.planned += std::ssize(groups[i]);
  }
  drop_empty(groups);
  coverage.sweep = digest.hex();
  return coverage;
}

const Result* first_stranger(const std::vector<Result>& results, const std::vector<CaseGroup>& groups) {
  std::set<std::string> planned;
  for (const CaseGroup& group : groups)
    for (const Case& one : group) planned.insert(identity_of(one.id, one.request));
  const auto found = std::ranges::find_if(
      results, [&](const Result& result) { return !planned.contains(identity_of(result.id, result.request)); });
  return found == results.end() ? nullptr : &*found;
}

std::vector<Result> take_finished(std::vector<CaseGroup>& groups, const std::vector<Result>& earlier) {
  std::map<std::string_view, const Result*> by_id;
  for (const Result& result : earlier)
    if (result.status != Status::kError) by_id[result.id] = &result;

  std::vector<Result> kept;
  for (CaseGroup& group : groups) {
    const bool is_whole = std::ranges::all_of(group, [&](const Case& one) { return by_id.contains(one.id); });
    std::erase_if(group, [&](const Case& one) {
      const auto found = by_id.find(one.id);
      if (found == by_id.end() || (found->second->timing && !is_whole)) return false;
      kept.push_back(one.completed(*found->second, found->second->device));
      return true;
    });
  }
  drop_empty(groups);
  return kept;
}

std::vector<Result> take_unsupported(std::vector<CaseGroup>& groups, const std::string& device) {
  std::vector<Result> unsupported;
  for (CaseGroup& group : groups)
    std::erase_if(group, [&](const Case& one) {
      if (one.refusal) unsupported.push_back(one.result(device, Status::kUnsupported, one.refusal->reason));
      return one.refusal.has_value();
    });
  drop_empty(groups);
  return unsupported;
}

}  // namespace fmha
