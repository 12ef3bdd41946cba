#include "cli/options.hpp"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <limits>

#include "candidates/declarations.hpp"
#include "check/patterns.hpp"
#include "cli/inspect_options.hpp"
#include "cli/outputs.hpp"
#include "config/expand.hpp"
#include "core/console.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "problem/axes.hpp"
#include "sweep/sources.hpp"

namespace fmha {
namespace {

constexpr int64_t kMaxSeed = std::numeric_limits<int64_t>::max();
constexpr int64_t kMaxJobs = 256;
constexpr double kMaxSeconds = 1e6;

std::string heading_of(Key::Group group) {
  switch (group) {
    case Key::Group::kProblem: return "Problem (a LIST is 64,128 or 128:512:128 or 1k:64k:x2; defaults in brackets)";
    case Key::Group::kCandidate: return "Kernels";
    case Key::Group::kCheck: return "Check";
    case Key::Group::kTiming: return "Timing";
    case Key::Group::kExecution: break;
  }
  return "Execution";
}

/// "3" and "3%" give 0.03. A share such as 0.03 would silently mean a hundredth of what was meant, so it needs its
/// sign.
double share_of(const Setting& setting) {
  constexpr double kMinPlainPercent = 0.1;
  const std::string_view text = trim(setting.only());
  const bool has_sign = text.ends_with('%');
  const double percent = Setting{setting.origin, {std::string(text.substr(0, text.size() - has_sign))}}.number(0, 1000);
  if (!has_sign && percent > 0 && percent <= kMinPlainPercent)
    setting.fail(fmt::format("this is in percent: write {:g}% or {}%, whichever you mean", 100 * percent, text));
  return percent / 100;
}

std::optional<TimingOptions> timing_options(const Settings& settings) {
  TimingOptions timing;
  if (const Setting* cache = settings.find("cache")) timing.cache = cache->parse_enum<CacheMode>(cache->only());
  if (const Setting* duty = settings.find("duty")) timing.duty = duty->parse_enum<Duty>(duty->only());
  if (const Setting* precision = settings.find("precision")) timing.precision = share_of(*precision);
  if (const Setting* seconds = settings.find("max-time")) timing.max_seconds = seconds->number(0, kMaxSeconds);
  const Setting* no_timing = settings.find("no-timing");
  return no_timing != nullptr && no_timing->is_on() ? std::nullopt : std::optional(timing);
}

std::vector<std::string> pattern_list(const Setting& inputs) {
  const std::vector<std::string> known = pattern_names();
  std::vector<std::string> names;
  for (const std::string& word : inputs.words()) {
    if (to_lower(word) == "all") return known;
    const std::string& name = known[inputs.parse_choice(word, known)];
    if (std::ranges::find(names, name) == names.end()) names.push_back(name);
  }
  return names;
}

/// Only findings that a launch goes on from can be allowed.
std::vector<AllowRule> allow_rules(const Arguments& arguments) {
  static const std::vector<std::string> kKinds{
      "race",           "missing-proxy-fence",    "uninitialized",   "barrier-misuse",
      "tmem-misuse",    "out-of-bounds",          "stray-write",     "input-modified",
      "nondeterminism", "workspace-not-restored", "impossible-time", "spill",
      "ptxas",          "layout-mismatch",        "type-mismatch",   "unread",
      "non-finite"};
  static const std::vector<std::string> kFatalKinds{
      "deadlock", "hang", "misaligned", "bad-descriptor", "unsupported-instruction", "trap"};
  const Setting* allow = arguments.find("allow");
  if (allow == nullptr) return {};
  std::vector<AllowRule> rules;
  try {
    rules = parse_allow_rules(join(allow->texts, ","));
  } catch (const InputError& error) {
    allow->fail(error.what());
  }
  if (rules.empty()) allow->fail("it needs a kind of finding, as in race@kernel.cu:120");
  for (AllowRule& rule : rules) {
    if (std::ranges::count(kFatalKinds, rule.kind) > 0)
      allow->fail(fmt::format("a launch cannot go on after a '{}', so that cannot be allowed", rule.kind));
    rule.kind = kKinds[allow->parse_choice(rule.kind, kKinds)];
  }
  return rules;
}

bool is_predict_only(const Settings& settings, const Arguments& arguments) {
  const Setting* only = settings.find("predict-only");
  if (only == nullptr || !only->is_on()) return false;
  if (!timing_options(settings)) only->fail("with --no-timing there would be nothing to do: keep one");
  for (const char* flag : {"dump", "shrink", "profile", "explain", "inspect", "inputs", "schedules", "min-cosine",
                           "hazards", "allow", "time-on"})
    if (arguments.find(flag) != nullptr)
      only->fail(fmt::format("it computes no outputs, so it cannot go with --{}", flag));
  return true;
}

/// The files that a command reads, which no output may replace.
std::vector<std::string> files_read(const Settings& settings, const Arguments& arguments) {
  std::vector<std::string> files = arguments.operands;
  if (const Setting* load = settings.find("load")) files.push_back(load->only());
  files.push_back(arguments.text("calibration"));
  return files;
}

}  // namespace

Flags key_flags(const std::vector<std::string>& names) {
  Flags flags;
  for (const Key& key : keys())
    if (names.empty() || std::ranges::find(names, key.name) != names.end())
      flags.push_back({key.name, key.value_name, key.help, heading_of(key.group), key.aliases});
  return flags;
}

Settings settings_of(const Arguments& arguments) {
  Settings settings;
  for (const auto& [name, setting] : arguments.flags)
    if (const Key* key = find_key(name)) settings.add(*key, setting);
  return settings;
}

Config config_of(const Arguments& arguments) {
  if (arguments.operands.empty()) return {};
  const std::string& word = arguments.operands.front();
  std::vector<std::string> names;
  for (const BuiltinConfig& config : builtin_configs()) names.push_back(config.name);
  const bool is_bare_word = word.find_first_of("./") == std::string::npos && !std::filesystem::exists(word);
  if (!is_bare_word || std::ranges::find(names, word) != names.end()) return read_config(word);
  if (std::isdigit(static_cast<unsigned char>(word[0])) != 0)
    throw InputError("unexpected argument '{}': a list has commas and no spaces, such as 64,128", word);
  std::ranges::copy(command_names(), std::back_inserter(names));
  throw InputError("'{}' is not a command, a built-in config or a file; {}", word, suggest(word, names));
}

std::vector<std::string> metadata_flags() {
  std::vector<std::string> names;
  for (const Axis& axis : axes())
    if (axis.in_file == Axis::InFile::kMetadata) names.push_back(axis.flag());
  return names;
}

Settings settings_in(const SafetensorsFile& file) {
  Settings settings;
  for (const std::string& name : metadata_flags())
    if (const auto found = file.metadata().find(name); found != file.metadata().end())
      settings.add(*find_key(name), {fmt::format("{}: the metadata's {}", file.path(), name), {found->second}});
  return settings;
}

RunOptions run_options(const Settings& settings, const Arguments& arguments) {
  RunOptions options{.timing = timing_options(settings)};
  if (const Setting* inputs = settings.find("inputs")) options.inputs = pattern_list(*inputs);
  if (const Setting* seed = settings.find("seed")) options.seed = seed->integer(0, kMaxSeed);
  if (const Setting* cosine = settings.find("min-cosine")) options.min_cosine = cosine->number(-1, 1);
  if (const Setting* list = settings.find("declare")) options.declares = declarations_of(*list);
  if (const Setting* schedules = settings.find("schedules")) options.schedules = schedules->integer(1);
  if (const Setting* seed = settings.find("schedule-seed")) options.schedule_seed = seed->integer(0, kMaxSeed);
  if (const Setting* load = settings.find("load")) {
    if (const Setting* inputs = settings.find("inputs"))
      inputs->fail("the file of --load takes the place of the patterns: keep one");
    options.load_path = load->only();
  }
  if (const Setting* layout = settings.find("layout")) options.layout = layout->parse_enum<FileLayout>(layout->only());
  if (const Setting* data = settings.find("time-on")) {
    options.timed_data = static_cast<TimedData>(data->parse_choice(data->only(), kTimedDataNames));
    if (options.timed_data == TimedData::kInputs && options.load_path.empty())
      data->fail("'inputs' needs a file: add --load FILE");
  }
  if (const Setting* dump = arguments.find("dump")) {
    require_output_path(*dump, files_read(settings, arguments));
    options.dump_path = dump->only();
  }
  if (const Setting* dump = arguments.find("inspect-dump")) {
    std::vector<std::string> taken = files_read(settings, arguments);
    taken.insert(taken.end(), {options.dump_path, arguments.text("trace")});
    require_output_path(*dump, taken);
    options.inspect_dump_path = dump->only();
  }
  options.predicts_only = is_predict_only(settings, arguments);
  options.allowed = allow_rules(arguments);
  options.hazards_are_given = arguments.find("hazards") != nullptr;
  options.explain = arguments.is_on("explain");
  if (arguments.is_on("profile")) {
    options.profile = true;
    options.timing.reset();
    if (options.inputs.empty()) options.inputs.emplace_back(name_of(Pattern::kGauss));
  }
  return options;
}

SourceFiles kernel_sources(const Arguments& arguments) {
  const Setting* folder = arguments.find("kernel-dir");
  return folder != nullptr ? edited_sources(folder->only()) : embedded_sources();
}

Flags session_flags() {
  const std::string group = heading_of(Key::Group::kExecution);
  return {
      {"trace", "FILE", "Write the simulator's last launch as a Perfetto trace", group},
      {"hazards", "strict|lenient",
       "Ask for every fence of the PTX ISA, or accept what compilers emit [strict for built-in kernels]", group},
      {"allow", "KIND[@FILE[:LINE]]", "Report such findings as warnings, which do not fail; may be repeated", group},
      {"calibration", "FILE", "A file from 'calibrate', in place of the simulator's timing model", group},
      {"step-limit", "N",
       fmt::format("Steps after which the simulator calls a block hung [{}]", SimOptions().step_limit), group},
      {"in-process", "", "Use no worker process, for a debugger; a hang is then not caught", group}};
}

SessionOptions session_options(const Settings& settings, const Arguments& arguments, bool runs_builtin_kernels) {
  SessionOptions options{.in_process = arguments.is_on("in-process")};
  if (const Setting* device = settings.find("device"))
    options.device = DeviceChoice::parse(device->only(), device->origin);
  if (arguments.is_on("profile")) options.timeout_s = kMaxSeconds;  // a profiler replays a launch many times
  if (const Setting* timeout = settings.find("timeout")) options.timeout_s = timeout->number(1e-3, kMaxSeconds);
  if (const Setting* jobs = settings.find("jobs")) options.jobs = jobs->integer(1, kMaxJobs);
  for (const char* flag : {"hazards", "step-limit"})
    if (const Setting* setting = arguments.find(flag)) options.simulator_flags[flag] = setting->only();
  const Setting* hazards = arguments.find("hazards");
  options.simulator.strict =
      hazards == nullptr ? runs_builtin_kernels : hazards->parse_choice(hazards->only(), {"strict", "lenient"}) == 0;
  options.simulator.allowed = allow_rules(arguments);
  options.needs_predictions = options.simulator.is_for_samples = is_predict_only(settings, arguments);
  if (const Setting* file = arguments.find("calibration")) {
    if (!timing_options(settings)) file->fail("with --no-timing nothing is predicted: keep one");
    options.needs_predictions = true;
    options.simulator_flags["calibration"] = options.simulator.calibration_path =
        std::filesystem::absolute(file->only());
  }
  options.simulator.inspect = inspect_request(arguments);
  if (const Setting* limit = arguments.find("step-limit"))
    options.simulator.step_limit = limit->integer(1, std::numeric_limits<int32_t>::max());
  if (const Setting* trace = arguments.find("trace")) {
    std::vector<std::string> taken = files_read(settings, arguments);
    taken.push_back(arguments.text("dump"));
    require_output_path(*trace, taken);
    options.simulator.trace_path = trace->only();
  }
  return options;
}

Flag by_flag(const std::string& group) {
  return {"by", "counters|prediction", "What is compared on the simulator [counters]", group};
}

bool is_by_prediction(const Arguments& arguments) {
  const Setting* by = arguments.find("by");
  return by != nullptr && by->parse_choice(by->only(), {"counters", "prediction"}) == 1;
}

Flags gate_flags() {
  const std::string group = "Regression gate";
  return {{"threshold", "PERCENT", "The least change that counts [3; 0 for the simulator's counters]", group},
          {"drift", "PERCENT",
           fmt::format("Standard deviation of a time between runs [learnt from several baselines, or {:g}]",
                       100 * kDefaultDrift),
           group},
          {"relative-to", "KERNEL", "Compare each time as a ratio to this kernel's, such as cudnn", group},
          by_flag(group),
          {"strict", "", "Exit 5 if a case is too noisy to tell", group}};
}

GateOptions gate_options(const Arguments& arguments) {
  GateOptions options{.relative_to = arguments.text("relative-to"),
                      .by_prediction = is_by_prediction(arguments),
                      .strict = arguments.is_on("strict")};
  if (const Setting* threshold = arguments.find("threshold")) options.threshold = share_of(*threshold);
  if (const Setting* drift = arguments.find("drift")) {
    if (options.by_prediction) drift->fail("predictions do not drift: leave it out");
    options.drift = share_of(*drift);
  }
  return options;
}

}  // namespace fmha
