#include "check/explain/row_finder.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace fmha::explaining {
namespace {

constexpr int kMaxSigns = 24;

template <class ValueAt>
uint64_t hash_of_run(ValueAt value_at) {
  uint64_t hash = 0;
  for (int i = 0; i < RowFinder::kRun; ++i) {
    const float value = value_at(i);
    hash = (std::rotl(hash, 23) ^ (value == 0 ? 0 : std::bit_cast<uint32_t>(value))) * 0x9e37'79b9'7f4a'7c15;
  }
  return hash;
}

/// The same for a line and any multiple of it, however that was rounded.
template <class ValueAt>
uint32_t signs_of(const Columns& columns, ValueAt value_at) {
  uint32_t signs = 0;
  for (int i = 0; i < std::min<int>(kMaxSigns, std::ssize(columns)) && columns[i] != kPadding; ++i)
    signs = signs << 1 | (std::signbit(value_at(i)) != std::signbit(value_at(0)) ? 1 : 0);
  return signs;
}

int kind_of_line(const Lines& lines, int line, const Columns& columns) {
  const auto real = static_cast<int>(std::ranges::find(columns, kPadding) - columns.begin());
  const Lines part = lines.some(line, 1).part(0, real);
  return part.is_zero() ? kZeros : part.is_finite() ? kStray : kNotFinite;
}

/// For each place of a line, the columns that it may be.
using Choices = std::vector<std::vector<int>>;

/// Keeps the choices under which the line is this row, unless that leaves some place with none.
bool narrow(Choices& choices, const Lines& lines, int line, const FloatMatrix& tensor, int row) {
  const auto holds = [&](int place) {
    return [&, place](int column) { return tensor.at(row, column) == lines.at(line, place); };
  };
  const int length = static_cast<int>(choices.size());
  for (int place = 0; place < lines.length; ++place)
    if (place < length ? std::ranges::none_of(choices[place], holds(place)) : lines.at(line, place) != 0) return false;
  for (int place = 0; place < length; ++place) std::erase_if(choices[place], std::not_fn(holds(place)));
  return true;
}

bool narrow_by_any_row(Choices& choices, const Lines& lines, int line, const FloatMatrix& tensor) {
  for (int row = 0; row < tensor.rows; ++row)
    if (narrow(choices, lines, line, tensor, row)) return true;
  return false;
}

/// Distinct columns. Where the lines leave a choice, it is the column nearest to those that are certain.
std::optional<Columns> choose_columns(const Choices& choices) {
  const int anchor = std::ranges::min_element(choices, {}, &std::vector<int>::size)->front();
  Columns columns;
  for (std::vector<int> free : choices) {
    std::erase_if(free, [&](int column) { return std::ranges::count(columns, column) > 0; });
    if (free.empty()) return std::nullopt;
    columns.push_back(std::ranges::min(free, {}, [&](int column) { return column ^ anchor; }));
  }
  return columns;
}

}  // namespace

int Match::found() const {
  return static_cast<int>(std::ranges::count_if(rows, [](int row) { return row >= 0; }));
}

RowFinder::RowFinder(const FloatMatrix& tensor) : tensor_(tensor) {
  for (int first = 0; first < tensor.columns; first += kRun, ++plain_orders_) {
    Columns run(kRun);
    for (int i = 0; i < kRun; ++i) run[i] = first + i < tensor.columns ? first + i : kPadding;
    add_order(std::move(run));
  }
  std::ranges::stable_sort(entries_, {}, &Entry::hash);
}

void RowFinder::add_order(Columns columns) {
  for (int row = 0; row < tensor_.rows; ++row)
    entries_.push_back({hash_of_run([&](int i) { return columns[i] == kPadding ? 0 : tensor_.at(row, columns[i]); }),
                        row, static_cast<int>(orders_.size())});
  orders_.push_back(std::move(columns));
}

std::span<const RowFinder::Entry> RowFinder::entries_for(const Lines& lines, int line, int place) const {
  const Lines run = lines.some(line, 1).part(place, kRun);
  if (run.is_zero()) return {};
  return std::ranges::equal_range(entries_, hash_of_run([&](int i) { return run.at(0, i); }), {}, &Entry::hash);
}

/// Empty if that order is for lines of another length.
Columns RowFinder::columns_for(int order, int length) const {
  if (order >= plain_orders_) return std::ssize(orders_[order]) == length ? orders_[order] : Columns();
  Columns columns(length, kPadding);
  std::iota(columns.begin(), columns.begin() + std::min(length, tensor_.columns - order * kRun), order * kRun);
  return columns;
}

bool RowFinder::equals(const Lines& lines, int line, int row, const Columns& columns) const {
  for (int place = 0; place < lines.length && columns[place] != kPadding; ++place)
    if (lines.at(line, place) != tensor_.at(row, columns[place])) return false;
  return true;
}

bool RowFinder::is_multiple(const Lines& lines, int line, int row, const Columns& columns) const {
  double cross = 0;
  double square = 0;
  int real = 0;
  for (; real < lines.length && columns[real] != kPadding; ++real) {
    cross += double{lines.at(line, real)} * tensor_.at(row, columns[real]);
    square += double{tensor_.at(row, columns[real])} * tensor_.at(row, columns[real]);
  }
  // Values within a few steps of zero are a multiple of anything.
  constexpr double kMinSteps = 8;
  if (!(std::abs(cross) > kMinSteps * lines.spacing.absolute * std::sqrt(square * real))) return false;
  for (int place = 0; place < real; ++place) {
    const float value = lines.at(line, place);
    if (std::abs(value - cross / square * tensor_.at(row, columns[place])) > 2 * lines.spacing.at(value)) return false;
  }
  return true;
}

int RowFinder::row_of(const Lines& lines, int line, const Columns& columns) {
  for (const Entry& entry : entries_for(lines, line, 0))
    if (equals(lines, line, entry.row, columns)) return entry.row;
  if (const int kind = kind_of_line(lines, line, columns); kind != kStray) return kind;

  SignIndex& index = by_signs_[columns];
  for (int row = static_cast<int>(index.size()); row < tensor_.rows; ++row)
    index.emplace(signs_of(columns, [&](int i) { return tensor_.at(row, columns[i]); }), row);
  const auto [first, end] = index.equal_range(signs_of(columns, [&](int i) { return lines.at(line, i); }));
  const auto found =
      std::find_if(first, end, [&](const auto& entry) { return is_multiple(lines, line, entry.second, columns); });
  return found != end ? found->second : kStray;
}

Match RowFinder::match(const Lines& lines, const Columns& columns) {
  Match match{columns};
  for (int line = 0; line < lines.count; ++line) {
    const int row = match.rows.emplace_back(row_of(lines, line, columns));
    match.is_scaled |= row >= 0 && !equals(lines, line, row, columns);
  }
  return match;
}

std::optional<Columns> RowFinder::known_order(const Lines& lines) const {
  for (int line = 0; line < lines.count; ++line) {
    for (const Entry& entry : entries_for(lines, line, 0)) {
      Columns columns = columns_for(entry.order, lines.length);
      if (!columns.empty() && equals(lines, line, entry.row, columns)) return columns;
    }
  }
  return std::nullopt;
}

/// A single line can be a multiple by chance, so most must be.
std::optional<Match> RowFinder::find_scaled(const Lines& lines) {
  for (int order = 0; order < std::ssize(orders_); ++order) {
    const Columns columns = columns_for(order, lines.length);
    if (columns.empty() || columns[kRun - 1] == kPadding) continue;
    int line = 0;
    while (line < lines.count && kind_of_line(lines, line, columns) != kStray) ++line;
    if (line == lines.count || row_of(lines, line, columns) < 0) continue;
    Match found = match(lines, columns);
    if (found.found() > std::ranges::count(found.rows, kStray)) return found;
  }
  return std::nullopt;
}

std::optional<Columns> RowFinder::new_order(const Lines& lines) const {
  std::vector<int> samples;
  for (int line = 0; line < lines.count && samples.size() < kLinesForOrder; ++line)
    if (lines.some(line, 1).is_finite() && !lines.some(line, 1).is_zero()) samples.push_back(line);
  if (samples.empty()) return std::nullopt;

  Columns all(tensor_.columns);
  std::iota(all.begin(), all.end(), 0);
  const int length = std::min(lines.length, tensor_.columns);  // the rest can only be padding
  Choices choices(length, all);
  for (int row = 0; row < tensor_.rows; ++row) {
    if (!narrow(choices, lines, samples[0], tensor_, row)) continue;
    const auto is_found = [&](int line) { return narrow_by_any_row(choices, lines, line, tensor_); };
    if (std::all_of(samples.begin() + 1, samples.end(), is_found))
      if (std::optional<Columns> columns = choose_columns(choices)) {
        columns->resize(lines.length, kPadding);
        return columns;
      }
    choices.assign(length, all);
  }
  return std::nullopt;
}

std::optional<Match> RowFinder::find(const Lines& lines, Search search) {
  if (search == Search::kScaled) return find_scaled(lines);
  const std::optional<Columns> columns = search == Search::kExact ? known_order(lines) : new_order(lines);
  if (!columns) return std::nullopt;
  if (search == Search::kAnyOrder && std::ranges::count(orders_, *columns) == 0) {
    add_order(*columns);
    std::ranges::stable_sort(entries_, {}, &Entry::hash);
  }
  return match(lines, *columns);
}

std::optional<RowFinder::Cell> RowFinder::locate(const Lines& lines, int line, int place) const {
  for (const Entry& entry : entries_for(lines, line, place))
    if (entry.order < plain_orders_) return Cell{entry.row, entry.order * kRun};
  return std::nullopt;
}

int RowFinder::count_runs(const Lines& lines) const {
  int count = 0;
  for (int line = 0; line < lines.count; ++line)
    for (int place = 0; place < lines.length; place += kRun) count += locate(lines, line, place) ? 1 : 0;
  return count;
}

bool RowFinder::is_repetitive() const {
  const uint64_t of_zeros = hash_of_run([](int) { return 0.0F; });
  size_t repeats = 0;
  size_t runs = 0;
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (entries_[i].hash == of_zeros) continue;
    ++runs;
    repeats += i > 0 && entries_[i].hash == entries_[i - 1].hash ? 1 : 0;
  }
  return 3 * repeats >= runs;
}

}  // namespace fmha::explaining
