#include "run/selection.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <set>

#include "config/kernel_file.hpp"
#include "device/compile/disk_cache.hpp"

namespace fmha {
namespace {

void drop_empty(std::vector<Batch>& batches) {
  std::erase_if(batches, [](const Batch& batch) { return batch.empty(); });
}

/// An id names a plug-in but not its file.
std::string identity_of(const Result& result) {
  return KernelFile::parse(result.request.kernel) ? result.id + " " + result.request.kernel : result.id;
}

}  // namespace

void filter(std::vector<Batch>& batches, const std::vector<std::string>& patterns) {
  const auto is_left_out = [&](const Result& blank) {
    return !patterns.empty() && std::ranges::none_of(patterns, [&](const std::string& pattern) {
      return fnmatch(("*" + pattern + "*").c_str(), blank.id.c_str(), 0) == 0;
    });
  };
  for (Batch& batch : batches) std::erase_if(batch, is_left_out);
  drop_empty(batches);
}

Coverage take_shard(std::vector<Batch>& batches, int64_t shard, int64_t shards) {
  Coverage coverage{.shard = shard, .shards = shards};
  Digest digest;
  for (int64_t i = 0; i < std::ssize(batches); ++i) {
    for (Result& blank : batches[i]) {
      blank.request.position = coverage.total++;
      digest.add(blank.id);
    }
    if (i % shards != shard - 1) batches[i].clear();
    coverage.planned += std::ssize(batches[i]);
  }
  drop_empty(batches);
  coverage.sweep = digest.hex();
  return coverage;
}

const Result* first_stranger(const std::vector<Result>& results, const std::vector<Batch>& batches) {
  std::set<std::string> planned;
  for (const Batch& batch : batches)
    for (const Result& blank : batch) planned.insert(identity_of(blank));
  const auto found =
      std::ranges::find_if(results, [&](const Result& result) { return !planned.contains(identity_of(result)); });
  return found == results.end() ? nullptr : &*found;
}

std::vector<Result> take_finished(std::vector<Batch>& batches, const std::vector<Result>& earlier) {
  std::map<std::string_view, const Result*> by_id;
  for (const Result& result : earlier) by_id[result.id] = &result;

  std::vector<Result> kept;
  for (Batch& batch : batches) {
    const bool is_whole = std::ranges::all_of(batch, [&](const Result& blank) { return by_id.contains(blank.id); });
    std::erase_if(batch, [&](const Result& blank) {
      const auto found = by_id.find(blank.id);
      if (found == by_id.end() || (found->second->timing && !is_whole)) return false;
      kept.push_back(completed(blank, *found->second, found->second->device));
      return true;
    });
  }
  drop_empty(batches);
  return kept;
}

std::vector<Result> take_unsupported(std::vector<Batch>& batches) {
  std::vector<Result> unsupported;
  const auto is_unsupported = [](const Result& blank) { return blank.status == Status::kUnsupported; };
  for (Batch& batch : batches) {
    std::ranges::copy_if(batch, std::back_inserter(unsupported), is_unsupported);
    std::erase_if(batch, is_unsupported);
  }
  drop_empty(batches);
  return unsupported;
}

}  // namespace fmha
