#include "report/inspection_view.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/text.hpp"
#include "report/formats.hpp"

namespace fmha {
namespace {

constexpr size_t kMaxListedInView = 24;

std::string short_place_of(const Site& site) {
  return fmt::format("{}:{}", site.file.substr(site.file.find_last_of('/') + 1), site.line);
}

std::string title_of_inspection(const Inspection& inspection) {
  const Site& site = inspection.site;
  if (!inspection.is_recorded())
    return fmt::format("nothing was recorded at {}:{}: {}", site.file, site.line, inspection.reason);
  const std::array<uint32_t, 3> block = site.block.value_or(std::array<uint32_t, 3>{});
  return fmt::format("{}:{}, block ({}, {}, {}), warp {}, after visit {} of {}", site.file, site.line, block[0],
                     block[1], block[2], site.warp.value_or(0), inspection.visit, inspection.visits);
}

std::string summary_of(const InspectedMatrix& matrix) {
  const int64_t count = std::ssize(matrix.shades) * matrix.columns;
  const std::string range =
      matrix.non_finite == count ? "no finite value" : fmt::format("{:.4g} to {:.4g}", matrix.min, matrix.max);
  return fmt::format("{} x {}, {}{}", matrix.rows, matrix.columns, range,
                     matrix.non_finite == 0 || matrix.non_finite == count
                         ? ""
                         : fmt::format(", and {} NaN or infinite", matrix.non_finite));
}

std::string writer_of(const TmemRegion& region) {
  if (!region.writer) return "never written";
  const std::string& name = region.writer->instruction;
  return fmt::format("{}{}{} at {}", region.type, region.type.empty() ? "" : " by ",
                     name.substr(0, name.find('.', name.find('.') + 1)), short_place_of(*region.writer));
}

std::string extent_of(const TmemRegion& region) {
  return fmt::format("columns {} to {}, lanes {} to {}", region.first_column, region.first_column + region.columns - 1,
                     region.first_lane, region.first_lane + region.lanes - 1);
}

void add_list(std::vector<std::string>& lines, std::string_view title, const std::vector<std::string>& items) {
  if (!items.empty()) lines.emplace_back(title);
  for (size_t i = 0; i < std::min(items.size(), kMaxListedInView); ++i) lines.push_back("  " + items[i]);
  if (items.size() > kMaxListedInView)
    lines.push_back(fmt::format("  ... and {} more, which the report has", items.size() - kMaxListedInView));
}

std::vector<std::string> texts_of(const std::vector<InspectedState>& states) {
  std::vector<std::string> texts;
  for (const InspectedState& state : states) texts.push_back(fmt::format("{}: {}", state.name, state.state));
  return texts;
}

bool is_of_mma(const InspectedMatrix& matrix) { return matrix.name.find('.') == std::string::npos; }

std::string preformatted(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) text += escape_markup(line) + '\n';
  return lines.empty() ? "" : "<pre>" + text + "</pre>";
}

std::string tmem_map_html(const std::vector<TmemRegion>& regions) {
  constexpr std::array kColours{"#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#b07aa1",
                                "#76b7b2", "#edc948", "#9c755f", "#ff9da7"};
  constexpr int kColumns = 512;
  constexpr int kColumnsPerTick = 64;
  if (regions.empty()) return "";
  std::vector<std::string> writers;
  std::string shapes = R"(<rect class="free" width="1024" height="128"/>)";
  std::string legend;
  for (const TmemRegion& region : regions) {
    const std::string writer = escape_markup(writer_of(region));
    const size_t index = std::ranges::find(writers, writer) - writers.begin();
    const char* colour = region.writer ? kColours[index % kColours.size()] : "#b8bec8";
    if (index == writers.size()) {
      writers.push_back(writer);
      legend += fmt::format(R"(<span class="key"><span style="color:{}">&#9632;</span> {}</span> )", colour, writer);
    }
    shapes += fmt::format(R"(<rect x="{}" y="{}" width="{}" height="{}" fill="{}"><title>{}: {}</title></rect>)",
                          2 * region.first_column, region.first_lane, 2 * region.columns, region.lanes, colour,
                          extent_of(region), writer);
  }
  for (int column = 0; column < kColumns; column += kColumnsPerTick)
    shapes += fmt::format(R"(<path d="M{0} 128v6"/><text x="{0}" dx="3" y="142">{1}</text>)", 2 * column, column);
  return fmt::format(
      R"(<h3>Tensor memory, by the line that wrote it last</h3><figure class="tmem-map"><svg role="img" aria-label="Tensor memory: 128 lanes by 512 columns" viewBox="-1 -1 1026 148">{}</svg>)"
      "<figcaption>{}</figcaption></figure>",
      shapes, legend);
}

std::string heat_maps_html(const Inspection& inspection, std::string_view title, const auto& belongs) {
  std::string figures;
  for (const InspectedMatrix& matrix : inspection.matrices)
    if (belongs(matrix))
      figures += fmt::format(
          R"(<figure><figcaption><b>{0}</b> {1}<br>{2}</figcaption><canvas role="img" aria-label="{0}" data-scale="{3}" data-shades="{4}"></canvas></figure>)",
          escape_markup(matrix.name), escape_markup(matrix.description), summary_of(matrix), matrix.scale,
          escape_markup(join(matrix.shades, " ")));
  return figures.empty() ? "" : fmt::format(R"(<h3>{}</h3><div class="heat-maps">{}</div>)", title, figures);
}

}  // namespace

std::vector<const Result*> inspected_results(const std::vector<Result>& results) {
  std::vector<const Result*> best;
  for (const Result& result : results) {
    if (!result.inspection) continue;
    if (!best.empty() && result.inspection->status > best.front()->inspection->status) best.clear();
    const auto has_same_reason = [&](const Result* known) {
      return known->inspection->reason == result.inspection->reason;
    };
    if (best.empty() || (result.inspection->status == best.front()->inspection->status &&
                         (result.inspection->is_recorded() || std::ranges::none_of(best, has_same_reason))))
      best.push_back(&result);
  }
  return best;
}

std::vector<std::string> inspection_lines(const Inspection& inspection, const SourceLookup& source) {
  const Site& site = inspection.site;
  std::vector<std::string> lines{title_of_inspection(inspection)};
  if (!inspection.is_recorded()) return lines;
  if (const std::string text = source ? source(site.file, site.line) : ""; !text.empty())
    lines.push_back(fmt::format("  {:>5} | {}", site.line, trim(text)));
  lines.push_back(fmt::format("    PTX | {}  (line {})", site.instruction, site.ptx_line));
  add_list(lines, "descriptors", texts_of(inspection.descriptors));

  std::vector<std::string> tiles;
  for (const InspectedMatrix& matrix : inspection.matrices) {
    const std::string line = fmt::format("{}: {}; {}", matrix.name, matrix.description, summary_of(matrix));
    if (matrix.name.starts_with("shared.")) tiles.push_back(line);
    if (!is_of_mma(matrix)) continue;
    lines.push_back(line);
    for (const std::vector<double>& row : matrix.corner) {
      std::string& text = lines.emplace_back();
      for (const double value : row) text += fmt::format(" {:>10.4g}", value);
    }
  }
  std::vector<std::string> regions;
  for (const TmemRegion& region : inspection.tmem)
    regions.push_back(fmt::format("{}: {}", extent_of(region), writer_of(region)));
  add_list(lines, "tensor memory", regions);
  add_list(lines, "shared memory", tiles);
  add_list(lines, "barriers", texts_of(inspection.barriers));
  lines.push_back(inspection.dump_path.empty() ? "--inspect-dump FILE saves all the values, and --html FILE draws them"
                                               : "all the values are in " + inspection.dump_path);
  return lines;
}

std::string inspection_html(const Inspection& inspection) {
  std::string out = fmt::format("<p>{}</p>", escape_markup(title_of_inspection(inspection)));
  if (!inspection.is_recorded()) return out;
  std::vector<std::string> decoded = texts_of(inspection.descriptors);
  decoded.insert(decoded.begin(),
                 fmt::format("{}  (line {} of the PTX)", inspection.site.instruction, inspection.site.ptx_line));
  const auto named = [](std::string_view prefix) {
    return [=](const InspectedMatrix& matrix) { return matrix.name.starts_with(prefix); };
  };
  return out + preformatted(decoded) + tmem_map_html(inspection.tmem) +
         R"(<p class="muted heat-key">In the heat maps, <span class="negative">&#9632;</span> is negative, <span class="positive">&#9632;</span> positive, )"
         R"(<span class="nan">&#9632;</span> NaN or never written, and <span class="infinite">&#9632;</span> infinite. Point at a value to read it.</p>)" +
         heat_maps_html(inspection, "The MMA", is_of_mma) +
         heat_maps_html(inspection, "Tensor memory", named("tmem.")) +
         heat_maps_html(inspection, "Shared memory", named("shared.")) +
         (inspection.barriers.empty() ? "" : "<h3>Barriers</h3>" + preformatted(texts_of(inspection.barriers)));
}

}  // namespace fmha
