#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "config/settings.hpp"
#include "problem/problem.hpp"

namespace fmha {

/// What --q-lens and --kv-lens say. Each function throws InputError.
class RaggedBatch {
 public:
  /// Empty if neither is set.
  static std::optional<RaggedBatch> from(const Settings& settings);

  /// Whether the lengths take the place of this size axis.
  bool decides(std::string_view axis) const;
  /// `loaded` is the problem of a tensor file, whose shapes the lengths must fit.
  void apply(Problem& problem, const std::optional<Problem>& loaded) const;

 private:
  bool keys_follow_queries_ = false;
  Setting origin_;
  std::vector<int64_t> q_lens_;  ///< if empty, each sequence has `sq` queries
  std::vector<int64_t> kv_lens_;
};

}  // namespace fmha
