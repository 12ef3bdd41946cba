#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "core/enum_names.hpp"
#include "core/error.hpp"
#include "core/json_text.hpp"
#include "core/text.hpp"
#include "results/fields.hpp"
#include "results/json.hpp"
#include "results/json_traits.hpp"

namespace fmha {
namespace {

/// A wrong value. Each level that it leaves adds its own step to the path.
struct BadValue {
  std::string complaint;
  std::string path;
};

void expect(bool holds, const nlohmann::json& json, std::string_view what) {
  if (!holds) throw BadValue{fmt::format("expected {}, found {}", what, json.type_name())};
}

template <class T>
void decode(const nlohmann::json& json, T& value);

template <class T, class Step>
void decode_at(const nlohmann::json& json, T& value, const Step& step) {
  try {
    decode(json, value);
  } catch (BadValue& bad) {
    bad.path.insert(0, std::integral<Step> ? fmt::format("[{}]", step) : fmt::format(".{}", step));
    throw;
  }
}

struct FieldReader {
  const nlohmann::json& object;

  template <class T>
  void operator()(const char* name, T& value, bool required = false) const {
    const auto found = object.find(name);
    if (required && (found == object.end() || found->is_null())) throw BadValue{fmt::format("'{}' is missing", name)};
    if (found != object.end()) decode_at(*found, value, name);
  }
};

double decode_number(const nlohmann::json& json) {
  if (json.is_null()) return std::numeric_limits<double>::quiet_NaN();
  expect(json.is_number(), json, "a number");
  const auto number = json.get<double>();
  return std::abs(number) == kJsonInfinity ? number * std::numeric_limits<double>::infinity() : number;
}

template <std::integral T>
T decode_integer(const nlohmann::json& json) {
  if (json.is_number_unsigned() && std::in_range<T>(json.get<uint64_t>())) return json.get<T>();
  const double number = decode_number(json);
  const bool fits = number >= std::numeric_limits<T>::min() && number < std::ldexp(1, std::numeric_limits<T>::digits);
  if (!fits || number != std::trunc(number)) throw BadValue{fmt::format("{} is not a whole number in range", number)};
  return json.get<T>();
}

template <class Enum>
Enum decode_enum(const nlohmann::json& json) {
  expect(json.is_string(), json, "a string");
  const auto& name = json.get_ref<const std::string&>();
  if (const std::optional<Enum> value = enum_named<Enum>(name)) return *value;
  throw BadValue{fmt::format("unknown value '{}'; {}", name, suggest(name, enum_names<Enum>()))};
}

template <class T>
void decode(const nlohmann::json& json, T& value) {
  if constexpr (std::floating_point<T>) {
    value = decode_number(json);
  } else if (json.is_null()) {
    value = T{};
  } else if constexpr (std::same_as<T, std::string>) {
    expect(json.is_string(), json, "a string");
    value = json.get<std::string>();
  } else if constexpr (std::same_as<T, bool>) {
    expect(json.is_boolean(), json, "true or false");
    value = json.get<bool>();
  } else if constexpr (std::integral<T>) {
    value = decode_integer<T>(json);
  } else if constexpr (std::is_enum_v<T>) {
    value = decode_enum<T>(json);
  } else if constexpr (Optional<T>) {
    decode(json, value.emplace());
  } else if constexpr (Mapping<T>) {
    expect(json.is_object(), json, "an object");
    for (auto item = json.begin(); item != json.end(); ++item) decode_at(*item, value[item.key()], item.key());
  } else if constexpr (ListLike<T>) {
    expect(json.is_array(), json, "a list");
    if constexpr (requires { value.resize(0); }) value.resize(json.size());
    expect(value.size() == json.size(), json, "a list of another length");
    for (size_t i = 0; i < json.size(); ++i) decode_at(json[i], value[i], i);
  } else {
    expect(json.is_object(), json, "an object");
    const FieldReader reader{json};
    fields(value, reader);
  }
}

void require_sound(const std::vector<Result>& results) {
  std::set<std::string_view> ids;
  for (const Result& result : results) {
    if (!ids.insert(result.id).second) throw BadValue{fmt::format("two results have the id '{}'", result.id)};
    if (result.timing && !(result.timing->median_us > 0 && std::isfinite(result.timing->median_us)))
      throw BadValue{fmt::format("the time of '{}' is not a positive number", result.id)};
  }
}

void decode_report(const nlohmann::json& json, Report& report) {
  if (!json.is_object() || !json.contains("schema") || !json.contains("results"))
    throw BadValue{"not a report of fmha-bench: it has no 'schema' and 'results'"};
  const FieldReader reader{json};
  int schema = 0;
  reader("schema", schema, kRequired);
  if (schema < 1 || schema > kReportSchema)
    throw BadValue{fmt::format("schema {} needs a newer fmha-bench: this one reads schema {}", schema, kReportSchema)};
  decode(json, report);
  reader("results", report.results, kRequired);
  require_sound(report.results);
}

template <class T>
T parse(std::string_view text, std::string_view source, void (*read)(const nlohmann::json&, T&) = decode<T>) {
  try {
    T value;
    read(nlohmann::json::parse(text), value);
    return value;
  } catch (const nlohmann::json::exception& error) {
    throw InputError("{}: {}", source, parser_complaint(error.what()));
  } catch (const BadValue& bad) {
    throw InputError("{}: {}{}", source, bad.path.empty() ? "" : bad.path.substr(1) + ": ", bad.complaint);
  }
}

}  // namespace

Report report_from_json(std::string_view text, std::string_view source) {
  return parse<Report>(plain_json(text, source), source, decode_report);
}

Case case_from_json(std::string_view line) { return parse<Case>(line, "a case"); }

Result result_from_json(std::string_view line) { return parse<Result>(line, "a result"); }
Survey survey_from_json(std::string_view line) { return parse<Survey>(line, "a survey"); }

}  // namespace fmha
