#pragma once

#include <string>

#include "report/grid.hpp"
#include "report/wording.hpp"

namespace fmha {

struct TerminalStyle {
  bool colour = false;
  SourceLookup source;
};

/// Columns padded with spaces, under their titles.
std::string render(const Grid& grid, const TerminalStyle& style = {});
/// The table, each failure explained, and the totals.
std::string render(const Report& report, const TerminalStyle& style = {});
std::string render(const Gate& gate, const TerminalStyle& style = {});

}  // namespace fmha
