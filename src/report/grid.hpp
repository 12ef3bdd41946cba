#pragma once

#include <string>
#include <vector>

#include "results/compare.hpp"
#include "results/report.hpp"

namespace fmha {

struct Column {
  std::string title;
  bool is_numeric = false;
  std::vector<std::string> cells;
};

/// A table for people, before it is laid out for a terminal or as Markdown. Its text is not escaped.
struct Grid {
  std::string caption;  ///< what all rows have in common
  std::vector<Column> columns;

  size_t rows() const { return columns.empty() ? 0 : columns.front().cells.size(); }
  void add_row(const std::vector<std::string>& cells) {
    for (size_t i = 0; i < cells.size(); ++i) columns.at(i).cells.push_back(cells[i]);
  }
};

/// A field of the problem that is the same in all rows moves to the caption, and a column with no value is left out.
Grid grid_of(const std::vector<Result>& results);
/// The cases that changed, worst first, or all of them if they are few.
Grid grid_of(const Gate& gate);

}  // namespace fmha
