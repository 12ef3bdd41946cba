#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "results/case.hpp"
#include "results/compare.hpp"
#include "results/report.hpp"

namespace fmha {

/// The published form: indented, with the summary and the derived speeds.
std::string report_to_json(const Report& report, const std::optional<Gate>& gate = std::nullopt);
/// Throws InputError, naming `source` and the field.
Report report_from_json(std::string_view text, std::string_view source);

/// One line each, for a worker's messages and for the journal. The readers throw InputError.
std::string to_json_line(const Case& one);
std::string to_json_line(const Result& result);
std::string to_json_line(const Survey& survey);
std::string to_json_line(const Report& report, const std::optional<Gate>& gate = std::nullopt);
Case case_from_json(std::string_view line);
Result result_from_json(std::string_view line);
Survey survey_from_json(std::string_view line);

}  // namespace fmha
