#include "report/formats.hpp"

#include <fmt/core.h>

#include "core/text.hpp"
#include "results/json.hpp"

namespace fmha {

const std::vector<Format>& formats() {
  static const std::vector<Format> kFormats{
      {"json", "The full report", report_to_json},
      {"csv", "One row for each result", write_csv},
      {"markdown", "A summary for a pull request or a CI job", write_markdown},
      {"junit", "JUnit XML, one test for each result", write_junit},
      {"gbench", "Google Benchmark's JSON", write_gbench},
      {"html", "One self-contained page with charts", write_html},
  };
  return kFormats;
}

std::string escape_markup(std::string_view text) {
  std::string escaped;
  for (const char letter : printable(text)) {
    if (std::string_view("&<>\"'").find(letter) == std::string_view::npos)
      escaped += letter;
    else
      escaped += fmt::format("&#{};", static_cast<int>(letter));
  }
  return escaped;
}

}  // namespace fmha
