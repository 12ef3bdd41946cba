#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/enum_names.hpp"
#include "results/fields.hpp"
#include "results/json.hpp"
#include "results/json_layout.hpp"
#include "results/json_traits.hpp"

namespace fmha {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json encode(const T& value);

struct FieldWriter {
  Json object = Json::object();

  template <class T>
  void operator()(const char* name, const T& value, bool /*required*/ = false) {
    object[name] = encode(value);
  }
};

template <class T>
Json encode(const T& value) {
  if constexpr (std::same_as<T, std::string>) {
    return value.empty() ? Json() : Json(value);
  } else if constexpr (std::floating_point<T>) {
    return std::isinf(value) ? std::copysign(kJsonInfinity, value) : value;  // NaN is written as null
  } else if constexpr (std::integral<T>) {
    return value;
  } else if constexpr (std::is_enum_v<T>) {
    return std::string(name_of(value));
  } else if constexpr (Optional<T>) {
    return value ? encode(*value) : Json();
  } else if constexpr (Mapping<T>) {
    Json object = Json::object();
    for (const auto& [key, item] : value) object[key] = encode(item);
    return object;
  } else if constexpr (ListLike<T>) {
    Json array = Json::array();
    for (const auto& item : value) array.push_back(encode(item));
    return array;
  } else {
    FieldWriter writer;
    fields(const_cast<T&>(value), writer);  // one list of fields serves the reader too; the writer changes nothing
    return std::move(writer.object);
  }
}

Json encode_summary(const Report& report) {
  const Summary summary = summarize(report.results);
  Json json{{"results", report.results.size()}, {"complete", report.is_complete()}};
  for (const std::string& name : enum_names<Status>()) json[name] = summary.count(*enum_named<Status>(name));
  json["speedup_over_cudnn"] = encode(summary.speedups);
  json["speedup_over_fastest"] = encode(summary.speedups_over_fastest);
  return json;
}

Json encode_report(const Report& report, const std::optional<Gate>& gate) {
  FieldWriter writer;
  writer("schema", kReportSchema);
  writer.object.update(encode(report));
  writer.object["summary"] = encode_summary(report);
  if (gate) writer("comparison", *gate);
  Json results = encode(report.results);
  const std::vector<std::optional<double>> speedups = speedups_over(kPeerKernel, report.results);
  const std::vector<std::optional<Rival>> rivals = rivals_of(report.results);
  for (size_t i = 0; i < results.size(); ++i) {
    if (!report.results[i].timing) continue;
    Json& timing = results[i]["timing"];
    timing["tflops"] = encode(tflops_of(report.results[i]));
    timing["gbps"] = encode(gbps_of(report.results[i]));
    timing["speedup_over_cudnn"] = encode(speedups[i]);
    timing["fastest_other"] = rivals[i] ? Json(rivals[i]->kernel) : Json();
    timing["speedup_over_fastest"] = rivals[i] ? encode(rivals[i]->speedup) : Json();
  }
  writer.object["results"] = std::move(results);
  return std::move(writer.object);
}

}  // namespace

std::string report_to_json(const Report& report, const std::optional<Gate>& gate) {
  return indented_json(encode_report(report, gate));
}

std::string to_json_line(const Case& one) { return compact_json(encode(one)); }

std::string to_json_line(const Result& result) { return compact_json(encode(result)); }
std::string to_json_line(const Survey& survey) { return compact_json(encode(survey)); }
std::string to_json_line(const Report& report, const std::optional<Gate>& gate) {
  return compact_json(encode_report(report, gate));
}

}  // namespace fmha
