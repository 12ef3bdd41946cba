#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "results/compare.hpp"
#include "results/report.hpp"

namespace fmha {

/// `gate` is present when the report was compared with a baseline.
using Writer = std::string(const Report& report, const std::optional<Gate>& gate);

Writer write_csv;
Writer write_markdown;
Writer write_junit;
Writer write_gbench;
Writer write_html;

struct Format {
  std::string_view name;  ///< its flag
  std::string_view summary;
  Writer* write;
};

const std::vector<Format>& formats();

/// Text for an element or an attribute of XML or HTML.
std::string escape_markup(std::string_view text);

}  // namespace fmha
