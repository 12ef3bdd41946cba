#include "config/keys.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/setting.hpp"
#include "problem/axes.hpp"

namespace fmha {
namespace {

Key key_for_axis(const Axis& axis) {
  const bool shows_fallback = !axis.is_switch() && !axis.help.ends_with(']');
  return {.name = axis.flag(),
          .group = Key::Group::kProblem,
          .value_name = axis.is_switch()  ? ""
                        : axis.is_text()  ? "EXPR"
                        : axis.type.parse ? "LIST"
                                          : "N,N,...",
          .help = shows_fallback ? fmt::format("{} [{}]", axis.help, axis.fallback) : axis.help,
          .aliases = axis.aliases};
}

std::vector<Key> other_keys() {
  using enum Key::Group;
  // clang-format off
  return {
      {"model", kProblem, "LIST", "Presets ('list models'), or the path of a Hugging Face config.json"},
      {"tp", kProblem, "LIST", "With --model: one GPU's share of the heads, among so many [1]"},
      {"phase", kProblem, "LIST", "With --model: prefill, decode [both]"},
      {"kernel", kCandidate, "LIST", "Names, globs, auto, all, cudnn, or your own: FILE.json, FILE.so, FILE.py:NAME [auto]", {"kernels"}},
      {"tile-m", kCandidate, "LIST", "Query rows in a tile [tuned]"},
      {"tile-n", kCandidate, "LIST", "Keys in a tile [tuned]"},
      {"stages", kCandidate, "LIST", "Pipeline stages [tuned]"},
      {"splits", kCandidate, "LIST", "Splits of the keys [tuned]"},
      {"tuning", kCandidate, "NAME=LIST", "Any tuning axis that 'list kernels' shows; repeatable"},

      {"inputs", kCheck, "LIST", "Input patterns ('list inputs'), or all [all but classic and flat]"},
      {"seed", kCheck, "N", "Seed of the inputs [1]"},
      {"min-cosine", kCheck, "X", "Minimum cosine with the reference [0.999]"},
      {"declare", kCheck, "LIST", "What your kernel may do: prescaled-q, nondeterministic, reads-unseen-keys, lse-without-sink"},
      {"schedules", kCheck, "N", "Orders of execution to try on the simulator [1]"},
      {"schedule-seed", kCheck, "N", "Seed of the first of those [0]"},
      {"load", kCheck, "FILE", "Take the inputs from a safetensors file; 'burst' or 'sustained' sets --duty"},

      {"layout", kCheck, "ORDER", "Of a tensor file: bshd, or bhsd with heads before tokens [bshd]"},
      {"no-timing", kTiming, "", "Check only"},
      {"predict-only", kTiming, "", "On the simulator: predict the time from a sample of the CTAs, and check nothing"},
      {"cache", kTiming, "MODE", "cold, warm [cold]"},
      {"duty", kTiming, "MODE", "burst (with rests), sustained (at the power limit) [burst]"},
      {"time-on", kTiming, "DATA", "gauss (N(0,1), a new Q each call), fixed (one Q), inputs (--load) [gauss]"},
      {"precision", kTiming, "PERCENT", "Stop when the median's 95% interval is this close [0.5]"},
      {"max-time", kTiming, "SECONDS", "Or after this long for each result [1]"},

      {"device", kExecution, "NAME", "auto, cuda[:N], cuda:all, sim:sm80, sim:sm90, sim:sm100, sim:sm103, sim:sm120 [auto]"},
      {"jobs", kExecution, "N", "Cases to run at once on the simulator [1]"},
      {"timeout", kExecution, "SECONDS", "A launch that takes longer is a hang [GPU 30, with Python 300, simulator 3600]"},
  };
  // clang-format on
}

}  // namespace

const std::vector<Key>& keys() {
  static const std::vector<Key> kKeys = [] {
    std::vector<Key> all;
    for (const Axis* axis : axes_starting_with({"hd", "hdv", "sk", "sq"})) {
      all.push_back(key_for_axis(*axis));
      // Each shorthand stands beside the axis that it sets.
      if (axis->name == "sk") all.push_back({"kv-tiles", Key::Group::kProblem, "LIST", "Keys, in tiles of 128"});
      if (axis->name == "sq") all.push_back({"seqlen", Key::Group::kProblem, "LIST", "Queries and keys alike"});
      if (axis->name == "mask") all.push_back({"causal", Key::Group::kProblem, "", "The same as --mask causal"});
    }
    std::ranges::move(other_keys(), std::back_inserter(all));
    return all;
  }();
  return kKeys;
}

const Key* find_key(std::string_view name) {
  const std::string plain = plain_name(name);
  for (const Key& key : keys())
    if (key.name == plain || std::ranges::find(key.aliases, plain) != key.aliases.end()) return &key;
  return nullptr;
}

bool has_own_flag(std::string_view tuning_name) {
  const Key* key = find_key(tuning_name);
  return key != nullptr && key->group == Key::Group::kCandidate && key->name != "kernel" && key->name != "tuning";
}

}  // namespace fmha
