#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "report/formats.hpp"
#include "report/grid.hpp"
#include "report/prediction_view.hpp"
#include "report/wording.hpp"

namespace fmha {
namespace {

// A pull request's comment holds 65,536 characters.
constexpr size_t kMaxRows = 200;
constexpr size_t kMaxNotes = 10;

std::string escape(std::string_view text) {
  std::string escaped;
  for (const char letter : printable(text)) {
    if (letter == '<' || letter == '>' || letter == '&')
      escaped += escape_markup({&letter, 1});
    else
      escaped.append(std::string_view("\\`*_[]|~$#@!").find(letter) == std::string_view::npos ? "" : "\\") += letter;
  }
  return escaped;
}

std::string markdown_table(const Grid& grid) {
  if (grid.rows() == 0) return "";
  std::vector<std::string> lines(std::min(grid.rows(), kMaxRows) + 2, "|");
  for (const Column& column : grid.columns) {
    lines[0] += fmt::format(" {} |", escape(column.title));
    lines[1] += column.is_numeric ? " ---: |" : " --- |";
    for (size_t row = 2; row < lines.size(); ++row) lines[row] += fmt::format(" {} |", escape(column.cells[row - 2]));
  }
  if (grid.rows() > kMaxRows) lines.push_back(fmt::format("\n... and {} more rows.", grid.rows() - kMaxRows));
  return (grid.caption.empty() ? "" : escape(grid.caption) + "\n\n") + join(lines, "\n") + "\n\n";
}

std::string indices_of(const std::vector<std::string>& items) {
  std::string out;
  for (size_t i = 0; i < std::min(items.size(), kMaxNotes); ++i) out += fmt::format("- {}\n", escape(items[i]));
  if (items.size() > kMaxNotes) out += fmt::format("- ... and {} more\n", items.size() - kMaxNotes);
  return items.empty() ? "" : out + '\n';
}

/// In indented code blocks, which no text inside can end.
std::string failures_of(const std::vector<Result>& results) {
  std::string out;
  size_t failures = 0;
  for (const Result& result : results) {
    if (!is_failure(result.status) || ++failures > kMaxNotes) continue;
    out += fmt::format("**{}** {}\n\n", name_of(result.status), escape(result.id));
    for (const std::string& line : explain(result)) out += fmt::format("    {}\n", printable(line));
    out += '\n';
  }
  if (failures > kMaxNotes) out += fmt::format("... and {} more failures.\n\n", failures - kMaxNotes);
  return failures == 0 ? "" : "### Failures\n\n" + out;
}

std::string warning_blocks(const std::vector<Warning>& warnings) {
  std::string out;
  for (size_t i = 0; i < std::min<size_t>(warnings.size(), kMaxNotes); ++i) {
    out += fmt::format("**pass** {}\n\n", escape(warnings[i].id));
    for (const std::string& line : warnings[i].lines) out += fmt::format("    {}\n", printable(line));
    out += '\n';
  }
  if (warnings.size() > kMaxNotes) out += fmt::format("... and {} more warnings.\n\n", warnings.size() - kMaxNotes);
  return warnings.empty() ? "" : "### Warnings\n\n" + out;
}

}  // namespace

std::string write_markdown(const Report& report, const std::optional<Gate>& gate) {
  std::string out = fmt::format("## fmha-bench: {}\n\n{}\n\n", headline_of(report, gate), escape(heading_of(report)));
  if (gate)
    out += fmt::format("### Against the baseline: {}\n\n{}{}", totals_of(*gate), markdown_table(grid_of(*gate)),
                       indices_of(gate->warnings));
  out += failures_of(report.results) + warning_blocks(warnings_of(report.results));
  out += "### Results\n\n" + markdown_table(grid_of(report.results));

  const std::vector<std::string> means = mean_speedups_of(summarize(report.results));
  return out + indices_of(prediction_labels(report.results)) + indices_of(means) +
         indices_of(remarks_on(report.results));
}

}  // namespace fmha
