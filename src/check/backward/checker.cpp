#include "check/backward/checker.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "check/backward/diagnosis.hpp"
#include "check/backward/patterns.hpp"
#include "check/backward/reference.hpp"
#include "check/backward/repeated.hpp"
#include "check/tensor_file.hpp"
#include "core/error.hpp"

namespace fmha {
namespace {

class BackwardChecker final : public Checker {
 public:
  BackwardChecker(const Problem& problem, const TrialSettings& settings)
      : problem_(problem), settings_(settings), inputs_(problem), gradients_(make_gradients(problem)) {}

  void use_pattern(Pattern pattern) override {
    const bool is_classic = pattern == Pattern::kClassic;
    if (pattern == Pattern::kHuge || (is_classic && gradient_cost(problem_) > kFileBudget))
      throw InputError("--inputs {} is not for {} backward pass: name the patterns without it", name_of(pattern),
                       is_classic ? "so large a" : "the");
    const bool is_plain = pattern == Pattern::kGauss || is_classic;
    start({.criteria = {std::string(name_of(pattern)), is_plain ? std::optional(settings_.min_cosine) : std::nullopt},
           .bounds = is_classic ? Bounds::kHard : Bounds::kTight,
           .repeats = !is_classic && is_large(),
           .poisons = !is_plain && has_unused_rows(problem_)});
    fill_backward_pattern(pattern, problem_, Random(settings_.seed).fork(static_cast<uint64_t>(pattern)),
                          round_.repeats, inputs_);
  }

  void use_timing_inputs() override {
    start({.criteria = {"timed", settings_.min_cosine}});
    const Random random = Random(settings_.seed).fork('t');
    fill_backward_pattern(Pattern::kGauss, problem_, random, is_large(), inputs_);
    fill_normal(inputs_.d_o, 1, random);
  }

  std::span<std::byte> renew_input(bool is_quick, uint64_t seed) override {
    start({.criteria = {"timed", is_quick ? std::nullopt : std::optional(settings_.min_cosine)},
           .budget = is_quick ? kQuickBudget : kPatternBudget});
    round_.seed = seed;
    return inputs_.d_o.bytes();
  }

  void use_file(const AttentionFile& file) override {
    start({.criteria = {"file"}, .bounds = Bounds::kHard});
    read_inputs(file, problem_, inputs_.forward);
    read_output_gradient(file, problem_, inputs_.d_o);
    give_forward_outputs(problem_, inputs_);
  }

  Verdict judge_file(const AttentionFile& file, const Allowances& allowances, std::optional<double> min_cosine) {
    for (const Gradient gradient : kGradients)
      if (gradients_[gradient]) gradients_[gradient] = read_output(file, kind_of(gradient).name, problem_);
    use_file(file);
    round_.criteria.min_cosine = min_cosine;
    Verdict verdict;
    judge_into(verdict, allowances, {});
    return verdict;
  }

  bool has_rows_to_poison() const override { return round_.poisons; }
  void poison_unused_rows() override { poison_unused_backward_rows(problem_, inputs_); }

  std::span<const std::byte> input(std::string_view name) const override {
    if (name == "o") return inputs_.given.o.bytes();
    if (name == "lse") return inputs_.given.lse.value().bytes();
    return name == "do" ? inputs_.d_o.bytes() : inputs_.forward.bytes_of(name);
  }

  std::span<std::byte> output(std::string_view name) override {
    for (const Gradient gradient : kGradients)
      if (kind_of(gradient).name == name) return gradients_[gradient].value().bytes();
    throw std::logic_error(fmt::format("the backward pass has no output '{}'", name));
  }

  bool passes(const Allowances& allowances) override { return compare_with(answers(allowances)).passed; }

  void judge_into(Verdict& verdict, const Allowances& allowances,
                  const std::map<std::string, int64_t>& /*tuning*/) override {
    const Answers& known = answers(allowances);
    Comparison comparison = compare_with(known);
    if (!comparison.passed)
      diagnose_gradients(verdict.diagnosis, {problem_, inputs_, known.expected, gradients_}, comparison);
    add_comparison(verdict, std::move(comparison));
  }

  std::optional<Finding> inspect_padding() const override {
    for (const Gradient gradient : {kDq, kDk, kDv}) {
      const GradientShape shape(gradient, problem_);
      for (int64_t index = 0; index < shape.rows() && problem_.is_ragged(); ++index) {
        const RowId row = shape.row_at(index);
        const auto is_poison = [](std::byte byte) { return byte == kPoison; };
        if (!shape.is_padding(row) || std::ranges::all_of(gradients_[gradient].value().row_bytes(index), is_poison))
          continue;
        return Finding{.kind = "stray-write",
                       .message = fmt::format("the kernel wrote row {} of {} in batch entry {}, which has {} rows",
                                              row.token, kind_of(gradient).title, row.batch, shape.lengths[row.batch])};
      }
    }
    return std::nullopt;
  }

  void dump(const std::string& path, const Allowances& /*allowances*/, const std::string& kernel) override {
    std::map<std::string, const Tensor*> more{{"do", &inputs_.d_o}};
    for (const Gradient gradient : kGradients)
      if (gradients_[gradient]) more[std::string(kind_of(gradient).name)] = &*gradients_[gradient];
    write_tensors(path, problem_, inputs_.forward, inputs_.given,
                  {{"inputs", round_.criteria.inputs}, {"kernel", kernel}}, more);
  }

 private:
  /// One set of inputs, and the way to judge gradients of them.
  struct Round {
    Criteria criteria;
    Bounds bounds = Bounds::kTight;
    double budget = kPatternBudget;
    bool repeats = false;
    bool poisons = false;
    uint64_t seed = 0;
  };

  struct Answers {
    bool prescaled_q;
    bool is_repeated;
    ExpectedGradients expected;
  };

  /// Whether its inputs repeat in disguise. Under pair rules no two rows are alike, so it gets a sample.
  bool is_large() const { return !problem_.has_pair_rules() && gradient_cost(problem_) > kPatternBudget; }

  void start(Round round) {
    answers_.reset();
    round_ = std::move(round);
    round_.seed = settings_.seed;
  }

  const Answers& answers(const Allowances& allowances) {
    if (answers_ && answers_->prescaled_q == allowances.prescaled_q) return *answers_;
    answers_.reset();
    const ReferenceOptions options{round_.bounds, allowances.prescaled_q};
    auto repeated = round_.repeats ? expect_repeated_gradients(problem_, inputs_, options) : std::nullopt;
    return answers_.emplace(Answers{
        allowances.prescaled_q, repeated.has_value(),
        repeated ? std::move(*repeated) : expect_gradients(round_.budget, problem_, inputs_, options, round_.seed)});
  }

  Comparison compare_with(const Answers& known) const {
    Comparison comparison = compare_gradients({problem_, inputs_, known.expected, gradients_}, round_.criteria);
    comparison.method =
        name_of(known.is_repeated                                           ? ComparisonMethod::kRepeatedRows
                : comparison.compared_elements == comparison.total_elements ? ComparisonMethod::kFull
                                                                            : ComparisonMethod::kSampledRows);
    return comparison;
  }

  Problem problem_;
  TrialSettings settings_;
  BackwardInputs inputs_;
  Gradients gradients_;
  Round round_;
  std::optional<Answers> answers_;
};

}  // namespace

std::unique_ptr<Checker> make_backward_checker(const Problem& problem, const TrialSettings& settings) {
  return std::make_unique<BackwardChecker>(problem, settings);
}

Verdict judge_gradient_file(const AttentionFile& file, const Problem& problem, const Allowances& allowances,
                            std::optional<double> min_cosine) {
  return BackwardChecker(problem, {}).judge_file(file, allowances, min_cosine);
}

}  // namespace fmha
