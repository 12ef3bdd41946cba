#include "problem/features.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "problem/packed_cache.hpp"

namespace fmha {

Features::Features(std::initializer_list<std::string_view> words) {
  for (const std::string_view word : words) add(word);
}

Features Features::all() {
  Features features;
  for (const Axis& axis : axes())
    for (const FeatureWord& feature : axis.features) features.words_.insert(feature.word);
  return features;
}

Features Features::of(const Problem& problem) {
  Features features;
  for (const Axis& axis : axes()) {
    const bool is_default = axis.is_default(problem);
    const auto stands_for_it = [&](const FeatureWord& feature) {
      if (feature.value.empty()) return !is_default;
      return feature.value == axis.text(problem) && !(is_default && axis.follows_by_default());
    };
    if (const auto found = std::ranges::find_if(axis.features, stands_for_it); found != axis.features.end())
      features.words_.insert(found->word);
    else if (!is_default && !axis.features.empty())
      throw std::logic_error(fmt::format("{} {} has no feature word", axis.name, axis.text(problem)));
  }
  return features;
}

void Features::add(std::string_view word) {
  static const Features kKnown = all();
  const auto known = kKnown.words_.find(word);
  if (known == kKnown.words_.end()) throw std::logic_error(fmt::format("there is no feature '{}'", word));
  words_.insert(*known);
}

std::vector<std::string> Features::words() const { return texts(&FeatureWord::word); }

std::vector<std::string> Features::phrases() const { return texts(&FeatureWord::phrase); }

std::vector<std::string> Features::texts(std::string_view FeatureWord::* text) const {
  std::vector<std::string> found;
  for (const Axis& axis : axes())
    for (const FeatureWord& feature : axis.features)
      if (contains(feature.word) && std::ranges::count(found, feature.*text) == 0) found.emplace_back(feature.*text);
  return found;
}

Features operator+(Features first, const Features& second) {
  first.words_.insert(second.words_.begin(), second.words_.end());
  return first;
}

Features operator-(Features first, const Features& second) {
  for (const std::string_view word : second.words_) first.words_.erase(word);
  return first;
}

Features basic_features() { return {"bf16", "fp16", "gqa", "hdv", "causal", "causal-top-left"}; }

Features packed_features() {
  Features features{"extra-kv"};
  for (const PackedLayout& layout : packed_layouts()) features.add(name_of(layout.format));
  return features;
}

Features backward_features() {
  return basic_features() + Features{"window", "softcap", "sinks",   "ragged", "backward", "deterministic",
                                     "band",   "chunk",   "strides", "mask",   "alibi"};
}

}  // namespace fmha
