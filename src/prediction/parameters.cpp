#include "prediction/parameters.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <vector>

#include "core/embedded.hpp"
#include "core/error.hpp"
#include "core/file.hpp"
#include "core/json_text.hpp"
#include "core/text.hpp"

namespace fmha {

const EmbeddedFiles& embedded_cards();

namespace prediction {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormatVersion = 1;
constexpr std::string_view kFormatKey = "fmha_bench_calibration";

#define FMHA_ROW(name) \
  ParameterRow { #name, &Parameters::name }
#define FMHA_RATE(name) \
  ParameterRow { #name, &Parameters::name, true }
constexpr std::array kRows{
    FMHA_RATE(clock_mhz),
    FMHA_RATE(mma_clock_mhz),
    FMHA_ROW(burst_knee),
    FMHA_ROW(burst_slope_mhz),
    FMHA_ROW(sustained_knee),
    FMHA_ROW(sustained_slope_mhz),
    FMHA_ROW(memory_load),
    FMHA_ROW(l2_load),
    FMHA_ROW(issue_load),
    FMHA_RATE(launch_us),
    FMHA_ROW(cluster_launch_us),
    FMHA_ROW(dependent_launch_us),
    FMHA_ROW(cta_start_cycles),
    FMHA_ROW(cta_switch_cycles),
    FMHA_RATE(sms_in_gpc),
    FMHA_ROW(fma_cycles),
    FMHA_ROW(multiply_cycles),
    FMHA_ROW(alu_cycles),
    FMHA_ROW(half_cycles),
    FMHA_ROW(pack_cycles),
    FMHA_ROW(pack_fp8_cycles),
    FMHA_ROW(double_cycles),
    FMHA_ROW(special_cycles),
    FMHA_ROW(special_queue_cycles),
    FMHA_ROW(special_latency),
    FMHA_ROW(branch_cycles),
    FMHA_ROW(code_miss_cycles),
    FMHA_ROW(code_fetch_cycles),
    FMHA_ROW(operand_cycles),
    FMHA_ROW(other_latency),
    FMHA_ROW(mma_sync_cycles),
    FMHA_ROW(column_cycles),
    FMHA_ROW(wgmma_min_cycles),
    FMHA_RATE(issue_beside_wgmma),
    FMHA_ROW(mma_queue),
    FMHA_ROW(mma_latency),
    FMHA_ROW(shared_a_mma_latency),
    FMHA_ROW(pair_mma_latency),
    FMHA_RATE(tmem_bytes),
    FMHA_ROW(tmem_latency),
    FMHA_ROW(shared_latency),
    FMHA_ROW(shuffle_latency),
    FMHA_RATE(copy_bytes),
    FMHA_ROW(l1_latency),
    FMHA_ROW(cta_barrier),
    FMHA_ROW(cta_fence),
    FMHA_ROW(mbarrier_test),
    FMHA_ROW(mbarrier_wake),
    FMHA_ROW(remote_latency),
    FMHA_ROW(cluster_barrier),
    FMHA_RATE(sm_read_bytes),
    FMHA_RATE(sm_write_bytes),
    FMHA_ROW(store_queue_cycles),
    FMHA_ROW(l2_latency),
    FMHA_ROW(l2_far_cycles),
    FMHA_RATE(l2_gbps),
    FMHA_RATE(l2_shared_gbps),
    FMHA_ROW(merged_share),
    FMHA_ROW(l2_slack_cycles),
    FMHA_RATE(l2_write_gbps),
    FMHA_RATE(l2_sum_gbps),
    FMHA_ROW(memory_latency),
    FMHA_ROW(memory_tail_cycles),
    FMHA_ROW(memory_load_cycles),
    FMHA_RATE(memory_gbps),
    FMHA_RATE(memory_write_gbps),
    FMHA_ROW(write_back_cycles),
    FMHA_ROW(shared_miss_share),
    FMHA_ROW(atomic_latency),
    FMHA_ROW(gpu_fence),
    FMHA_ROW(tensor_map_cycles),
    FMHA_ROW(tma_min_cycles),
    FMHA_ROW(tma_latency),
    FMHA_ROW(tma_store_latency),
};
#undef FMHA_ROW
#undef FMHA_RATE
static_assert(sizeof(Parameters) == kRows.size() * sizeof(double), "every parameter needs a row");

void read_parameters(const Json& given, CardModel& model, std::string_view source) {
  constexpr double kSmallestRate = 1e-2, kLargest = 1e6;
  std::vector<std::string> names;
  for (const ParameterRow& row : kRows) names.emplace_back(row.name);
  for (const auto& [name, entry] : given.items())
    if (std::ranges::count(names, name) == 0)
      throw InputError("{}: there is no parameter '{}'; {}", source, name, suggest(name, names));
  for (const ParameterRow& row : kRows) {
    const Json& entry = given.at(std::string(row.name));
    const double least = row.must_be_positive ? kSmallestRate : 0;
    const Json& value = entry.at("value");
    if (!value.is_number() || value < least || value > kLargest)
      throw InputError("{}: {} is {}; it must be a number from {} to {}", source, row.name, value.dump(), least,
                       kLargest);
    model.parameters.*row.value = value;
    model.sources.emplace(row.name, entry.at("source"));
  }
}

CardModel parse_model(std::string_view text, std::string_view source) {
  constexpr int kMaxSms = 1024;
  try {
    const Json json = Json::parse(plain_json(text, source));
    if (!json.contains(kFormatKey))
      throw InputError("{} is no calibration: write one with `fmha-bench calibrate`", source);
    if (json.at(kFormatKey) != kFormatVersion)
      throw InputError("{} is a calibration of version {}, and this fmha-bench reads version {}", source,
                       json.at(kFormatKey).dump(), kFormatVersion);
    CardModel model{json.at("model"), json.at("arch"), json.at("sm_count"), json.at("accuracy")};
    if (model.sm_count < 1 || model.sm_count > kMaxSms)
      throw InputError("{}: sm_count is {}; it must be from 1 to {}", source, model.sm_count, kMaxSms);
    read_parameters(json.at("parameters"), model, source);
    for (const auto& [name, entry] : json.at("measurements").items()) {
      const Measurement& one = model.measurements[name] = {entry.at("time_us"), entry.value("cycles", 0.0)};
      if (one.time_us <= 0 || one.cycles < 0)
        throw InputError("{}: the measurement of {} must be positive", source, name);
    }
    return model;
  } catch (const Json::exception& error) {
    throw InputError("{}: {}", source, parser_complaint(error.what()));
  }
}

}  // namespace

std::span<const ParameterRow> parameter_rows() { return kRows; }

std::optional<CardModel> built_in_model(int arch) {
  for (const auto& [path, text] : embedded_cards())
    if (CardModel model = parse_model(text, path); model.arch == arch) return model;
  return std::nullopt;
}

CardModel starting_model(int arch) {
  constexpr int kHopper = 90, kBlackwell = 100;
  CardModel model = built_in_model(arch / 10 == kBlackwell / 10 ? kBlackwell : kHopper).value();
  for (auto& [name, source] : model.sources) source = "as in " + model.name;
  model.arch = arch;
  model.measurements.clear();
  return model;
}

CardModel read_model(const std::string& path) {
  constexpr int64_t kMaxBytes = 1 << 20;
  return parse_model(read_file(path, kMaxBytes), path);
}

std::string json_of(const CardModel& model) {
  std::vector<std::string> rows;
  for (const ParameterRow& row : kRows)
    rows.push_back(fmt::format(R"(    "{}": {{"value": {:.4g}, "source": {}}})", row.name, model.parameters.*row.value,
                               Json(model.sources.find(row.name)->second).dump()));
  std::vector<std::string> times;
  times.reserve(model.measurements.size());
  for (const auto& [name, one] : model.measurements)
    times.push_back(fmt::format(R"(    {}: {{"time_us": {:.5g}{}}})", Json(name).dump(), one.time_us,
                                one.cycles > 0 ? fmt::format(R"(, "cycles": {:.0f})", one.cycles) : ""));
  return fmt::format(
      "{{\n  \"{}\": {},\n  \"model\": {},\n  \"arch\": {},\n  \"sm_count\": {},\n  \"accuracy\": {},\n  "
      "\"parameters\": {{\n{}\n  }},\n  \"measurements\": {{\n{}\n  }}\n}}\n",
      kFormatKey, kFormatVersion, Json(model.name).dump(), model.arch, model.sm_count, Json(model.accuracy).dump(),
      join(rows, ",\n"), join(times, ",\n"));
}

}  // namespace prediction
}  // namespace fmha
