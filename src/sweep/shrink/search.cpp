#include "sweep/shrink/search.hpp"

#include <algorithm>
#include <numeric>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "problem/axes.hpp"

namespace fmha {
namespace {

/// Faults start where a tile does, so these come in pairs: a power of two, and one more.
std::vector<int64_t> sizes_below(int64_t size) {
  std::vector<int64_t> sizes = {1, 2};
  for (int64_t power = 16; power < size; power *= 2) sizes.insert(sizes.end(), {power, power + 1});
  std::erase_if(sizes, [&](int64_t smaller) { return smaller >= size; });
  return sizes;
}

/// These are lowered step by step, and the other axes are only tried at their defaults.
bool is_size(const Axis& axis) {
  return !axis.type.parse || (axis.is_numeric() && (axis.is_always_named || axis.follows_by_default()));
}

class Shrinker {
 public:
  Shrinker(Attempt failing, const std::function<bool(const Attempt&)>& fails)
      : best_(std::move(failing)), fails_(fails) {}

  Attempt run() {
    for (std::optional<Attempt> before; before != best_;) {
      before = best_;
      shrink_sizes();
      drop_features();
    }
    return best_;
  }

 private:
  /// Keeps the change if the case still fails.
  bool attempt(const std::function<void(Attempt&)>& change) {
    Attempt changed = best_;
    change(changed);
    if (changed == best_) return true;
    if (conflict_in(changed.problem) || std::ranges::count(passing_, changed) > 0) return false;
    if (!fails_(changed)) {
      passing_.push_back(std::move(changed));
      return false;
    }
    best_ = std::move(changed);
    return true;
  }

  /// Climbs to the first likely size that fails, then bisects down to the one before.
  void minimise(int64_t size, const std::function<void(Problem&, int64_t)>& set) {
    int64_t passes = 0;
    const auto try_size = [&](int64_t smaller) {
      (attempt([&](Attempt& changed) { set(changed.problem, smaller); }) ? size : passes) = smaller;
    };
    for (const int64_t smaller : sizes_below(size))
      if (smaller < size) try_size(smaller);
    while (size - passes > 1) try_size(std::midpoint(passes, size));
  }

  /// Tries an even batch, then leaves out one sequence after another, then shortens those that stay.
  void shrink_ragged_batch() {
    if (attempt([](Attempt& changed) { changed.problem.q_lens = changed.problem.kv_lens = {}; })) return;
    const auto refit = [](Problem& problem) { set_lengths(problem, problem.q_lens, problem.kv_lens); };
    const Problem& now = best_.problem;
    for (int64_t b = now.batch - 1; b >= 0; --b) {
      if (std::reduce(now.q_lens.begin(), now.q_lens.end()) == now.q_lens[b]) continue;  // no query would be left
      attempt([&](Attempt& changed) {
        for (auto* lengths : {&changed.problem.q_lens, &changed.problem.kv_lens}) lengths->erase(lengths->begin() + b);
        refit(changed.problem);
      });
    }
    for (const auto lengths : {&Problem::q_lens, &Problem::kv_lens})
      for (int64_t b = 0; b < now.batch; ++b)
        minimise((now.*lengths)[b], [&](Problem& problem, int64_t size) {
          (problem.*lengths)[b] = size;
          refit(problem);
        });
  }

  /// Its axes can be dropped only together.
  void shrink_extra_cache() {
    const auto drop = [](Attempt& changed) {
      changed.problem.extra_sk = changed.problem.extra_topk = 0;
      changed.problem.extra_format.reset();
      changed.problem.extra_page_size.reset();
    };
    if (attempt(drop)) return;
    minimise(best_.problem.extra_topk, [](Problem& problem, int64_t size) { problem.extra_topk = size; });
    minimise(best_.problem.extra_sk, [](Problem& problem, int64_t size) { problem.extra_sk = size; });
  }

  void shrink_sizes() {
    const Problem& now = best_.problem;
    if (now.is_ragged()) shrink_ragged_batch();
    if (!now.is_ragged()) minimise(now.batch, [](Problem& problem, int64_t size) { problem.batch = size; });
    minimise(now.kv_heads, [](Problem& problem, int64_t size) {
      problem.heads = size * problem.group();
      problem.kv_heads = size;
    });
    minimise(now.group(), [](Problem& problem, int64_t size) { problem.heads = size * problem.kv_heads; });
    if (now.window) minimise(*now.window, [](Problem& problem, int64_t size) { problem.window = size; });
    for (const auto side : {&Problem::window_left, &Problem::window_right})
      if (now.*side) minimise(*(now.*side), [&](Problem& problem, int64_t size) { problem.*side = size; });
    if (now.chunk > 0) minimise(now.chunk, [](Problem& problem, int64_t size) { problem.chunk = size; });
    if (now.has_topk()) minimise(now.topk, [](Problem& problem, int64_t size) { problem.topk = size; });
    if (now.has_extra_cache()) shrink_extra_cache();
    if (now.is_ragged()) return;
    if (now.sq == now.sk) minimise(now.sq, [](Problem& problem, int64_t size) { problem.sq = problem.sk = size; });
    minimise(now.sq, [](Problem& problem, int64_t size) { problem.sq = size; });
    minimise(now.sk, [](Problem& problem, int64_t size) { problem.sk = size; });
  }

  void drop_features() {
    const Problem plain;
    for (const Axis& axis : std::views::reverse(axes()))
      if (!is_size(axis))
        attempt([&](Attempt& changed) { axis.type.set(changed.problem, axis.default_in(changed.problem)); });
    for (const auto& axis : Tuning(best_.tuning)) attempt([&](Attempt& changed) { changed.tuning.erase(axis.first); });
    // Each head dim is another kernel to compile, so only the usual ones are tried.
    for (const int64_t dim : {plain.hd, 2 * plain.hd, std::min(best_.problem.hd, best_.problem.hdv)})
      if (dim <= std::min(best_.problem.hd, best_.problem.hdv))
        attempt([&](Attempt& changed) { changed.problem.hd = changed.problem.hdv = dim; });
  }

  Attempt best_;
  const std::function<bool(const Attempt&)>& fails_;
  std::vector<Attempt> passing_;
};

}  // namespace

Attempt shrink(Attempt failing, const std::function<bool(const Attempt&)>& fails) {
  return Shrinker(std::move(failing), fails).run();
}

}  // namespace fmha
