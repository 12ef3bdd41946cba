#include "problem/axis_type.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <type_traits>

#include "core/enum_names.hpp"
#include "core/text.hpp"

namespace fmha {
namespace {

template <class T>
AxisType type_of(T Problem::* member) {
  return {.get = [member](const Problem& problem) { return AxisValue(problem.*member); },
          .set = [member](Problem& problem, const AxisValue& value) { problem.*member = std::get<T>(value); }};
}

template <class T>
AxisType type_of(T Problem::* member,
                 std::type_identity_t<std::function<std::vector<T>(const Setting&, const std::string&)>> values_of) {
  AxisType type = type_of(member);
  type.parse = [member, values_of](const Setting& setting, const std::string& word) {
    std::vector<ProblemChange> changes;
    for (const T& value : values_of(setting, word))
      changes.emplace_back([member, value](Problem& problem) { problem.*member = value; });
    return changes;
  };
  return type;
}

bool means_off(std::string_view word) {
  const std::string lower = to_lower(word);
  return lower == "off" || lower == "none" || lower == "auto" || lower == "false";
}

template <class T>
std::vector<T> parse_sizes_or_off(const Setting& setting, const std::string& word) {
  if (means_off(word)) return {T{}};
  const std::vector<int64_t> sizes = setting.parse_range(word, 1);
  return {sizes.begin(), sizes.end()};
}

template <class Enum>
std::vector<Enum> parse_choice(const Setting& setting, const std::string& word) {
  return {setting.parse_enum<Enum>(word)};
}

std::optional<CacheFormat> parse_format_or_off(const Setting& setting, std::string_view word) {
  return means_off(word) ? std::nullopt : std::optional(setting.parse_enum<CacheFormat>(word));
}

}  // namespace

std::string text_of(const AxisValue& value) {
  const auto text = []<class T>(const T& held) -> std::string {
    if constexpr (std::is_enum_v<T>)
      return std::string(name_of(held));
    else if constexpr (std::same_as<T, std::string>)
      return held;
    else if constexpr (std::same_as<T, bool>)
      return held ? "true" : "false";
    else if constexpr (std::is_integral_v<T>)
      return held != 0 ? std::to_string(held) : "";
    else if constexpr (std::same_as<T, std::optional<CacheFormat>>)
      return std::string(held ? name_of(*held) : "");
    else if constexpr (requires { held.has_value(); })
      return held ? fmt::format("{}", *held) : "";
    else
      return comma_list(held);
  };
  return std::visit(text, value);
}

AxisType size_type(int64_t Problem::* member) {
  return type_of(member, [](const Setting& setting, const std::string& word) { return setting.parse_range(word, 1); });
}

AxisType optional_size_type(std::optional<int64_t> Problem::* member) {
  return type_of(member, parse_sizes_or_off<std::optional<int64_t>>);
}

AxisType optional_count_type(std::optional<int64_t> Problem::* member) {
  return type_of(member, [](const Setting& setting, const std::string& word) -> std::vector<std::optional<int64_t>> {
    if (means_off(word)) return {std::nullopt};
    const std::vector<int64_t> counts = setting.parse_range(word, 0);
    return {counts.begin(), counts.end()};
  });
}

AxisType optional_size_type(int64_t Problem::* member) { return type_of(member, parse_sizes_or_off<int64_t>); }

AxisType optional_number_type(std::optional<double> Problem::* member, double min, double max) {
  return type_of(member, [min, max](const Setting& setting, const std::string& word) {
    const bool is_off = means_off(word) || setting.parse_number(word) == 0;
    return std::vector{is_off ? std::nullopt : std::optional(Setting{setting.origin, {word}}.number(min, max))};
  });
}

AxisType scale_type(std::optional<double> Problem::* member) {
  return type_of(member, [](const Setting& setting, const std::string& word) {
    const auto scale = to_lower(word) == "auto" ? std::nullopt : std::optional(setting.parse_number(word));
    if (scale && *scale <= 0) setting.fail(fmt::format("must be above 0, not {}", word));
    return std::vector{scale};
  });
}

AxisType switch_type(bool Problem::* member) {
  return type_of(
      member, [](const Setting& setting, const std::string& word) { return std::vector{setting.parse_switch(word)}; });
}

AxisType choice_type(Op Problem::* member) { return type_of(member, parse_choice<Op>); }

AxisType choice_type(Mask Problem::* member) { return type_of(member, parse_choice<Mask>); }

AxisType choice_type(VLayout Problem::* member) { return type_of(member, parse_choice<VLayout>); }

AxisType choice_type(Strides Problem::* member) { return type_of(member, parse_choice<Strides>); }

AxisType expression_type(std::string Problem::* member) {
  return type_of(member, [](const Setting& setting, const std::string& given) -> std::vector<std::string> {
    constexpr size_t kMaxBytes = 2000;
    std::string text(trim(given));
    std::ranges::replace_if(text, [](unsigned char c) { return std::isspace(c) != 0; }, ' ');
    if (text.empty() || text.size() > kMaxBytes ||
        std::ranges::any_of(text, [](char c) { return c < ' ' || c > '~' || c == '"' || c == '\''; }))
      setting.fail(
          fmt::format("give an expression of up to {} ASCII characters with no quotes in it, or off", kMaxBytes));
    if (to_lower(text) == "off") return {""};
    return {text.starts_with('-') ? "(" + text + ")" : text};  // or a command would take it for a flag
  });
}

AxisType dtype_type() {
  const auto get = [](const Problem& problem) {
    return problem.mxfp8 ? InputFormat::kMxfp8 : static_cast<InputFormat>(plain_format(problem.dtype));
  };
  const auto set = [](Problem& problem, InputFormat format) {
    problem.mxfp8 = format == InputFormat::kMxfp8;
    problem.dtype = enum_named<DType>(name_of(format)).value_or(DType::kFp8);
  };
  const auto parse = [set](const Setting& setting, const std::string& word) -> std::vector<ProblemChange> {
    return {[set, format = setting.parse_enum<InputFormat>(word)](Problem& problem) { set(problem, format); }};
  };
  return {.get = get,
          .set = [set](Problem& problem, const AxisValue& value) { set(problem, std::get<InputFormat>(value)); },
          .parse = parse};
}

AxisType kv_dtype_type() {
  const auto set = [](Problem& problem, CacheFormat format) {
    problem.fp8_cache = format == CacheFormat::kFp8 && problem.dtype != DType::kFp8;
    problem.nvfp4_cache = format == CacheFormat::kNvfp4;
    problem.packed_cache = is_packed(format) ? std::optional(format) : std::nullopt;
  };
  const auto parse = [set](const Setting& setting, const std::string& word) -> std::vector<ProblemChange> {
    return {[set, origin = Setting{setting.origin}, own = parse_format_or_off(setting, word)](Problem& problem) {
      const CacheFormat format = own.value_or(problem.mxfp8 ? CacheFormat::kMxfp8 : plain_format(problem.dtype));
      set(problem, format);
      if (problem.mxfp8 != (format == CacheFormat::kMxfp8))
        origin.fail("mxfp8 is the format of Q, K and V together: give --dtype mxfp8, and leave this out");
      if (problem.cache_format() != format)
        origin.fail(fmt::format("K and V under {} queries have that type or fp8: write 'dtype' for the first",
                                name_of(problem.dtype)));
    }};
  };
  return {.get = [](const Problem& problem) { return problem.cache_format(); },
          .set = [set](Problem& problem, const AxisValue& value) { set(problem, std::get<CacheFormat>(value)); },
          .parse = parse};
}

AxisType extra_kv_dtype_type() {
  AxisType type = type_of(&Problem::extra_format);
  type.parse = [](const Setting& setting, const std::string& word) -> std::vector<ProblemChange> {
    return {[own = parse_format_or_off(setting, word)](Problem& problem) {
      problem.extra_format = own == problem.cache_format() ? std::nullopt : own;
    }};
  };
  return type;
}

AxisType lengths_type(std::vector<int64_t> Problem::* member) { return type_of(member); }

}  // namespace fmha
