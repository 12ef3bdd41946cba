#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/setting.hpp"
#include "problem/problem.hpp"

namespace fmha {

/// A size of 0, an empty optional, an empty list and an empty text each stand for a feature that is off.
using AxisValue = std::variant<bool, int64_t, std::optional<int64_t>, std::optional<double>, InputFormat, Mask, VLayout,
                               Op, std::vector<int64_t>, CacheFormat, std::optional<CacheFormat>, Strides, std::string>;

/// As a flag takes it: "128", "bf16", "true" or "3,0,12". Empty for a value that is off.
std::string text_of(const AxisValue& value);

/// What one value of an axis does to a problem.
using ProblemChange = std::function<void(Problem&)>;

/// Ties an axis to its member of Problem. The functions below make one for each type of member.
struct AxisType {
  std::function<AxisValue(const Problem&)> get;
  std::function<void(Problem&, const AxisValue&)> set;
  /// One change for each value that a word of the setting stands for. Throws InputError. Absent for a ragged batch's
  /// lengths, which are one value however many words they have.
  std::function<std::vector<ProblemChange>(const Setting&, const std::string& word)> parse;
};

/// At least 1.
AxisType size_type(int64_t Problem::* member);
/// A size, or "off".
AxisType optional_size_type(std::optional<int64_t> Problem::* member);
/// The same, from 0 up.
AxisType optional_count_type(std::optional<int64_t> Problem::* member);
/// The same for a member that is 0 when it is off.
AxisType optional_size_type(int64_t Problem::* member);
/// From `min` to `max`. "off" and 0 turn it off.
AxisType optional_number_type(std::optional<double> Problem::* member, double min, double max);
/// Above 0, or "auto".
AxisType scale_type(std::optional<double> Problem::* member);
AxisType switch_type(bool Problem::* member);
AxisType choice_type(Op Problem::* member);
AxisType choice_type(Mask Problem::* member);
AxisType choice_type(VLayout Problem::* member);
AxisType choice_type(Strides Problem::* member);
/// An expression, or "off".
AxisType expression_type(std::string Problem::* member);
AxisType dtype_type();
/// The dtype's axis must be applied before this one.
AxisType kv_dtype_type();
/// And that one before this.
AxisType extra_kv_dtype_type();
AxisType lengths_type(std::vector<int64_t> Problem::* member);

}  // namespace fmha
