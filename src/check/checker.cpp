#include "check/checker.hpp"

#include <fmt/core.h>

#include <cmath>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "check/backward/checker.hpp"
#include "check/indices.hpp"
#include "check/mx_blocks.hpp"
#include "check/tensor_file.hpp"
#include "check/unused_rows.hpp"

namespace fmha {
namespace {

/// While this lives, the outputs have no LSE unless the kernel gives one.
class AsGiven {
 public:
  AsGiven(Outputs& outputs, const Allowances& allowances) : outputs_(outputs) {
    if (!allowances.has_lse) aside_.swap(outputs.lse);
    outputs.lse_without_sink = allowances.lse_without_sink;
  }
  AsGiven(const AsGiven&) = delete;
  AsGiven& operator=(const AsGiven&) = delete;
  ~AsGiven() {
    if (aside_) aside_.swap(outputs_.lse);
  }

 private:
  Outputs& outputs_;
  std::optional<Tensor> aside_;
};

class ForwardChecker final : public Checker {
 public:
  ForwardChecker(const Problem& problem, const TrialSettings& settings)
      : problem_(problem), settings_(settings), inputs_(problem), outputs_(problem) {}

  // The old answers go first: they can be as large as the new.
  void use_pattern(Pattern pattern) override {
    trial_.reset();
    trial_.emplace(Trial::of_pattern(pattern, problem_, settings_, inputs_));
  }

  void use_timing_inputs() override {
    trial_.reset();
    trial_.emplace(Trial::for_timing(problem_, settings_, inputs_));
  }

  void use_timing_tables() override {
    trial_.reset();
    fill_full_indices(problem_, Random(settings_.seed).fork('t'), inputs_);
  }

  void use_file(const AttentionFile& file) override {
    read_inputs(file, problem_, inputs_);
    trial_.emplace(Trial::of_file(problem_, settings_, inputs_));
  }

  std::span<std::byte> renew_input(bool is_quick, uint64_t seed) override {
    trial_.reset();
    trial_.emplace(Trial::of_timed_call(problem_, {seed, settings_.min_cosine}, inputs_, is_quick));
    has_new_codes_ = problem_.mxfp8;
    return problem_.mxfp8 ? inputs_.mx.front().codes.bytes() : inputs_.q.bytes();
  }

  bool has_rows_to_poison() const override { return trial_->poisons_unseen_keys(); }
  void poison_unused_rows() override { fmha::poison_unused_rows(problem_, inputs_); }

  std::span<const std::byte> input(std::string_view name) const override { return inputs_.bytes_of(name); }

  std::span<std::byte> output(std::string_view name) override {
    if (name == "o") return outputs_.o.bytes();
    if (name == "lse") return outputs_.lse.value().bytes();
    throw std::logic_error(fmt::format("the forward pass has no output '{}'", name));
  }

  bool passes(const Allowances& allowances) override {
    const AsGiven as_given(outputs_, allowances);
    return current_trial().judge(outputs_, allowances.prescaled_q).passed;
  }

  void judge_into(Verdict& verdict, const Allowances& allowances,
                  const std::map<std::string, int64_t>& tuning) override {
    const AsGiven as_given(outputs_, allowances);
    current_trial().judge_into(verdict, outputs_, allowances.prescaled_q, tuning);
  }

  std::optional<Finding> inspect_padding() const override {
    const std::vector<std::byte> untouched(outputs_.o.row_bytes(0).size(), kPoison);
    for (int64_t batch = 0; batch < std::ssize(problem_.q_lens); ++batch) {
      const int64_t end = index_of({batch + 1}, problem_);
      for (int64_t index = index_of({batch, problem_.q_lens[batch]}, problem_); index < end; ++index) {
        const RowId row = row_at(index, problem_);
        if (std::memcmp(outputs_.o.row_bytes(index).data(), untouched.data(), untouched.size()) == 0 &&
            std::isnan(outputs_.lse_of(row)))
          continue;
        return Finding{.kind = "stray-write",
                       .message = fmt::format("the kernel wrote row {} of batch entry {}, which has {} queries",
                                              row.token, batch, problem_.q_lens[batch])};
      }
    }
    return std::nullopt;
  }

  void dump(const std::string& path, const Allowances& allowances, const std::string& kernel) override {
    const AsGiven as_given(outputs_, allowances);
    write_tensors(path, problem_, inputs_, outputs_, {{"inputs", trial_->name()}, {"kernel", kernel}});
  }

 private:
  Trial& current_trial() {
    if (std::exchange(has_new_codes_, false)) dequantise_mx(inputs_.mx.front(), inputs_.q);
    return *trial_;
  }

  Problem problem_;
  TrialSettings settings_;
  Inputs inputs_;
  Outputs outputs_;
  std::optional<Trial> trial_;
  bool has_new_codes_ = false;  ///< MXFP8's Q has been renewed since its values were worked out
};

}  // namespace

std::unique_ptr<Checker> make_checker(const Problem& problem, const TrialSettings& settings) {
  if (problem.is_backward()) return make_backward_checker(problem, settings);
  return std::make_unique<ForwardChecker>(problem, settings);
}

}  // namespace fmha
