#include "check/backward/diagnosis.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "check/backward/faults.hpp"
#include "check/diagnosis/region.hpp"
#include "core/math.hpp"
#include "core/text.hpp"

namespace fmha {
namespace {

/// The wrong elements of one gradient, in words.
std::string describe_wrong_part(const GradientEvidence& evidence, Gradient gradient) {
  const ExpectedGradient& expected = evidence.expected[gradient];
  const GradientShape& shape = expected.shape();
  std::vector<Mark> batch(shape.batch), tokens(shape.tokens), heads(shape.heads), columns(shape.columns);
  for (int64_t index = 0; index < shape.rows(); ++index) {
    const RowId row = shape.row_at(index);
    if (shape.is_padding(row)) continue;
    const std::vector<double> ratios = evidence.ratios(gradient, index);
    const Mark right = expected.covers(index) ? Mark::kRight : Mark::kNotCompared;
    for (int64_t d = 0; d < shape.columns; ++d) columns[d] = std::max(columns[d], ratios[d] > 1 ? Mark::kWrong : right);
    const Mark mark = std::ranges::max(ratios) > 1 ? Mark::kWrong : right;
    for (Mark* along : {&batch[row.batch], &tokens[row.token], &heads[row.head]}) *along = std::max(*along, mark);
  }
  std::vector<std::string> parts;
  if (gradient != kDsinks)
    parts = {gradient == kDq ? describe_axis(tokens, "row", "rows") : describe_axis(tokens, "key", "keys"),
             describe_axis(columns, "column", "columns")};
  if (shape.heads > 1 || parts.empty()) parts.push_back(describe_axis(heads, "head", "heads"));
  if (shape.batch > 1) parts.push_back(describe_axis(batch, "batch entry", "batch entries"));
  return fmt::format("{}: {}", kind_of(gradient).title, join(parts, ", "));
}

ErrorMap map_gradient(const GradientEvidence& evidence, Gradient gradient, const Element& worst) {
  const ExpectedGradient& expected = evidence.expected[gradient];
  const GradientShape& shape = expected.shape();
  ErrorMap map = empty_map(worst.batch, worst.head, shape.tokens, shape.columns);
  map.tensor = kind_of(gradient).title;
  for (RowId row{worst.batch, 0, worst.head}; row.token < shape.tokens && !shape.is_padding(row); ++row.token) {
    const std::vector<double> ratios = evidence.ratios(gradient, shape.index_of(row));
    for (int64_t d = 0; d < shape.columns; ++d) {
      double& cell = map.ratios[row.token / map.cell_rows][d / map.cell_columns];
      if (expected.covers(shape.index_of(row)) || ratios[d] > 1) cell = std::max(cell, ratios[d]);
    }
  }
  return map;
}

}  // namespace

void diagnose_gradients(std::optional<Diagnosis>& diagnosis, const GradientEvidence& evidence,
                        const Comparison& comparison) {
  if (!comparison.worst || (diagnosis && diagnosis->cause != "unknown")) return;
  const Element& worst = *comparison.worst;
  const auto name = [](Gradient gradient) { return kind_of(gradient).name; };
  const Gradient gradient = *std::ranges::find(kGradients, worst.tensor, name);
  LikelyCause explanation = explain_gradient(evidence, gradient, {worst.batch, worst.row, worst.head});
  if (diagnosis && explanation.cause == "unknown") return;

  std::vector<std::string> parts, right;
  for (const Gradient one : kGradients) {
    if (!evidence.got[one]) continue;
    if (comparison.gradient_ratios.at(std::string(name(one))) > 1)
      parts.push_back(describe_wrong_part(evidence, one));
    else
      right.emplace_back(kind_of(one).title);
  }
  if (!right.empty())
    parts.push_back(
        fmt::format("{} {} right", join(right, right.size() == 2 ? " and " : ", "), right.size() > 1 ? "are" : "is"));
  diagnosis = {.inputs = comparison.inputs,
               .where = join(parts, "; "),
               .cause = std::move(explanation.cause),
               .explanation = std::move(explanation.words),
               .map = map_gradient(evidence, gradient, worst)};
}

}  // namespace fmha
