#include "check/diagnosis/region.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <mutex>
#include <optional>

#include "core/math.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"

namespace fmha {
namespace {

constexpr size_t kMaxRanges = 3;
constexpr double kNearlyAll = 0.9;  // a few elements of a broken region are right by chance
constexpr int64_t kLongestPeriod = 256;
constexpr int64_t kMapRows = 16;
constexpr int64_t kMapColumns = 32;

struct Range {
  int64_t first;
  int64_t last;
};

std::vector<Range> wrong_ranges(const std::vector<Mark>& marks) {
  std::vector<Range> ranges;
  for (int64_t i = 0; i < std::ssize(marks); ++i) {
    if (marks[i] != Mark::kWrong) continue;
    if (!ranges.empty() && ranges.back().last == i - 1)
      ranges.back().last = i;
    else
      ranges.push_back({i, i});
  }
  return ranges;
}

std::string list_ranges(const std::vector<Range>& ranges, std::string_view noun, std::string_view plural) {
  std::vector<std::string> words(ranges.size());
  std::ranges::transform(ranges, words.begin(), [](const Range& range) {
    return range.first == range.last ? std::to_string(range.first) : fmt::format("{}-{}", range.first, range.last);
  });
  const bool single = ranges.size() == 1 && ranges[0].first == ranges[0].last;
  return fmt::format("{} {}", single ? noun : plural, join(words, " and "));
}

bool is_nearly_all(int64_t part, int64_t whole) {
  return static_cast<double>(part) >= kNearlyAll * static_cast<double>(whole);
}

/// The wrong indices modulo `period`, if they repeat with it.
std::optional<std::vector<Range>> repeating_ranges(const std::vector<Mark>& marks, int64_t period) {
  std::vector<Mark> residues(period, Mark::kNotCompared);
  for (int64_t i = 0; i < std::ssize(marks); ++i) residues[i % period] = std::max(residues[i % period], marks[i]);
  int64_t implied = 0;
  for (int64_t i = 0; i < std::ssize(marks); ++i)
    implied += residues[i % period] == Mark::kWrong && marks[i] != Mark::kNotCompared ? 1 : 0;
  std::vector<Range> ranges = wrong_ranges(residues);
  const bool repeats = is_nearly_all(std::ranges::count(marks, Mark::kWrong), implied) &&
                       std::ranges::count(residues, Mark::kRight) > 0 && ranges.size() < kMaxRanges;
  return repeats ? std::optional(std::move(ranges)) : std::nullopt;
}

/// What a kernel's author would call a run of rows.
std::string_view unit_of_rows(const std::vector<Mark>& rows) {
  const std::vector<Range> ranges = wrong_ranges(rows);
  const auto all_span = [&](int64_t size) {
    return std::ranges::all_of(ranges,
                               [&](const Range& r) { return r.first % size == 0 && r.last == r.first + size - 1; });
  };
  if (ranges.empty() || std::ranges::count(rows, Mark::kRight) == 0) return "";
  if (all_span(16) || all_span(32)) return " (a warp's)";
  if (all_span(64) || all_span(128)) return " (a tile's, or a warpgroup's)";
  return "";
}

/// The wrong elements, projected onto each axis.
struct Shadows {
  explicit Shadows(const Problem& problem)
      : batches(problem.batch), heads(problem.heads), rows(problem.sq), columns(problem.hdv) {}

  void add(const RowEvidence& row, bool compared) {
    bool wrong = row.lse_ratio > 1;
    wrong_lses += wrong ? 1 : 0;
    for (int64_t d = 0; d < std::ssize(columns); ++d) {
      const bool element_is_wrong = row.ratio(d) > 1;
      columns[d] = std::max(columns[d], element_is_wrong ? Mark::kWrong : Mark::kRight);
      wrong_elements += element_is_wrong ? 1 : 0;
      wrong |= element_is_wrong;
    }
    const Mark mark = wrong ? Mark::kWrong : compared ? Mark::kRight : Mark::kNotCompared;
    for (Mark* place : {&batches[row.id.batch], &heads[row.id.head], &rows[row.id.token]})
      *place = std::max(*place, mark);
  }

  void add(const Shadows& other) {
    for (const auto axis : {&Shadows::batches, &Shadows::heads, &Shadows::rows, &Shadows::columns})
      std::ranges::transform(this->*axis, other.*axis, (this->*axis).begin(), std::ranges::max);
    wrong_elements += other.wrong_elements;
    wrong_lses += other.wrong_lses;
  }

  std::vector<Mark> batches;
  std::vector<Mark> heads;
  std::vector<Mark> rows;
  std::vector<Mark> columns;
  int64_t wrong_elements = 0;
  int64_t wrong_lses = 0;
};

Shadows cast_shadows(const Evidence& evidence) {
  constexpr int64_t kRowsPerChunk = 1 << 14;
  Shadows all(evidence.problem);
  std::mutex merging;
  parallel_chunks(row_count(evidence.problem), kRowsPerChunk, [&](int64_t begin, int64_t end) {
    Shadows part(evidence.problem);
    for (int64_t index = begin; index < end; ++index)
      part.add(evidence.row(row_at(index, evidence.problem)), evidence.expectation.covers(index));
    const std::scoped_lock lock(merging);
    all.add(part);
  });
  return all;
}

int64_t cell_size(int64_t extent, int64_t max_cells) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(ceil_div(extent, max_cells))));
}

}  // namespace

std::string describe_axis(const std::vector<Mark>& marks, std::string_view noun, std::string_view plural) {
  const int64_t wrong = std::ranges::count(marks, Mark::kWrong);
  const int64_t compared = wrong + std::ranges::count(marks, Mark::kRight);
  if (wrong == compared)
    return fmt::format("all {}{}", plural, compared < std::ssize(marks) ? " that were compared" : "");
  const std::vector<Range> ranges = wrong_ranges(marks);
  if (ranges.size() > 1)
    for (int64_t period = 2; period <= kLongestPeriod && 2 * period <= std::ssize(marks); period *= 2)
      if (const auto repeating = repeating_ranges(marks, period))
        return fmt::format("{} of every {}", list_ranges(*repeating, noun, plural), period);
  if (is_nearly_all(wrong, compared) && ranges.size() > 1) return fmt::format("nearly all {}", plural);
  if (ranges.size() <= kMaxRanges) return list_ranges(ranges, noun, plural);
  return fmt::format("{} of {} {}, from {} to {}", wrong, compared, plural, ranges.front().first, ranges.back().last);
}

std::string describe_region(const Evidence& evidence) {
  const Shadows shadows = cast_shadows(evidence);
  if (shadows.wrong_elements + shadows.wrong_lses == 0) return "no single element is outside its bound";
  std::vector<std::string> axes;
  if (shadows.batches.size() > 1) axes.push_back(describe_axis(shadows.batches, "batch entry", "batch entries"));
  if (shadows.heads.size() > 1) axes.push_back(describe_axis(shadows.heads, "head", "heads"));
  if (shadows.rows.size() > 1)
    axes.push_back(describe_axis(shadows.rows, "row", "rows").append(unit_of_rows(shadows.rows)));
  if (shadows.wrong_elements > 0) axes.push_back(describe_axis(shadows.columns, "column", "columns"));
  const std::string_view tensors = shadows.wrong_lses == 0       ? "O"
                                   : shadows.wrong_elements == 0 ? "the LSE alone"
                                                                 : "O and the LSE";
  return axes.empty() ? std::string(tensors) : fmt::format("{}, in {}", tensors, join(axes, ", "));
}

ErrorMap empty_map(int64_t batch, int64_t head, int64_t rows, int64_t columns) {
  ErrorMap map{.batch = batch,
               .head = head,
               .cell_rows = cell_size(rows, kMapRows),
               .cell_columns = cell_size(columns, kMapColumns)};
  map.ratios.assign(ceil_div(rows, map.cell_rows), std::vector<double>(ceil_div(columns, map.cell_columns), -1));
  return map;
}

ErrorMap map_errors(const Evidence& evidence, int64_t batch, int64_t head) {
  const Problem& problem = evidence.problem;
  ErrorMap map = empty_map(batch, head, problem.sq, problem.hdv);
  for (int64_t token = 0; token < problem.sq; ++token) {
    const RowEvidence row = evidence.row({batch, token, head});
    const bool compared = evidence.expectation.covers(index_of(row.id, problem));
    for (int64_t d = 0; d < problem.hdv; ++d) {
      double& cell = map.ratios[token / map.cell_rows][d / map.cell_columns];
      if (compared || row.ratio(d) > 1) cell = std::max(cell, row.ratio(d));
    }
  }
  return map;
}

}  // namespace fmha
