#include "check/backward/faults.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "check/backward/reference.hpp"
#include "check/matrix.hpp"

namespace fmha {
namespace {

using Values = std::vector<double>;  // of some rows, one after the other
using HeadChange = std::function<void(GradientHead&)>;
using GradientFault = std::pair<LikelyCause, HeadChange>;

std::vector<GradientFault> mask_faults(const Sequence& sequence) {
  std::vector<GradientFault> faults;
  const auto add = [&](std::string cause, std::string words, int64_t diagonal, std::optional<int64_t> window) {
    const Sequence masked{sequence.sq, sequence.sk, diagonal, window, sequence.first_position, sequence.chunk};
    faults.push_back({{std::move(cause), std::move(words)}, [masked](GradientHead& head) { head.sequence = masked; }});
  };
  if (sequence.chunk > 0)
    faults.push_back(
        {{"no-chunks", "chunks that are not applied"}, [](GradientHead& head) { head.sequence.chunk = 0; }});
  if (sequence.diagonal >= sequence.sk && !sequence.window) return faults;
  add("no-mask", "a mask that is not applied", sequence.sk, std::nullopt);
  for (const int64_t shift : {-1, 1}) {
    const char* word = shift > 0 ? "more" : "less";
    add("mask-off-by-one", fmt::format("a mask that shows each query one key {}", word), sequence.diagonal + shift,
        sequence.window ? std::optional(*sequence.window + shift) : std::nullopt);
    if (sequence.window)
      add("window-off-by-one", fmt::format("a window of one key {}", word), sequence.diagonal,
          *sequence.window + shift);
  }
  if (sequence.window) add("no-window", "a window that is not applied", sequence.diagonal, std::nullopt);
  if (sequence.sq != sequence.sk)
    add("mask-alignment", "a causal mask that is aligned to the other corner",
        sequence.diagonal == 0 ? sequence.sk - sequence.sq : 0, sequence.window);
  return faults;
}

std::vector<GradientFault> modelled_faults(const GradientHead& right) {
  // Outside its range of keys, an expression need have no value.
  std::vector<GradientFault> faults =
      right.problem->mask_expr.empty() ? mask_faults(right.sequence) : std::vector<GradientFault>{};
  if (right.problem->has_pair_mask())
    faults.push_back({{"no-mask", "a mask by expression or tensor that is not applied"},
                      [](GradientHead& head) { head.has_pair_mask = false; }});
  if (right.problem->alibi)
    faults.push_back(
        {{"no-alibi", "P computed again without ALiBi"}, [](GradientHead& head) { head.has_alibi = false; }});
  const auto on_rows = [&](std::string cause, std::string words, auto change) {
    faults.push_back({{std::move(cause), std::move(words)}, [change](GradientHead& head) {
                        for (int64_t row = 0; row < std::ssize(head.lse); ++row) change(head, row);
                      }});
  };
  on_rows("no-d", "dS = P dP, with D = rowsum(dO O) left out",
          [](GradientHead& head, int64_t row) { head.d[row] = 0; });
  on_rows("d-sign", "D added to dP, where it must be subtracted",
          [](GradientHead& head, int64_t row) { head.d[row] *= -1; });
  on_rows("lse-base", "an LSE that is taken to be in base 2",
          [](GradientHead& head, int64_t row) { head.lse[row] *= std::numbers::ln2; });
  if (right.problem->sinks)
    on_rows("no-sink", "P normalised again without the sink, where the given LSE includes it",
            [](GradientHead& head, int64_t row) {
              const double sink = std::exp(*head.inputs->forward.sink_of(head.query_row(row).head) - head.lse[row]);
              if (sink < 1) head.lse[row] += std::log1p(-sink);
            });
  for (const int64_t kept : {int64_t{0}, right.group - 1})
    if (right.group > 1)
      on_rows("group-not-summed",
              fmt::format("only the {} query head of each GQA group counted", kept == 0 ? "first" : "last"),
              [kept](GradientHead& head, int64_t row) {
                if (row % head.group != kept) head.lse[row] = std::numeric_limits<double>::infinity();
              });
  if (right.problem->softcap)
    faults.push_back({{"no-softcap-derivative", "dS not multiplied by the softcap's derivative, 1 - tanh^2"},
                      [](GradientHead& head) { head.has_slope = false; }});
  return faults;
}

/// Some wrong rows of one gradient, from the KV head that has the worst.
class WrongRows {
 public:
  WrongRows(const GradientEvidence& evidence, Gradient gradient, const RowId& worst)
      : problem_(evidence.problem),
        gradient_(gradient),
        title_(kind_of(gradient).title),
        columns_(evidence.expected[gradient].shape().columns),
        head_(
            problem_, evidence.inputs,
            worst.batch * problem_.kv_heads + worst.head / (gradient == kDk || gradient == kDv ? 1 : problem_.group()),
            {.bounds = Bounds::kTight}) {
    constexpr size_t kMaxRows = 16;
    const ExpectedGradient& expected = evidence.expected[gradient];
    const auto index_of_line = [&](int64_t line) {
      return gradient == kDsinks
                 ? line
                 : expected.shape().index_of(gradient == kDq ? head_.query_row(line) : head_.key_row(line));
    };
    std::vector<int64_t> wrong;
    const int64_t lines = gradient == kDsinks ? problem_.heads
                          : gradient == kDq   ? std::ssize(head_.lse)
                                              : head_.sequence.sk;
    for (int64_t line = 0; line < lines; ++line)
      if (expected.covers(index_of_line(line)) && std::ranges::max(evidence.ratios(gradient, index_of_line(line))) > 1)
        wrong.push_back(line);
    std::vector<float> row(columns_);
    for (size_t i = 0, count = std::min(kMaxRows, wrong.size()); i < count; ++i) {
      const int64_t index = index_of_line(lines_.emplace_back(wrong[i * wrong.size() / count]));
      evidence.read(gradient, index, row.data());
      got_.insert(got_.end(), row.begin(), row.end());
      expected_.insert(expected_.end(), expected.values(index), expected.values(index) + columns_);
    }
  }

  std::optional<LikelyCause> explain() {
    if (got_.empty() || !std::ranges::all_of(got_, [](double value) { return std::isfinite(value); }))
      return LikelyCause{"not-finite", fmt::format("rows of {} that were never written, an accumulator that was not "
                                                   "cleared, or padding and hidden keys that were not masked",
                                                   title_)};
    if (std::ranges::all_of(got_, [](double value) { return value == 0; }))
      return LikelyCause{"zeros", fmt::format("nothing added to these rows of {}", title_)};
    if (gradient_ != kDsinks) {
      for (const auto& [explanation, change] : modelled_faults(head_)) {
        GradientHead changed = head_;
        change(changed);
        consider(explanation, computed(changed));
      }
      consider_tiles();
    }
    consider_factor();
    if (!best_ && gradient_ == kDq) consider_wrong_d();
    return best_;
  }

 private:
  Values computed(GradientHead& head, KeyRange only = kAllTokens) const {
    std::vector<float> answers(lines_.size() * 2 * columns_), unwanted(2 * std::max(problem_.hd, problem_.hdv));
    const AnswerRoom room = [&](Gradient gradient, size_t i) {
      return gradient == gradient_ ? &answers[i * 2 * columns_] : unwanted.data();
    };
    gradient_ == kDq ? reference_for_queries(head, lines_, room, only) : reference_for_keys(head, lines_, room, only);
    Values values;
    for (size_t i = 0; i < lines_.size(); ++i)
      values.insert(values.end(), room(gradient_, i), room(gradient_, i) + columns_);
    return values;
  }

  void consider(const LikelyCause& explanation, const Values& values) {
    const double left = std::sqrt(squared_distance(got_, values) / squared_distance(got_, expected_));
    if (!(left < least_left_)) return;
    least_left_ = left;
    best_ = explanation;
  }

  /// One tile of the summed dimension lost, counted twice, or counted alone.
  void consider_tiles() {
    const int64_t tokens = gradient_ == kDq ? head_.sequence.sk : head_.sequence.sq;
    const char* noun = gradient_ == kDq ? "keys" : "queries";
    for (const int64_t size : {32, 64, 128})
      for (int64_t begin = 0; begin < tokens && size < tokens; begin += size) {
        const Values part = computed(head_, {begin, begin + size});
        const std::string tile = fmt::format("{} {}-{}", noun, begin, std::min(begin + size, tokens) - 1);
        Values changed = expected_;
        add_scaled(-1, part, changed.data());
        consider({"lost-tile", fmt::format("{} left out of {}", tile, title_)}, changed);
        add_scaled(2, part, changed.data());
        consider({"repeated-tile", fmt::format("{} added to {} twice", tile, title_)}, changed);
        consider({"one-tile", fmt::format("only {} in {}: each tile overwrites the sum", tile, title_)}, part);
      }
  }

  void consider_factor() {
    const double factor = dot(got_, expected_.data()) / dot(expected_, expected_.data());
    const auto is = [&](double value) { return std::abs(factor / value - 1) < 0.02; };
    const double scale = problem_.softmax_scale();
    LikelyCause explanation{"one-factor", fmt::format("{} multiplied by {:.4g}", title_, factor)};
    if (is(1 / scale)) explanation = {"no-scale", fmt::format("{} not multiplied by the softmax scale", title_)};
    if (is(scale))
      explanation = {"extra-scale", fmt::format("{} multiplied by the softmax scale once too often", title_)};
    if (is(1 / static_cast<double>(head_.group)))
      explanation = {"group-averaged", "a GQA group averaged, where it must be summed"};
    if (is(std::numbers::log2e)) explanation.words += ", which is log2(e)";
    Values scaled(got_.size());
    add_scaled(factor, expected_, scaled.data());
    consider(explanation, scaled);
  }

  /// Any other D moves a row of dQ along the line through its value without D.
  void consider_wrong_d() {
    GradientHead shifted = head_;
    for (double& d : shifted.d) d += 1;
    Values direction = computed(shifted), fitted = expected_, error = got_;
    add_scaled(-1, expected_, direction.data());
    add_scaled(-1, expected_, error.data());
    for (size_t first = 0; first < fitted.size(); first += columns_) {
      const auto row = std::span(direction).subspan(first, columns_);
      add_scaled(dot(row, &error[first]) / dot(row, row.data()), row, &fitted[first]);
    }
    consider({"wrong-d", "a wrong D = rowsum(dO O), such as that of another row or head"}, fitted);
  }

  const Problem& problem_;
  Gradient gradient_;
  std::string_view title_;
  int64_t columns_;
  GradientHead head_;
  std::vector<int64_t> lines_;
  Values got_;
  Values expected_;
  double least_left_ = kUnexplainedShare;
  std::optional<LikelyCause> best_;
};

}  // namespace

LikelyCause explain_gradient(const GradientEvidence& evidence, Gradient gradient, const RowId& worst) {
  const auto explain = [&](Gradient one, const RowId& row) { return WrongRows(evidence, one, row).explain(); };
  if (std::optional<LikelyCause> found = explain(gradient, worst)) return *found;
  // A wrong D shows plainly only in dQ, though dK may be further over its bound.
  const RowId query{worst.batch, 0, worst.head * evidence.problem.group()};
  const std::optional<LikelyCause> found = gradient == kDk && evidence.got[kDq] ? explain(kDq, query) : std::nullopt;
  return found && found->cause == "wrong-d" ? *found : LikelyCause{"unknown", ""};
}

}  // namespace fmha
