#include "sweep/commands.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "config/flags.hpp"
#include "config/keys.hpp"
#include "core/text.hpp"

namespace fmha {

Method method_of_predictions(const RunOptions& options) {
  const TimingOptions usual, given = options.timing.value_or(usual);
  Method method;
  if (options.predicts_only) method["predict-only"] = "true";
  if (given.cache != usual.cache) method["cache"] = name_of(given.cache);
  if (given.duty != usual.duty) method["duty"] = name_of(given.duty);
  return method;
}

Method method_of(const RunOptions& options, const Capabilities& device) {
  Method method{{"inputs", options.inputs.empty() ? "default" : join(options.inputs, ",")},
                {"seed", std::to_string(options.seed)},
                {"min-cosine", fmt::format("{}", options.min_cosine)}};
  if (const std::string words = words_of(options.declares); !words.empty()) method["declare"] = words;
  if (!options.allowed.empty()) method["allow"] = text_of(options.allowed);
  if (!options.load_path.empty()) method["load"] = std::filesystem::absolute(options.load_path);
  if (options.layout != FileLayout::kBshd) method["layout"] = name_of(options.layout);
  if (device.has_seeded_schedules) {
    method.merge(method_of_predictions(options));
    method["schedules"] = std::to_string(options.schedules);
    method["schedule-seed"] = std::to_string(options.schedule_seed);
  } else if (options.timing) {
    method["cache"] = name_of(options.timing->cache);
    method["duty"] = name_of(options.timing->duty);
    if (options.timed_data != TimedData::kGauss)
      method["time-on"] = kTimedDataNames.at(static_cast<size_t>(options.timed_data));
  } else {
    method["no-timing"] = "true";
  }
  return method;
}

std::vector<std::string> flags_of(const Method& method) {
  std::vector<std::string> words;
  Method defaults = method_of({}, {.has_seeded_schedules = true});
  defaults.merge(method_of({.timing = TimingOptions{}}, {.measures_time = true}));
  for (const auto& [name, value] : method) {
    if (defaults.contains(name) && defaults.at(name) == value) continue;
    words.push_back("--" + name);
    if (const Key* key = find_key(name); key == nullptr || !key->value_name.empty()) words.push_back(value);
  }
  return words;
}

std::string command_line(std::vector<std::string> words, const Method& method) {
  std::ranges::copy(flags_of(method), std::back_inserter(words));
  std::ranges::transform(words, words.begin(), shell_quote);
  return "fmha-bench " + join(words, " ");
}

std::string repro_command(const Case& one, const std::string& device, const Method& method) {
  std::vector<std::string> words = flags_for(one.problem.value());
  words.insert(words.end(), {"--kernel", one.request.kernel == kAutoKernel ? one.kernel : one.request.kernel});
  std::ranges::copy(flags_for(one.request.tuning), std::back_inserter(words));
  words.insert(words.end(), {"--device", device});
  return command_line(std::move(words), method);
}

}  // namespace fmha
