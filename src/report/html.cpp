#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/embedded.hpp"
#include "core/text.hpp"
#include "report/error_map.hpp"
#include "report/formats.hpp"
#include "report/grid.hpp"
#include "report/inspection_view.hpp"
#include "report/prediction_view.hpp"
#include "report/wording.hpp"
#include "results/json.hpp"

namespace fmha {

/// page/, and Chart.js if the build found it.
const EmbeddedFiles& embedded_page();
const EmbeddedFiles& embedded_chart_library();

namespace {

constexpr size_t kMaxFailures = 200;
constexpr size_t kMaxPlottedSamples = 48;

std::string element(std::string_view tag, std::string_view text, std::string_view css_class = "") {
  const std::string attribute = css_class.empty() ? "" : fmt::format(R"( class="{}")", escape_markup(css_class));
  return fmt::format("<{0}{1}>{2}</{0}>", tag, attribute, escape_markup(text));
}

std::string html_list(const std::vector<std::string>& items) {
  std::string out;
  for (const std::string& item : items) out += element("li", item);
  return items.empty() ? "" : "<ul>" + out + "</ul>\n";
}

/// Every row is in the page, so that it reads without scripts; page.js then shows a hundred at a time.
std::string html_table(const Grid& grid, const std::vector<std::string>& row_ids) {
  if (grid.rows() == 0) return "";
  std::string out = element("p", grid.caption, "muted") + "<div class=\"table\"><table>\n<thead><tr>";
  for (const Column& column : grid.columns) out += element("th", column.title, column.is_numeric ? "n" : "");
  out += "</tr></thead>\n<tbody>\n";
  for (size_t row = 0; row < grid.rows(); ++row) {
    out += fmt::format(R"(<tr title="{}">)", escape_markup(row_ids.at(row)));
    for (const Column& column : grid.columns) {
      const std::string& cell = column.cells[row];
      out += element("td", cell, column.title == "status" ? "status " + cell : column.is_numeric ? "n" : "");
    }
    out += "</tr>\n";
  }
  return out + "</tbody></table></div>\n";
}

std::string gate_section(const Gate& gate) {
  const Grid grid = grid_of(gate);
  return "<section><h2>Against the baseline</h2>" + element("p", totals_of(gate)) + html_list(gate.warnings) +
         "<div id=\"baseline\" class=\"charts\"></div>" +
         (grid.rows() == 0 ? "" : html_table(grid, grid.columns.front().cells)) + "</section>\n";
}

/// A heat map takes the place of the map in characters.
std::string explanation_of(Result result) {
  const bool has_map = result.check && result.check->diagnosis;
  const std::string heat_map = has_map ? error_map_html(std::exchange(result.check->diagnosis->map, {})) : "";
  std::string text;
  for (const std::string& line : explain(result)) text += escape_markup(line) + '\n';
  return fmt::format("<pre>{}</pre>{}", text, heat_map);
}

std::string failure_section(const std::vector<Result>& results) {
  std::string out;
  size_t failures = 0;
  for (const Result& result : results) {
    if (!is_failure(result.status) || ++failures > kMaxFailures) continue;
    out += fmt::format("<details{}><summary>{} {}</summary>", failures <= 3 ? " open" : "",
                       element("span", name_of(result.status), fmt::format("status {}", name_of(result.status))),
                       escape_markup(result.id));
    out += explanation_of(result) + "</details>\n";
  }
  if (failures > kMaxFailures)
    out += element("p", fmt::format("... and {} more, which the JSON report explains.", failures - kMaxFailures));
  return failures == 0 ? "" : "<section><h2>Failures</h2>\n" + out + "</section>\n";
}

std::string warning_section(const std::vector<Warning>& warnings) {
  std::string out;
  for (const Warning& warning : warnings) {
    std::string text;
    for (const std::string& line : warning.lines) text += escape_markup(line) + '\n';
    out += fmt::format("<details><summary>{}</summary><pre>{}</pre></details>\n", escape_markup(warning.id), text);
  }
  return warnings.empty() ? "" : "<section><h2>Warnings</h2>\n" + out + "</section>\n";
}

std::string inspection_section(const std::vector<Result>& results) {
  std::string out;
  for (const Result* result : inspected_results(results))
    out += fmt::format("<details{}><summary>{}</summary>{}</details>\n", out.empty() ? " open" : "",
                       escape_markup(result->id), inspection_html(*result->inspection));
  return out.empty() ? "" : "<section><h2>Inspection</h2>\n" + out + "</section>\n";
}

std::string prediction_section(const std::vector<Result>& results) {
  constexpr size_t kMaxTimelines = 40;
  std::string out;
  size_t count = 0;
  for (const Result& result : results) {
    if (!result.prediction || ++count > kMaxTimelines) continue;
    std::string text;
    for (const std::string& line : prediction_lines(*result.prediction)) text += escape_markup(line) + '\n';
    out += fmt::format("<details{}><summary>{}</summary><pre>{}</pre>{}</details>\n", count == 1 ? " open" : "",
                       escape_markup(result.id), text, timeline_html(result.prediction->timeline));
  }
  if (count > kMaxTimelines)
    out += element("p", fmt::format("... and {} more, in the JSON report.", count - kMaxTimelines));
  return count == 0 ? "" : "<section><h2>Predictions</h2>\n" + out + "</section>\n";
}

std::string result_section(const Report& report) {
  std::vector<std::string> ids;
  for (const Result& result : report.results) ids.push_back(result.id);
  return "<section><h2>Results</h2>" + html_table(grid_of(report.results), ids) +
         html_list(prediction_labels(report.results)) + html_list(remarks_on(report.results)) + "</section>\n";
}

std::string footer_of(const Report& report) {
  const Environment& environment = report.environment;
  std::vector<std::string> facts{report.tool.name + " " + report.tool.version};
  for (const auto& [name, value] : {std::pair{"started", environment.started_at},
                                    {"driver", environment.driver_version},
                                    {"NVRTC", environment.nvrtc_version},
                                    {"host", environment.cpu}})
    if (!value.empty()) facts.push_back(fmt::format("{} {}", name, value));
  for (const auto& [flag, value] : report.method) facts.push_back(fmt::format("{} {}", flag, value));
  return element("footer", join(facts, " · "), "muted");
}

/// Evenly spaced order statistics, which keep the distribution's shape and both extremes.
std::vector<double> thinned(std::vector<double> samples) {
  if (samples.size() <= kMaxPlottedSamples) return samples;
  std::ranges::sort(samples);
  std::vector<double> kept;
  for (size_t i = 0; i < kMaxPlottedSamples; ++i)
    kept.push_back(samples[i * (samples.size() - 1) / (kMaxPlottedSamples - 1)]);
  return kept;
}

/// The report as the charts need it. With no '<' left, no text in it can end its script element.
std::string chart_data(const Report& report, const std::optional<Gate>& gate) {
  Report lean{.environment = report.environment};
  for (const Result& result : report.results) {
    if (result.status != Status::kPass || !result.problem) continue;
    Result& kept = lean.results.emplace_back(Result{.id = result.id,
                                                    .problem = result.problem,
                                                    .kernel = result.kernel,
                                                    .request = result.request,
                                                    .status = result.status,
                                                    .work = result.work,
                                                    .timing = result.timing});
    if (kept.timing)
      kept.timing->samples_us = thinned(std::move(kept.timing->samples_us));
    else
      kept.counters = result.counters;
  }
  return replace_all(to_json_line(lean, gate), "<", "\\u003c");
}

std::string scripts() {
  std::string out;
  for (const auto& [name, text] : embedded_chart_library()) out += "<script>" + text + "</script>\n";
  for (const char* name : {"charts.js", "inspection.js", "page.js"})
    out += "<script>" + embedded_page().at(name) + "</script>\n";
  return out;
}

}  // namespace

std::string write_html(const Report& report, const std::optional<Gate>& gate) {
  const std::vector<std::string> means = mean_speedups_of(summarize(report.results));
  return fmt::format(
      R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<title>fmha-bench: {0}</title>
<style>{1}</style></head>
<body><header><div><h1>fmha-bench <span class="muted">{0}</span></h1>{2}{3}</div>
<input id="filter" type="search" placeholder="Filter, such as: hd128 causal" aria-label="Filter the results" hidden></header>
{4}{5}<div id="charts"></div>
{6}{7}
<script id="report" type="application/json">{8}</script>
{9}</body></html>
)",
      headline_of(report, gate), embedded_page().at("page.css"), element("p", heading_of(report)), html_list(means),
      failure_section(report.results) + warning_section(warnings_of(report.results)) +
          inspection_section(report.results),
      gate ? gate_section(*gate) : "", result_section(report) + prediction_section(report.results), footer_of(report),
      chart_data(report, gate), scripts());
}

}  // namespace fmha
