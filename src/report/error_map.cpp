#include "report/error_map.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <limits>
#include <string_view>

#include "core/text.hpp"

namespace fmha {
namespace {

struct Shade {
  double max_ratio;
  char symbol;
  std::string_view colour;
  std::string_view meaning;
};

constexpr auto kShades = std::to_array<Shade>({
    {-1, '?', "#d0d0d0", "not compared"},
    {1, '.', "#e3f1e3", "within the bound"},
    {10, '+', "#fdc877", "up to 10x the bound"},
    {100, 'x', "#f0703c", "up to 100x the bound"},
    {std::numeric_limits<double>::max(), '#', "#b3151b", "over 100x the bound"},
    {std::numeric_limits<double>::infinity(), 'N', "#4a1486", "NaN or infinite"},
});

const Shade& shade_of(double ratio) {
  return *std::find_if(kShades.begin(), kShades.end() - 1,
                       [&](const Shade& shade) { return ratio <= shade.max_ratio; });
}

bool any_cell(const ErrorMap& map, const auto& matches) {
  return std::ranges::any_of(map.ratios, [&](const auto& row) { return std::ranges::any_of(row, matches); });
}

bool is_blank(const ErrorMap& map) {
  return !any_cell(map, [](double ratio) { return !(ratio <= 1); });
}

/// The shades that the map uses.
std::vector<Shade> legend_of(const ErrorMap& map) {
  std::vector<Shade> used;
  for (const Shade& shade : kShades)
    if (any_cell(map, [&](double ratio) { return &shade_of(ratio) == &shade; })) used.push_back(shade);
  return used;
}

std::string heading_of(const ErrorMap& map) {
  std::string tensor = map.tensor;  // from any report, and into a page
  std::erase_if(tensor,
                [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != ' ' && letter != '\''; });
  return fmt::format("{} of batch {}, head {}, in cells of {} by {} (rows by columns)", tensor, map.batch, map.head,
                     map.cell_rows, map.cell_columns);
}

}  // namespace

std::vector<std::string> error_map_lines(const ErrorMap& map) {
  if (is_blank(map)) return {};
  std::vector<std::string> lines = {heading_of(map) + ":"};
  for (int64_t row = 0; row < std::ssize(map.ratios); ++row) {
    std::string& line = lines.emplace_back(fmt::format("{:>7}  ", row * map.cell_rows));
    for (const double ratio : map.ratios[row]) line += shade_of(ratio).symbol;
  }
  std::vector<std::string> legend;
  for (const Shade& shade : legend_of(map)) legend.push_back(fmt::format("{} {}", shade.symbol, shade.meaning));
  lines.push_back(fmt::format("{:>7}  {}", "", join(legend, "   ")));
  return lines;
}

std::string error_map_html(const ErrorMap& map) {
  constexpr int64_t kCellPixels = 14;
  if (is_blank(map)) return "";
  std::string cells;
  for (int64_t y = 0; y < std::ssize(map.ratios); ++y)
    for (int64_t x = 0; x < std::ssize(map.ratios[y]); ++x)
      cells += fmt::format(
          R"(<rect x="{}" y="{}" width=".94" height=".94" fill="{}"><title>from row {}, column {}: {}</title></rect>)",
          x, y, shade_of(map.ratios[y][x]).colour, y * map.cell_rows, x * map.cell_columns,
          map.ratios[y][x] < 0 ? "not compared" : fmt::format("{:.3g} times the bound", map.ratios[y][x]));
  std::string legend;
  for (const Shade& shade : legend_of(map))
    legend += fmt::format(R"( <span style="color:{}">&#9632;</span> {})", shade.colour, shade.meaning);
  const int64_t width = std::ssize(map.ratios.front());
  const int64_t height = std::ssize(map.ratios);
  return fmt::format(
      R"(<figure class="error-map"><svg role="img" aria-label="{0}" viewBox="0 0 {1} {2}" width="{3}" height="{4}">{5}</svg>)"
      "<figcaption>{0}:{6}</figcaption></figure>",
      heading_of(map), width, height, width * kCellPixels, height * kCellPixels, cells, legend);
}

}  // namespace fmha
