#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "expression/expression.hpp"

namespace fmha {

/// All that a formula can give while each of its variables is within some range.
struct Interval {
  double low = 0;
  double high = 0;
  bool may_fail = false;  ///< there may be a point at which it has no value, or at which these ends do not hold

  bool is_point() const { return low == high; }
  bool holds(double value) const { return low <= value && value <= high; }
};

/// An expression with variables, parsed once: to be evaluated at many points, bounded over ranges, and compiled into
/// a kernel. Each of its parts is either a whole number or a real, at every point.
class Formula {
 public:
  struct Variable {
    std::string_view name;
    bool is_real = false;
  };

  /// The values of a look-up, which must outlive the formula, and where compiled code finds them in `look_ups`.
  struct Table {
    std::string name;
    std::span<const int32_t> values;
    int64_t first = 0;
  };

  /// The two functions throw ExpressionError for an unknown name.
  struct Names {
    std::vector<Variable> variables;
    std::function<Value(const std::string&)> constant;
    std::function<Table(const std::string&)> table;
  };

  enum class Gives : uint8_t { kTruth, kReal };

  enum class Op : uint8_t {
    // clang-format off
    kConstant, kVariable, kLookUp, kChoose, kAdd, kSubtract, kMultiply, kDivide, kMin, kMax, kAbs,
    kEqual, kUnequal, kLess, kLessOrEqual, kGreater, kGreaterOrEqual,
    kModulo, kAnd, kOr, kShiftLeft, kShiftRight, kCeilDiv, kRoundUp, kNextPow2, kToWhole,
    kToReal, kSqrt, kLog2, kExp2, kPow, kTanh,
    // clang-format on
  };

  struct Node {
    Op op;
    bool is_real;
    std::vector<int> operands;  ///< earlier nodes, all of one type except a choice's condition
    int64_t whole = 0;          ///< a constant, or the index of a variable or a table
    double real = 0;
  };

  /// Throws ExpressionError.
  Formula(std::string_view text, const Names& names, Gives gives);

  /// These take a value for each variable, in their order. This one throws ExpressionError where there is no value.
  double at(std::span<const double> point) const;
  Interval over(std::span<const Interval> ranges) const;
  /// What a kernel that computes the reals in fp32, with the usual approximate functions, may get.
  Interval rounded_over(std::span<const Interval> ranges) const;
  /// Whether 32 bits hold all its whole numbers.
  bool is_narrow_over(std::span<const Interval> ranges) const;

  bool uses(size_t variable) const;
  bool has_reals() const;
  const std::vector<Table>& tables() const { return tables_; }

  /// Nested calls of the functions in kernels/attention/formula.cuh, with nothing of the user's own text in them. It is
  /// Python too.
  std::string source() const { return source_of(root_); }

 private:
  class Builder;
  class Bounder;

  int64_t whole_at(const Node& node, std::span<const double> point) const;
  double real_at(const Node& node, std::span<const double> point) const;
  std::string source_of(int index) const;

  std::vector<Variable> variables_;
  std::vector<Table> tables_;
  std::vector<Node> nodes_;
  int root_ = 0;
};

}  // namespace fmha
