#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "check/explain/lines.hpp"

namespace fmha::explaining {

// What a line is, if it is no row of the tensor.
inline constexpr int kZeros = -1;
inline constexpr int kNotFinite = -2;
inline constexpr int kStray = -3;

/// The tensor's column at each place of a line, or `kPadding` past its last.
using Columns = std::vector<int>;
inline constexpr int kPadding = -1;

/// Lines that are the same columns of some rows of a tensor.
struct Match {
  Columns columns;
  std::vector<int> rows;   ///< for each line
  bool is_scaled = false;  ///< the lines are rounded multiples of the rows

  int found() const;
};

/// Each takes longer than the one before.
enum class Search : uint8_t {
  kExact,     ///< columns in order, or in an order that was met before
  kScaled,    ///< the same, times any factor
  kAnyOrder,  ///< exact values in a new order
};

/// Tells from their values which rows and columns of a tensor an operand holds. So it does not matter how they got
/// there: by TMA or through registers, paged, gathered, transposed, or with several heads packed in one tile.
class RowFinder {
 public:
  /// So many neighbours identify a place in random data, and every layout keeps them together.
  static constexpr int kRun = 8;
  /// Enough lines to settle the order of the columns even in fp8, whose rows hold many a value twice.
  static constexpr size_t kLinesForOrder = 6;

  struct Cell {
    int row;
    int column;
  };

  explicit RowFinder(const FloatMatrix& tensor);

  /// Absent if no line is found.
  std::optional<Match> find(const Lines& lines, Search search);
  /// With the columns given.
  Match match(const Lines& lines, const Columns& columns);
  /// Where the tensor has the run of a line that starts at `place`.
  std::optional<Cell> locate(const Lines& lines, int line, int place) const;
  /// How many of all the runs it has.
  int count_runs(const Lines& lines) const;
  /// Whether most runs come twice, as in constant data, so that values say nothing of places.
  bool is_repetitive() const;

  const FloatMatrix& tensor() const { return tensor_; }

 private:
  struct Entry {
    uint64_t hash;
    int row;
    int order;  ///< in `orders_`
  };
  using SignIndex = std::multimap<uint32_t, int>;

  void add_order(Columns columns);
  std::span<const Entry> entries_for(const Lines& lines, int line, int place) const;
  Columns columns_for(int order, int length) const;
  bool equals(const Lines& lines, int line, int row, const Columns& columns) const;
  bool is_multiple(const Lines& lines, int line, int row, const Columns& columns) const;
  int row_of(const Lines& lines, int line, const Columns& columns);
  std::optional<Columns> known_order(const Lines& lines) const;
  std::optional<Match> find_scaled(const Lines& lines);
  std::optional<Columns> new_order(const Lines& lines) const;

  const FloatMatrix& tensor_;
  std::vector<Columns> orders_;  ///< each aligned run, and then the permutations met so far
  int plain_orders_ = 0;
  std::vector<Entry> entries_;  ///< for the first run of each order in each row, sorted by hash
  std::map<Columns, SignIndex> by_signs_;
};

}  // namespace fmha::explaining
