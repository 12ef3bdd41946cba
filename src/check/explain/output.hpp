#pragma once

#include "check/explain/coverage.hpp"

namespace fmha::explaining {

/// A kernel's O beside the answers.
class OutputCheck {
 public:
  OutputCheck(Ledger& ledger, const Attention& attention, const FloatMatrix& o);

  bool is_wrong(int query) const { return is_wrong_[query]; }
  int wrong_rows() const;

  struct Cause {
    AttentionStage stage = AttentionStage::kOutput;
    const Mma* mma = nullptr;  ///< null if it is the store of O
    std::string message;
    bool is_specific = true;
  };
  /// For a wrong O whose every P V was right.
  Cause cause() const;

 private:
  std::span<const float> row(int query) const;
  bool drops_sums(int query) const;
  std::optional<Cause> lost_sums(int query) const;
  std::optional<std::string> moved_columns(int query) const;
  std::optional<std::string> other_row(int query) const;
  std::optional<std::string> other_type(int query) const;
  std::optional<std::string> swizzled_row(int query) const;
  std::optional<std::string> several_factors(int query) const;

  const Ledger& ledger_;
  const Attention& attention_;
  const FloatMatrix& o_;
  std::vector<Answer> answers_;
  std::vector<bool> is_wrong_;
  int worst_ = 0;
};

}  // namespace fmha::explaining
