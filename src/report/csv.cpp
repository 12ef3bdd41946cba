#include <fmt/core.h>

#include <cmath>
#include <map>
#include <set>

#include "core/text.hpp"
#include "report/formats.hpp"
#include "report/wording.hpp"

namespace fmha {
namespace {

/// Collects one row, and the titles of its cells.
class Row {
 public:
  /// RFC 4180 quoting, and an apostrophe before what a spreadsheet would run as a formula.
  void text(std::string_view title, std::string_view value) {
    std::string cell = printable(value);
    if (trim(cell).find_first_of("=+-@") == 0) cell.insert(0, "'");
    if (cell.find_first_of(",;\"") != std::string::npos) cell = '"' + replace_all(cell, "\"", "\"\"") + '"';
    add(title, std::move(cell));
  }

  template <class Number>
  void number(std::string_view title, const std::optional<Number>& value) {
    add(title, value && !std::isnan(*value) ? fmt::format("{}", *value) : "");
  }

  template <class Owner, class Number>
  void number(std::string_view title, const std::optional<Owner>& owner, Number Owner::* field) {
    number(title, owner ? std::optional(*owner.*field) : std::nullopt);
  }

  std::string line() const { return join(cells_, ",") + "\r\n"; }

  std::string header() const {
    Row row;
    for (const std::string_view title : titles_) row.text(title, title);
    return row.line();
  }

 private:
  void add(std::string_view title, std::string cell) {
    titles_.push_back(title);
    cells_.push_back(std::move(cell));
  }

  std::vector<std::string_view> titles_;
  std::vector<std::string> cells_;
};

/// Scripts count columns, so only so many axes come after the id. Any others come last of all.
constexpr size_t kLeadingAxes = 20;

void add_axes(Row& row, std::span<const Axis* const> axes, const Result& result) {
  for (const Axis* axis : axes) row.text(axis->name, cell_of(*axis, result));
}

Row row_of(const Result& result, const std::optional<double>& speedup, const std::set<std::string>& counters) {
  Row row;
  row.text("id", result.id);
  add_axes(row, std::span(axis_columns()).first(kLeadingAxes), result);
  row.text("kernel", result.kernel);
  row.text("tuning", describe(result.tuning));
  row.text("device", result.device);
  row.text("status", name_of(result.status));
  row.text("reason", result.reason);
  row.number("cosine", result.check, &Verdict::cosine);
  row.number("worst_ratio", result.check, &Verdict::worst_ratio);
  row.number("lse_worst_ratio", result.check, &Verdict::lse_worst_ratio);
  row.number("flops", result.work, &Work::flops);
  row.number("bytes", result.work, &Work::bytes);
  row.number("median_us", result.timing, &Timing::median_us);
  row.number("low_us", result.timing, &Timing::low_us);
  row.number("high_us", result.timing, &Timing::high_us);
  row.number("tflops", tflops_of(result));
  row.number("gbps", gbps_of(result));
  row.number("speedup_over_cudnn", speedup);
  row.text("repro", result.repro);
  for (const std::string& name : counters)
    row.number(name, result.counters.contains(name) ? std::optional(result.counters.at(name)) : std::nullopt);
  return row;
}

void add_change(Row& row, const CaseChange* change) {
  row.text("change", change != nullptr ? name_of(change->change) : "");
  row.text("measure", change != nullptr ? change->measure : "");
  row.number("before", change != nullptr ? change->before : std::nullopt);
  row.number("after", change != nullptr ? change->after : std::nullopt);
}

}  // namespace

std::string write_csv(const Report& report, const std::optional<Gate>& gate) {
  std::set<std::string> counters;
  for (const Result& result : report.results)
    for (const auto& [name, count] : result.counters) counters.insert(name);
  std::map<std::string_view, const CaseChange*> changes;
  if (gate)
    for (const CaseChange& change : gate->cases) changes[change.id] = &change;

  const auto whole_row = [&](const Result& result, const std::optional<double>& speedup,
                             const std::optional<Rival>& rival) {
    Row row = row_of(result, speedup, counters);
    if (gate) add_change(row, changes[result.id]);
    row.text("fastest_other", rival ? rival->kernel : "");
    row.number("speedup_over_fastest", rival, &Rival::speedup);
    add_axes(row, std::span(axis_columns()).subspan(kLeadingAxes), result);
    row.number("predicted_us", result.prediction, &Prediction::time_us);
    row.text("predicted_bound", result.prediction ? result.prediction->bound : "");
    row.text("prediction_model", result.prediction ? result.prediction->model : "");
    row.text("prediction_accuracy", result.prediction ? result.prediction->accuracy : "");
    return row;
  };
  const Result blank;
  std::string out = whole_row(blank, std::nullopt, std::nullopt).header();
  const std::vector<std::optional<double>> speedups = speedups_over(kPeerKernel, report.results);
  const std::vector<std::optional<Rival>> rivals = rivals_of(report.results);
  for (size_t i = 0; i < report.results.size(); ++i) out += whole_row(report.results[i], speedups[i], rivals[i]).line();
  return out;
}

}  // namespace fmha
