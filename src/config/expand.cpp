#include "config/expand.hpp"

#include <fmt/core.h>

#include <functional>

#include "config/ragged_batch.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "problem/axes.hpp"

namespace fmha {
namespace {

/// The values of one axis, each as what it does to a problem or a tuning.
template <class T>
using Changes = std::vector<std::function<void(T&)>>;

/// The slowest to vary first. This decides the order of a report's results, and which shard has each.
const std::vector<const Axis*>& sweep_order() {
  static const std::vector<const Axis*> kOrder =
      axes_starting_with({"dtype", "kv_dtype", "sinks", "topk", "mask", "v_layout", "scale", "window", "softcap",
                          "page_size", "shared_kv", "hd", "hdv", "batch", "heads", "kv_heads", "sk", "sq"});
  return kOrder;
}

Setting setting_or(const Settings& settings, std::string_view name, std::string_view fallback) {
  const Setting* given = settings.find(name);
  return given != nullptr ? *given : Setting{fmt::format("--{}", name), {std::string(fallback)}};
}

/// A tensor file's value takes the place of the default, and the user may only repeat it.
Changes<Problem> as_loaded(const Axis& axis, const Settings& settings, const Problem& loaded) {
  const Setting* given = settings.find(axis.flag());
  const std::string text = axis.text(loaded);
  if (given == nullptr) return axis.changes(setting_or(settings, axis.flag(), text.empty() ? axis.fallback : text));
  Changes<Problem> changes = axis.changes(*given);
  for (const ProblemChange& apply : changes) {
    Problem changed = loaded;
    apply(changed);
    if (axis.text(changed) == text) continue;
    const std::string held = axis.is_default(loaded) && (text.empty() || axis.is_switch()) ? "no " + axis.flag()
                             : axis.is_switch()                                            ? axis.flag()
                                                                                           : axis.flag() + " " + text;
    given->fail(fmt::format("the file of --load has {}: leave this out", held));
  }
  return changes;
}

std::vector<Changes<Problem>> problem_changes(const Settings& settings, const std::optional<Problem>& loaded) {
  const std::optional<RaggedBatch> ragged = RaggedBatch::from(settings);
  std::vector<Changes<Problem>> all;
  for (const Axis* axis : sweep_order()) {
    if (!axis->type.parse || (ragged && ragged->decides(axis->name))) continue;
    all.push_back(loaded && (axis->in_file == Axis::InFile::kTensors || !axis->is_default(*loaded))
                      ? as_loaded(*axis, settings, *loaded)
                      : axis->changes(setting_or(settings, axis->flag(), axis->fallback)));
  }
  if (ragged) all.push_back({[ragged, loaded](Problem& problem) { ragged->apply(problem, loaded); }});
  return all;
}

std::vector<Changes<Tuning>> tuning_changes(const Settings& settings) {
  std::vector<Changes<Tuning>> all;
  for (const auto& [name, shared] : settings.tuning()) {
    const Setting& setting = *shared;
    Changes<Tuning>& changes = all.emplace_back();
    for (const std::string& word : setting.words()) {
      if (to_lower(word) == "auto") {
        changes.emplace_back([](Tuning&) {});
        continue;
      }
      for (const int64_t value : setting.parse_range(word, has_own_flag(name) ? 1 : 0))
        changes.emplace_back([key = name, value](Tuning& tuning) { tuning[key] = value; });
      setting.require_within_limit(changes.size());
    }
  }
  return all;
}

template <class T>
double product_size(const std::vector<Changes<T>>& axes) {
  double size = 1;
  for (const Changes<T>& changes : axes) size *= static_cast<double>(changes.size());
  return size;
}

template <class T>
std::vector<T> cross(const std::vector<Changes<T>>& axes) {
  std::vector<T> all(1);
  for (const Changes<T>& changes : axes) {
    std::vector<T> next;
    for (const T& partial : all)
      for (const auto& apply : changes) apply(next.emplace_back(partial));
    all = std::move(next);
  }
  return all;
}

// What a sweep may hold beside its number of cases. Each of these is copied for every case.
constexpr int64_t kMaxNamedKernels = 4 * kMaxResults;
constexpr int64_t kMaxLengths = 4'000'000;

/// A small config can repeat a long list in each of many cases, and each would be parsed.
void require_small_enough(const std::vector<Settings>& sources) {
  constexpr size_t kMaxBytes = 32 << 20;
  size_t bytes = 0;
  for (const Settings& settings : sources)
    if (bytes += settings.bytes(); bytes > kMaxBytes)
      throw InputError("written out for each of its {} cases, the sweep is over {}: shorten the lists that they share",
                       sources.size(), format_bytes(kMaxBytes));
}

void require_possible(const Problem& problem, const Settings& settings) {
  const std::optional<Conflict> conflict = conflict_in(problem);
  if (!conflict) return;
  if (conflict->axis == nullptr) throw InputError("{}", conflict->reason);
  setting_or(settings, conflict->axis->flag(), "").fail(conflict->reason);
}

}  // namespace

std::vector<Product> expand(const std::vector<Settings>& sources, const std::optional<Problem>& loaded) {
  require_small_enough(sources);
  std::vector<Product> products;
  double cases = 0, named_kernels = 0, sequences = 0;
  for (const Settings& settings : sources) {
    const std::vector<Changes<Problem>> problems = problem_changes(settings, loaded);
    const std::vector<Changes<Tuning>> tunings = tuning_changes(settings);
    cases += product_size(problems) * product_size(tunings);
    if (cases > kMaxResults)
      throw InputError("the sweep has {:.0f} cases or more, past the limit of {}: shorten an axis", cases, kMaxResults);
    const Setting kernels = setting_or(settings, "kernel", "auto");
    named_kernels += static_cast<double>(kernels.words().size());
    if (named_kernels > kMaxNamedKernels)
      kernels.fail(fmt::format("over all cases these are more than {} names: name fewer kernels", kMaxNamedKernels));
    for (const char* flag : {"kv-lens", "q-lens"})
      if (const Setting* lengths = settings.find(flag)) {
        sequences += product_size(problems) * product_size(tunings) * static_cast<double>(kernels.words().size()) *
                     static_cast<double>(lengths->integers(0).size());
        if (sequences > kMaxLengths)
          lengths->fail(
              fmt::format("over all cases these are more than {} lengths: sweep fewer ragged batches", kMaxLengths));
      }
    products.push_back({cross(problems), kernels, cross(tunings)});
    for (Problem& problem : products.back().problems) {
      if (loaded) problem.tables = loaded->tables;
      require_possible(problem, settings);
    }
  }
  return products;
}

}  // namespace fmha
