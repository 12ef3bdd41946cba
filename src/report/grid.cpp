#include "report/grid.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/text.hpp"
#include "report/wording.hpp"

namespace fmha {
namespace {

constexpr bool kNumeric = true;
constexpr bool kText = false;

template <class Row, class Cell>
Column column_of(const std::vector<Row>& rows, std::string title, bool is_numeric, const Cell& cell) {
  Column column{std::move(title), is_numeric};
  for (const Row& row : rows) column.cells.emplace_back(cell(row));
  return column;
}

bool has_only_blank_cells(const Column& column) { return std::ranges::all_of(column.cells, &std::string::empty); }

void add_problem_columns(Grid& grid, const std::vector<Result>& results) {
  std::vector<std::string> common;
  for (const Axis* axis : axis_columns()) {
    Column column = column_of(results, axis->name, axis->is_numeric(),
                              [&](const Result& result) { return cell_of(*axis, result); });
    const bool can_be_implied = !axis->is_always_named || axis->follows_by_default();
    const bool is_implied = std::ranges::all_of(results, [&](const Result& result) {
      return !result.problem || (can_be_implied && axis->is_default(*result.problem));
    });
    if (is_implied) continue;
    if (std::ranges::count(column.cells, column.cells.front()) == std::ssize(results))
      common.push_back(fmt::format("{} {}", axis->name, column.cells.front()));
    else
      grid.columns.push_back(std::move(column));
  }
  grid.caption = join(common, ", ");
}

std::string figure(const std::optional<double>& value) { return value ? significant(*value) : ""; }

void add_measured_columns(Grid& grid, const std::vector<Result>& results) {
  const auto add = [&](const char* title, const std::function<std::string(const Result&)>& cell) {
    grid.columns.push_back(column_of(results, title, kNumeric, cell));
  };
  add("cosine", [](const Result& result) { return result.check ? fmt::format("{:.6f}", result.check->cosine) : ""; });
  add("err/bound", [](const Result& result) {
    return result.check ? significant(std::max(result.check->worst_ratio, result.check->lse_worst_ratio), 2) : "";
  });
  add("time (us)", [](const Result& result) { return result.timing ? significant(result.timing->median_us, 4) : ""; });
  add("+-", [](const Result& result) {
    if (!result.timing) return std::string();
    return fmt::format("{:.1f}%", 50 * (result.timing->high_us - result.timing->low_us) / result.timing->median_us);
  });
  add("predicted (us)",
      [](const Result& result) { return result.prediction ? significant(result.prediction->time_us, 4) : ""; });
  grid.columns.push_back(column_of(results, "bound by", kText, [](const Result& result) {
    return result.prediction ? result.prediction->bound : "";
  }));
  add("TFLOP/s", [](const Result& result) { return figure(tflops_of(result)); });
  add("GB/s", [](const Result& result) { return figure(gbps_of(result)); });
  grid.columns.push_back(
      column_of(speedups_over(kPeerKernel, results), fmt::format("vs {}", kPeerKernel), kNumeric,
                [](const std::optional<double>& ratio) { return ratio ? fmt::format("{:.3f}x", *ratio) : ""; }));

  if (!summarize(results).speedups_over_fastest.empty()) {
    const std::vector<std::optional<Rival>> rivals = rivals_of(results);
    grid.columns.push_back(column_of(rivals, "vs fastest", kNumeric, [](const std::optional<Rival>& rival) {
      return rival ? fmt::format("{:.3f}x", rival->speedup) : "";
    }));
    grid.columns.push_back(column_of(rivals, "fastest other", kText,
                                     [](const std::optional<Rival>& rival) { return rival ? rival->kernel : ""; }));
  }
  if (std::ranges::any_of(results, [](const Result& result) { return result.timing.has_value(); })) return;
  for (const char* counter : {"registers", "instructions", "mma_flops"})
    add(counter, [&](const Result& result) {
      return result.counters.contains(counter) ? std::to_string(result.counters.at(counter)) : "";
    });
}

}  // namespace

Grid grid_of(const std::vector<Result>& results) {
  Grid grid;
  add_problem_columns(grid, results);
  grid.columns.push_back(column_of(results, "kernel", kText, [](const Result& result) { return result.kernel; }));
  grid.columns.push_back(
      column_of(results, "tuning", kText, [](const Result& result) { return describe(result.request.tuning); }));
  grid.columns.push_back(
      column_of(results, "status", kText, [](const Result& result) { return name_of(result.status); }));
  add_measured_columns(grid, results);
  std::erase_if(grid.columns, has_only_blank_cells);
  return grid;
}

Grid grid_of(const Gate& gate) {
  constexpr size_t kFewCases = 40;
  std::vector<CaseChange> cases = gate.cases;
  if (cases.size() > kFewCases) std::erase_if(cases, [](const CaseChange& one) { return one.change == Change::kSame; });
  std::ranges::stable_sort(cases, {}, &CaseChange::change);

  Grid grid;
  const auto add = [&](const char* title, bool is_numeric, const std::function<std::string(const CaseChange&)>& cell) {
    grid.columns.push_back(column_of(cases, title, is_numeric, cell));
  };
  const auto value = [](const std::optional<double>& number) {
    return number ? significant(*number, *number == std::trunc(*number) ? 1 : 4) : "";
  };
  add("id", kText, &CaseChange::id);
  add("status", kText, [](const CaseChange& one) { return std::string(name_of(one.change)); });
  add("baseline", kNumeric, [&](const CaseChange& one) { return value(one.before); });
  add("new", kNumeric, [&](const CaseChange& one) { return value(one.after); });
  add("unit", kText, &CaseChange::measure);
  add("change", kNumeric, percent_change);
  add("noise", kNumeric,
      [](const CaseChange& one) { return one.margin ? fmt::format("{:.1f}%", 100 * *one.margin) : ""; });
  add("note", kText, &CaseChange::note);
  std::erase_if(grid.columns, has_only_blank_cells);
  return grid;
}

}  // namespace fmha
