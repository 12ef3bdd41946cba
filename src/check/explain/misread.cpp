#include "check/explain/misread.hpp"

#include <fmt/core.h>

#include "check/explain/phrases.hpp"
#include "core/number_format.hpp"

namespace fmha::explaining {
namespace {

constexpr int kRun = RowFinder::kRun;

char letter_of(Role role) { return "QKV"[static_cast<int>(role)]; }

RowFinder& finder_of(Ledger& ledger, Role role) {
  return role == Role::kQ ? ledger.queries : role == Role::kK ? ledger.keys : ledger.values;
}

int runs_either_way(const RowFinder& finder, const Lines& lines) {
  return finder.count_runs(lines) + finder.count_runs(lines.transposed());
}

class Misread {
 public:
  Misread(Ledger& ledger, Role role, const Operand& operand)
      : ledger_(ledger),
        attention_(ledger.attention),
        finder_(finder_of(ledger, role)),
        role_(role),
        operand_(operand),
        lines_(lines_as(role, operand)),
        name_(letter_of(role)) {}

  /// Completes "... should be V, and". `place` is set to one that shows it.
  std::string describe(int line, int& place) const {
    const int straight = finder_.count_runs(lines_);
    if (finder_.count_runs(lines_.transposed()) > straight) return transposed();
    if (straight > 0) return misplaced(line, place);
    if (runs_either_way(finder_, Lines::rows_of(as_other_type(operand_))) > 0)
      return fmt::format("has {}'s bits, but reads them as {}.", name_, operand_.type.name);
    if (const std::optional<Match> match = finder_.find(lines_, Search::kAnyOrder))
      return fmt::format("has {}'s columns in the order {}.", name_, listed(match->columns));
    for (const Role other : {Role::kK, Role::kV, Role::kQ})
      if (other != role_ && runs_either_way(finder_of(ledger_, other), lines_) > 0)
        return fmt::format("holds values of {}: its load or its address is that of the wrong tensor.",
                           letter_of(other));
    return fmt::format("holds {}.", contents(lines_));
  }

 private:
  std::string transposed() const {
    const std::string what = fmt::format("is {} transposed: the sum runs over its {}.", name_,
                                         role_ == Role::kV ? "columns, not over keys" : "rows, not over columns");
    if (operand_.place != sim::MmaMatrix::Place::kShared) return what;
    return fmt::format("{} The instruction takes it for {}-major, and it lies {}-major.", what,
                       operand_.mn_major ? "MN" : "K", operand_.mn_major ? "K" : "MN");
  }

  std::string contents(const Lines& lines) const {
    return lines.is_zero()     ? "zeros"
           : lines.is_finite() ? fmt::format("values that {} does not have", name_)
                               : "NaN or infinity";
  }

  std::string run_at(int line, int place) const {
    const std::optional<RowFinder::Cell> cell = finder_.locate(lines_, line, place);
    if (!cell) return contents(lines_.some(line, 1).part(place, kRun));
    return fmt::format("columns {}-{} of {}", cell->column, cell->column + kRun - 1,
                       role_ == Role::kQ ? attention_.query_name(cell->row) : attention_.key_name(cell->row));
  }

  /// The first run of a line that does not go on from the one before, or 0.
  int break_in(int line) const {
    for (int place = kRun; place < lines_.length; place += kRun) {
      const auto before = finder_.locate(lines_, line, place - kRun);
      const auto cell = finder_.locate(lines_, line, place);
      if (!before) return 0;
      if (!cell || cell->row != before->row || cell->column != before->column + kRun) return place;
    }
    return 0;
  }

  /// Whether the first lines are neighbouring rows, each with its runs moved about in its own way.
  bool is_swizzled() const {
    const auto first = finder_.locate(lines_, 0, 0);
    const auto second = finder_.locate(lines_, 1, 0);
    return first && second && first->row != second->row && first->column != second->column;
  }

  std::string misplaced(int line, int& place) const {
    place = break_in(line);
    const std::string_view noun = role_ == Role::kV ? "k =" : "row";
    const std::string what =
        place > 0 || line == 0
            ? fmt::format("at {} {} it has {} and then {}", noun, line, run_at(line, std::max(place - kRun, 0)),
                          run_at(line, std::min(std::max(place, kRun), lines_.length - kRun)))
            : fmt::format("at {0} {1} it starts with {2}, but at {0} {3} with {4}", noun, line - 1, run_at(line - 1, 0),
                          line, run_at(line, 0));
    const bool by_descriptor = operand_.place == sim::MmaMatrix::Place::kShared;
    return fmt::format("is {} in the wrong layout: {}. {}", name_, what,
                       is_swizzled()
                           ? "That is what a tile looks like when it is read with another swizzle than its own."
                       : by_descriptor ? "The descriptor's start, swizzle or offsets do not fit the tile."
                                       : "The addresses of its loads do not fit the tile.");
  }

  Ledger& ledger_;
  const Attention& attention_;
  RowFinder& finder_;
  Role role_;
  const Operand& operand_;
  Lines lines_;
  char name_;
};

}  // namespace

FloatMatrix as_other_type(const Operand& operand) {
  if (operand.type.bits != 16) return {};
  const bool is_half = operand.type.name == "f16";
  FloatMatrix other = operand.values;
  for (float& value : other.values)
    value = decode(encode(value, is_half ? DType::kFp16 : DType::kBf16), is_half ? DType::kBf16 : DType::kFp16);
  return other;
}

int runs_of(Ledger& ledger, Role role, const Operand& operand) {
  const RowFinder& finder = finder_of(ledger, role);
  return runs_either_way(finder, operand.rows()) + runs_either_way(finder, Lines::rows_of(as_other_type(operand)));
}

void describe_misread(Ledger& ledger, Role role, const Operand& operand, int line, Suspicion& suspicion) {
  int place = 0;
  const std::string what = Misread(ledger, role, operand).describe(line, place);
  const int row = role == Role::kV ? place : line;
  const int k = role == Role::kV ? line : place;
  suspicion.stage = AttentionStage::kOperands;
  suspicion.message = fmt::format("{} should be {}, and {}{}", subject(*suspicion.mma, operand), letter_of(role), what,
                                  origin_of(operand, row, k));
  suspicion.stored_at = operand.writer_at(row, k).where;
}

}  // namespace fmha::explaining
