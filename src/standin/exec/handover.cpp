#include "standin/exec/handover.hpp"

#include <cstdlib>
#include <sstream>

#include "core/enum_names.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace fmha::exec {
namespace {

constexpr std::string_view kPrefix = "FMHA_EXEC_";

template <class T>
std::pair<const std::string, std::string> entry(std::string_view name, const T& value) {
  return {fmt::format("{}{}", kPrefix, name), fmt::format("{}", value)};
}

std::string value_of(std::string_view name) {
  const char* value = std::getenv(fmt::format("{}{}", kPrefix, name).c_str());
  if (value == nullptr)
    throw EnvironmentError("this is fmha-bench's stand-in for CUDA: start the program with `fmha-bench exec`");
  return value;
}

/// The numbers, and then the file. Empty for none.
std::string inspect_text(const std::optional<InspectRequest>& request) {
  if (!request) return "";
  const std::array<uint32_t, 3> block = request->block.value_or(std::array<uint32_t, 3>{});
  return fmt::format("{} {} {} {} {:d} {} {} {} {}", request->line, request->visit, request->launch,
                     request->warp.value_or(-1), request->block.has_value(), block[0], block[1], block[2],
                     request->file);
}

std::optional<InspectRequest> parse_inspect_text(const std::string& text) {
  if (text.empty()) return std::nullopt;
  InspectRequest request;
  int warp = -1;
  bool has_block = false;
  std::array<uint32_t, 3> block{};
  std::istringstream words(text);
  words >> request.line >> request.visit >> request.launch >> warp >> has_block >> block[0] >> block[1] >> block[2];
  std::getline(words.ignore(), request.file, '\0');
  if (warp >= 0) request.warp = warp;
  if (has_block) request.block = block;
  return request;
}

template <class T>
std::string text_or_nothing(const std::optional<T>& value) {
  return value ? fmt::format("{}", *value) : "";
}

std::optional<explaining::ScriptFacts> facts_in_environment() {
  if (value_of("EXPLAIN") != "true") return std::nullopt;
  explaining::ScriptFacts facts{.mask = enum_named<Mask>(value_of("MASK"))};
  if (const std::string text = value_of("TENSORS"); !text.empty()) facts.tensors = explaining::parse_tensor_names(text);
  if (const std::string text = value_of("SCALE"); !text.empty()) facts.scale = std::stod(text);
  if (const std::string text = value_of("SOFTCAP"); !text.empty()) facts.softcap = std::stod(text);
  if (const std::string text = value_of("WINDOW"); !text.empty()) facts.window = std::stoll(text);
  return facts;
}

std::string prediction_text(const std::optional<PredictionOptions>& options) {
  return options ? fmt::format("{} {} {:d}", name_of(options->cache), name_of(options->duty), options->samples) : "";
}

std::optional<PredictionOptions> parse_prediction_text(const std::string& text) {
  if (text.empty()) return std::nullopt;
  const std::vector<std::string> words = split(text, ' ');
  return PredictionOptions{enum_named<CacheMode>(words.at(0)).value(), enum_named<Duty>(words.at(1)).value(),
                           words.at(2) == "1"};
}

}  // namespace

std::map<std::string, std::string> Handover::to_environment() const {
  const explaining::ScriptFacts facts = explain.value_or(explaining::ScriptFacts());
  return {entry("ARCH", simulator.arch),
          entry("SEED", simulator.schedule_seed),
          entry("STEP_LIMIT", simulator.step_limit),
          entry("STRICT", simulator.strict),
          entry("ALLOW", text_of(simulator.allowed)),
          entry("TRACE", simulator.trace_path),
          entry("INSPECT", inspect_text(simulator.inspect)),
          entry("INSPECT_DUMP", inspect_dump_path),
          entry("EXPLAIN", explain.has_value()),
          entry("TENSORS", explaining::text_of(facts.tensors)),
          entry("SCALE", text_or_nothing(facts.scale)),
          entry("SOFTCAP", text_or_nothing(facts.softcap)),
          entry("MASK", facts.mask ? name_of(*facts.mask) : ""),
          entry("WINDOW", text_or_nothing(facts.window)),
          entry("CALIBRATION", simulator.calibration_path),
          entry("PREDICTION", prediction_text(prediction)),
          entry("SCHEDULES", schedules),
          entry("RESULTS", results_path),
          entry("REPLAYS", replays_launches)};
}

bool Handover::is_in_environment() { return std::getenv(fmt::format("{}RESULTS", kPrefix).c_str()) != nullptr; }

Handover Handover::from_environment() {
  return {{.arch = std::stoi(value_of("ARCH")),
           .schedule_seed = std::stoull(value_of("SEED")),
           .trace_path = value_of("TRACE"),
           .step_limit = std::stoll(value_of("STEP_LIMIT")),
           .strict = value_of("STRICT") == "true",
           .allowed = parse_allow_rules(value_of("ALLOW")),
           .inspect = parse_inspect_text(value_of("INSPECT")),
           .calibration_path = value_of("CALIBRATION")},
          std::stoll(value_of("SCHEDULES")),
          value_of("RESULTS"),
          value_of("REPLAYS") == "true",
          value_of("INSPECT_DUMP"),
          facts_in_environment(),
          parse_prediction_text(value_of("PREDICTION"))};
}

}  // namespace fmha::exec
