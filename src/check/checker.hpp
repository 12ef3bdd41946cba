#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "check/attention_file.hpp"
#include "check/patterns.hpp"
#include "check/trial.hpp"
#include "core/finding.hpp"
#include "core/verdict.hpp"

namespace fmha {

/// What one kernel is excused from.
struct Allowances {
  bool prescaled_q = false;  ///< it rounds Q scale log2(e) to the input type
  bool has_lse = true;
  bool lse_without_sink = false;
};

/// The host's side of an Operation on one problem: the inputs, the reference, and room for a kernel's outputs. Callers
/// reach the tensors by the names in the operation's table, so they need not know which operation it is.
class Checker {
 public:
  virtual ~Checker() = default;

  // Each of these fills the inputs anew.
  virtual void use_pattern(Pattern pattern) = 0;
  virtual void use_timing_inputs() = 0;
  virtual void use_file(const AttentionFile& file) = 0;
  /// Fills only the indices, as for timing, so that a large problem costs nothing. No check may follow.
  virtual void use_timing_tables() {}

  /// After `use_timing_inputs`: room for other N(0,1) values of the operation's renewed input. A quick judgement
  /// compares fewer rows, which `seed` chooses.
  virtual std::span<std::byte> renew_input(bool is_quick, uint64_t seed) = 0;

  /// Whether these inputs have rows that no query uses, and that should be NaN for a kernel that tolerates it.
  virtual bool has_rows_to_poison() const = 0;
  virtual void poison_unused_rows() = 0;

  /// In their dense form.
  virtual std::span<const std::byte> input(std::string_view name) const = 0;
  virtual std::span<std::byte> output(std::string_view name) = 0;

  /// Whether the outputs are right. Nothing is recorded.
  virtual bool passes(const Allowances& allowances) = 0;
  /// Adds the comparison to `verdict`, and a diagnosis if it failed. The tuning gives that its clues.
  virtual void judge_into(Verdict& verdict, const Allowances& allowances,
                          const std::map<std::string, int64_t>& tuning) = 0;
  /// Finds a write to the padding of a ragged batch's outputs, which started as kPoison.
  virtual std::optional<Finding> inspect_padding() const = 0;

  /// Writes the inputs and the outputs as a tensor file.
  virtual void dump(const std::string& path, const Allowances& allowances, const std::string& kernel) = 0;
};

/// For the problem's operation.
std::unique_ptr<Checker> make_checker(const Problem& problem, const TrialSettings& settings);

}  // namespace fmha
