#include "report/terminal.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/text.hpp"
#include "report/inspection_view.hpp"
#include "report/prediction_view.hpp"

namespace fmha {
namespace {

constexpr size_t kMaxExplained = 20;

enum class Ink : uint8_t { kPlain = 0, kBold = 1, kDim = 2, kRed = 31, kGreen = 32, kYellow = 33 };

std::string paint(std::string_view text, Ink ink, const TerminalStyle& style) {
  if (!style.colour || ink == Ink::kPlain) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(ink), text);
}

Ink ink_of_status(std::string_view status) {
  static const std::map<std::string_view, Ink> kInks{
      {"pass", Ink::kGreen}, {"faster", Ink::kGreen},    {"fixed", Ink::kGreen},      {"same", Ink::kPlain},
      {"new", Ink::kPlain},  {"unsupported", Ink::kDim}, {"too-noisy", Ink::kYellow}, {"unchecked", Ink::kYellow}};
  return kInks.contains(status) ? kInks.at(status) : Ink::kRed;
}

/// Its title, then its cells, all of one width.
std::vector<std::string> lay_out(const Column& column, bool is_last, const TerminalStyle& style) {
  std::vector<std::string> texts{column.title};
  for (const std::string& cell : column.cells) texts.push_back(printable(cell));
  const size_t width = std::ranges::max(texts, {}, &std::string::size).size();
  for (size_t row = 0; row < texts.size(); ++row) {
    const Ink ink = row == 0 ? Ink::kBold : column.title == "status" ? ink_of_status(texts[row]) : Ink::kPlain;
    texts[row] = paint(column.is_numeric ? fmt::format("{:>{}}", texts[row], width)
                                         : fmt::format("{:<{}}", texts[row], is_last ? 0 : width),
                       ink, style);
  }
  return texts;
}

void add_paragraph(std::string& out, const std::vector<std::string>& lines) {
  if (!lines.empty()) out += '\n';
  for (size_t i = 0; i < std::min(lines.size(), kMaxExplained); ++i) out += printable(lines[i]) + '\n';
  if (lines.size() > kMaxExplained) out += fmt::format("... and {} more\n", lines.size() - kMaxExplained);
}

void add_warnings(std::string& out, const std::vector<Warning>& warnings, const TerminalStyle& style) {
  for (size_t i = 0; i < std::min(warnings.size(), kMaxExplained); ++i) {
    if (i == 0 || warnings[i].id != warnings[i - 1].id)
      out += fmt::format("\n{} {}\n", paint("pass", Ink::kYellow, style),
                         paint(printable(warnings[i].id), Ink::kBold, style));
    for (const std::string& line : warnings[i].lines) out += fmt::format("  {}\n", printable(line));
  }
  if (warnings.size() > kMaxExplained)
    out += fmt::format("\n... and {} more warnings, which the report has\n", warnings.size() - kMaxExplained);
}

/// A sweep's table says enough.
void add_predictions(std::string& out, const std::vector<Result>& results, const TerminalStyle& style) {
  constexpr int64_t kFewResults = 3;
  if (std::ranges::count_if(results, [](const Result& result) { return result.prediction.has_value(); }) <=
      kFewResults) {
    for (const Result& result : results) {
      if (!result.prediction) continue;
      out += fmt::format("\n{}\n", paint(printable(result.id), Ink::kBold, style));
      for (const std::string& line : prediction_lines(*result.prediction, style.source))
        out += fmt::format("  {}\n", printable(line));
    }
  }
  add_paragraph(out, prediction_labels(results));
}

void add_failures(std::string& out, const std::vector<Result>& results, const TerminalStyle& style) {
  size_t failures = 0;
  for (const Result& result : results) {
    if (!is_failure(result.status) || ++failures > kMaxExplained) continue;
    out += fmt::format("\n{} {}\n", paint(name_of(result.status), Ink::kRed, style),
                       paint(printable(result.id), Ink::kBold, style));
    for (const std::string& line : explain(result, style.source)) out += fmt::format("  {}\n", printable(line));
  }
  if (failures > kMaxExplained)
    out += fmt::format("\n... and {} more failures, which the report explains\n", failures - kMaxExplained);
}

void add_inspections(std::string& out, const std::vector<Result>& results, const TerminalStyle& style) {
  constexpr size_t kMaxShown = 3;
  const std::vector<const Result*> inspected = inspected_results(results);
  for (size_t i = 0; i < std::min(inspected.size(), kMaxShown); ++i) {
    out += fmt::format("\n{}\n", paint("inspect " + printable(inspected[i]->id), Ink::kBold, style));
    for (const std::string& line : inspection_lines(*inspected[i]->inspection, style.source))
      out += fmt::format("  {}\n", printable(line));
  }
  if (inspected.size() > kMaxShown)
    out += fmt::format("\n... and {} more inspections, which the report has\n", inspected.size() - kMaxShown);
}

}  // namespace

std::string render(const Grid& grid, const TerminalStyle& style) {
  if (grid.columns.empty()) return "";
  std::vector<std::string> lines(grid.rows() + 1);
  for (const Column& column : grid.columns) {
    const std::vector<std::string> texts = lay_out(column, &column == &grid.columns.back(), style);
    for (size_t row = 0; row < lines.size(); ++row)
      lines[row] += (&column == &grid.columns.front() ? "" : "  ") + texts[row];
  }
  for (std::string& line : lines) line.erase(line.find_last_not_of(' ') + 1);
  return join(lines, "\n") + '\n';
}

std::string render(const Report& report, const TerminalStyle& style) {
  const Grid grid = grid_of(report.results);
  std::string out = printable(heading_of(report)) + '\n';
  if (!grid.caption.empty()) out += grid.caption + '\n';
  out += '\n' + render(grid, style);
  add_predictions(out, report.results, style);
  add_paragraph(out, remarks_on(report.results));
  add_inspections(out, report.results, style);
  add_warnings(out, warnings_of(report.results, style.source), style);
  add_failures(out, report.results, style);

  const Summary summary = summarize(report.results);
  const std::vector<std::string> means = mean_speedups_of(summary);
  add_paragraph(out, means);
  return out + fmt::format("\n{}\n", paint(totals_of(report), summary.failures() > 0 ? Ink::kRed : Ink::kBold, style));
}

std::string render(const Gate& gate, const TerminalStyle& style) {
  std::string out = render(grid_of(gate), style);
  add_paragraph(out, gate.warnings);
  return out + fmt::format("\n{}\n", paint("Against the baseline: " + totals_of(gate), Ink::kBold, style));
}

}  // namespace fmha
