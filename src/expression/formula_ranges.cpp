// Formula's interval arithmetic.

#include <algorithm>
#include <cmath>
#include <limits>

#include "expression/formula.hpp"

namespace fmha {
namespace {

constexpr double kUnbounded = std::numeric_limits<double>::infinity();
constexpr Interval kUnknown{-kUnbounded, kUnbounded, true};
constexpr double kLargestExact = 0x1p52;  // of the whole numbers in a double

double size_of(const Interval& range) { return std::max(-range.low, range.high); }

Interval hull_of(const Interval& a, const Interval& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high), a.may_fail || b.may_fail};
}

/// For a function that only rises or only falls in each argument.
template <class Function>
Interval by_corners(const Interval& a, const Interval& b, const Function& function) {
  Interval range{kUnbounded, -kUnbounded};
  for (const double value :
       {function(a.low, b.low), function(a.low, b.high), function(a.high, b.low), function(a.high, b.high)}) {
    if (std::isnan(value)) return kUnknown;
    range = {std::min(range.low, value), std::max(range.high, value)};
  }
  return range;
}

Interval as_truth(bool may_hold, bool may_not) { return {may_not ? 0.0 : 1.0, may_hold ? 1.0 : 0.0}; }

Interval range_of_modulo(const Interval& a, const Interval& b) {
  if (b.is_point() && b.low != 0 && std::trunc(a.low / b.low) == std::trunc(a.high / b.low) &&
      size_of(a) < kLargestExact)
    return {std::fmod(a.low, b.low), std::fmod(a.high, b.low)};
  return {a.low < 0 ? -size_of(b) : 0, a.high > 0 ? size_of(b) : 0, b.holds(0)};
}

Interval range_of_bits(bool is_and, const Interval& a, const Interval& b) {
  const double size = std::max(size_of(a), size_of(b));
  if (a.is_point() && b.is_point() && size < kLargestExact) {
    const auto left = static_cast<int64_t>(a.low), right = static_cast<int64_t>(b.low);
    const auto bits = static_cast<double>(is_and ? left & right : left | right);
    return {bits, bits};
  }
  if (is_and && (a.low >= 0 || b.low >= 0))
    return {0, std::min(a.low >= 0 ? a.high : size, b.low >= 0 ? b.high : size)};
  return {a.low >= 0 && b.low >= 0 ? std::max(a.low, b.low) : -2 * size, 2 * size};
}

Interval range_of_power(const Interval& a, const Interval& b) {
  const auto power = [](double base, double exponent) { return std::pow(base, exponent); };
  if (a.low > 0 || (a.low == 0 && b.low > 0)) return by_corners(a, b, power);
  if (!b.is_point() || b.low != std::trunc(b.low) || (b.low < 0 && a.holds(0)))
    return a.high >= 0 && b.low > 0 ? hull_of(by_corners({0, a.high}, b, power), {0, 0, true}) : kUnknown;
  const Interval ends = by_corners(a, b, power);
  return a.holds(0) && b.low > 0 ? hull_of(ends, {}) : ends;
}

Interval range_of_operation(const Formula::Node& node, const Interval& a, const Interval& b) {
  using enum Formula::Op;
  constexpr double kMaxBoundedShift = 62;
  const bool may_be_equal = a.low <= b.high && b.low <= a.high,
             are_equal = a.is_point() && b.is_point() && may_be_equal;
  const auto next_power = [](double value) { return value <= 1 ? 1 : std::ldexp(2, std::ilogb(value - 1)); };
  switch (node.op) {
    case kAdd: return {a.low + b.low, a.high + b.high};
    case kSubtract: return {a.low - b.high, a.high - b.low};
    case kMultiply: return by_corners(a, b, [](double x, double y) { return x * y; });
    case kDivide:
      if (b.holds(0)) return node.is_real ? kUnknown : Interval{-size_of(a), size_of(a), true};
      return by_corners(a, b, [&](double x, double y) { return node.is_real ? x / y : std::trunc(x / y); });
    case kMin: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case kMax: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case kAbs: return {std::max({a.low, -a.high, 0.0}), size_of(a)};
    case kEqual: return as_truth(may_be_equal, !are_equal);
    case kUnequal: return as_truth(!are_equal, may_be_equal);
    case kLess: return as_truth(a.low < b.high, a.high >= b.low);
    case kLessOrEqual: return as_truth(a.low <= b.high, a.high > b.low);
    case kGreater: return as_truth(a.high > b.low, a.low <= b.high);
    case kGreaterOrEqual: return as_truth(a.high >= b.low, a.low < b.high);
    case kModulo: return range_of_modulo(a, b);
    case kAnd:
    case kOr: return range_of_bits(node.op == kAnd, a, b);
    case kShiftLeft:
    case kShiftRight:
      if (b.low < 0 || b.high > kMaxBoundedShift) return kUnknown;
      return by_corners(a, b,
                        [&](double x, double y) { return std::floor(x * std::exp2(node.op == kShiftLeft ? y : -y)); });
    case kCeilDiv: return b.low <= 0 ? kUnknown : by_corners(a, b, [](double x, double y) { return std::ceil(x / y); });
    case kRoundUp:
      if (b.low <= 0) return kUnknown;
      if (!b.is_point()) return {a.low, a.high + b.high};
      return by_corners(a, b, [](double x, double y) { return std::ceil(x / y) * y; });
    case kNextPow2: return {next_power(a.low), next_power(a.high)};
    case kToWhole: return {std::trunc(a.low), std::trunc(a.high)};
    case kSqrt: return {std::sqrt(std::max(a.low, 0.0)), std::sqrt(a.high), a.low < 0};
    case kLog2: return {std::log2(a.low), std::log2(a.high)};
    case kExp2: return {std::exp2(a.low), std::exp2(a.high)};
    case kPow: return range_of_power(a, b);
    case kTanh: return {std::tanh(a.low), std::tanh(a.high)};
    default: return a;
  }
}

/// The most that fp32 adds to a result. It admits tanh.approx, and pow as exp2(b log2 a).
double rounding_of(Formula::Op op, const Interval& result, const Interval& b) {
  using enum Formula::Op;
  constexpr double kRounding = 0x1p-23, kApproximation = 0x1p-21, kTanhApproximation = 0x1p-11;
  const double size = size_of(result);
  switch (op) {
    case kMin:
    case kMax:
    case kAbs: return 0;
    case kDivide:
    case kSqrt:
    case kExp2: return kApproximation * size;
    case kLog2: return kApproximation * (1 + size);
    case kPow: return size == 0 ? 0 : kApproximation * size * (1 + size_of(b) + std::abs(std::log2(size)));
    case kTanh: return kTanhApproximation * size + kApproximation;
    default: return result.is_point() && static_cast<float>(size) == size ? 0 : kRounding * size;
  }
}

}  // namespace

class Formula::Bounder {
 public:
  Bounder(const Formula& formula, std::span<const Interval> ranges, bool rounds)
      : formula_(formula), ranges_(ranges), rounds_(rounds) {}

  Interval range_of(int index) {
    const Node& node = formula_.nodes_[index];
    Interval range = node.op == Op::kVariable ? ranges_[node.whole]
                     : node.op == Op::kChoose ? range_of_choice(node)
                                              : range_of_result(node);
    if (std::isnan(range.low) || std::isnan(range.high)) range = kUnknown;
    range.may_fail |= size_of(range) >= (node.is_real ? std::numeric_limits<float>::max() : kLargestExact);
    if (!node.is_real) largest_whole_ = std::max(largest_whole_, size_of(range));
    return range;
  }

  double largest_whole() const { return largest_whole_; }

 private:
  Interval range_of_choice(const Node& node) {
    const Interval condition = range_of(node.operands[0]);
    Interval range = range_of(node.operands[condition.holds(0) ? 2 : 1]);
    if (condition.holds(0) && !condition.is_point()) range = hull_of(range, range_of(node.operands[1]));
    range.may_fail |= condition.may_fail;
    return range;
  }

  Interval range_of_result(const Node& node) {
    const double constant = node.is_real ? node.real : static_cast<double>(node.whole);
    const Interval a = node.operands.empty() ? Interval{constant, constant} : range_of(node.operands[0]);
    const Interval b = node.operands.size() > 1 ? range_of(node.operands[1]) : Interval{};
    Interval range = node.op == Op::kLookUp ? range_of_look_up(formula_.tables_[node.whole].values, a)
                                            : range_of_operation(node, a, b);
    const double rounding = rounds_ && node.is_real ? rounding_of(node.op, range, b) : 0;
    return {range.low - rounding, range.high + rounding, range.may_fail || a.may_fail || b.may_fail};
  }

  static Interval range_of_look_up(std::span<const int32_t> values, const Interval& index) {
    const auto last = static_cast<double>(values.size() - 1);
    const auto place = [&](double at) { return values.begin() + static_cast<int64_t>(std::clamp(at, 0.0, last)); };
    const auto [low, high] = std::minmax_element(place(index.low), place(index.high) + 1);
    return {static_cast<double>(*low), static_cast<double>(*high), index.low < 0 || index.high > last};
  }

  const Formula& formula_;
  std::span<const Interval> ranges_;
  bool rounds_;
  double largest_whole_ = 0;
};

Interval Formula::over(std::span<const Interval> ranges) const { return Bounder(*this, ranges, false).range_of(root_); }

Interval Formula::rounded_over(std::span<const Interval> ranges) const {
  return Bounder(*this, ranges, true).range_of(root_);
}

bool Formula::is_narrow_over(std::span<const Interval> ranges) const {
  constexpr double kLargestNarrow = 0x1p30;  // which leaves room for the sum inside ceil_div
  Bounder bounder(*this, ranges, false);
  bounder.range_of(root_);
  return bounder.largest_whole() <= kLargestNarrow;
}

}  // namespace fmha
