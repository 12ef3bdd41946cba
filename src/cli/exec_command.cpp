#include <algorithm>
#include <filesystem>
#include <limits>

#include "cli/command.hpp"
#include "cli/exec_explain.hpp"
#include "cli/inspect_options.hpp"
#include "cli/options.hpp"
#include "cli/outputs.hpp"
#include "core/console.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "prediction/parameters.hpp"
#include "standin/exec/handover.hpp"
#include "standin/exec/program.hpp"
#include "sweep/commands.hpp"

namespace fmha {
namespace {

SimOptions simulator_for(const SessionOptions& where) {
  using enum DeviceChoice::Kind;
  if (where.device.kind != kAuto && where.device.kind != kSimulator)
    throw InputError("--device: exec runs a program on the simulator; to use a GPU, run the program by itself");
  SimOptions simulator = where.simulator;
  simulator.arch = where.device.kind == kSimulator ? where.device.number : exec::kArchOfProgram;
  if (!simulator.calibration_path.empty()) {
    if (where.device.kind == kAuto) simulator.arch = prediction::read_model(simulator.calibration_path).arch;
    has_timing_model(simulator);  // refuses a bad file before the program starts
  }
  if (!simulator.trace_path.empty()) simulator.trace_path = std::filesystem::absolute(simulator.trace_path);
  return simulator;
}

std::string command_to_exec(const Result& result, const SimOptions& simulator, const Method& method,
                            const Arguments& arguments) {
  std::vector<std::string> words{"exec", "--device", result.device};
  const uint64_t seed = result.findings.empty()
                            ? simulator.schedule_seed
                            : result.findings.front().schedule_seed.value_or(simulator.schedule_seed);
  if (seed != 0) words.insert(words.end(), {"--schedule-seed", std::to_string(seed)});
  if (simulator.strict) words.insert(words.end(), {"--hazards", "strict"});
  if (!simulator.allowed.empty()) words.insert(words.end(), {"--allow", text_of(simulator.allowed)});
  if (arguments.is_on("no-timing")) words.emplace_back("--no-timing");
  if (!simulator.calibration_path.empty()) words.insert(words.end(), {"--calibration", simulator.calibration_path});
  std::ranges::copy(flags_of(method), std::back_inserter(words));
  for (const Flag& flag : explain_flags()) {
    const Setting* setting = arguments.find(flag.name);
    if (setting == nullptr || !arguments.is_on("explain")) continue;
    words.push_back("--" + flag.name);
    if (!flag.value_name.empty()) words.push_back(join(setting->texts, ","));
  }
  words.emplace_back("--");
  words.insert(words.end(), arguments.operands.begin(), arguments.operands.end());
  return command_line(words, {});
}

/// Whether the program must run again for the other schedules.
bool needs_more_runs(const exec::ProgramRun& run) {
  const auto was_not_replayed = [](const Result& result) {
    return result.counters.contains("launches") && !result.counters.contains(std::string(exec::kReplaysCounter));
  };
  return !run.was_interrupted && std::ranges::none_of(run.results, is_failure, &Result::status) &&
         std::ranges::any_of(run.results, was_not_replayed);
}

Exit exec_program(const Arguments& arguments) {
  const Settings settings = settings_of(arguments);
  const RunOptions options = run_options(settings, arguments);
  SimOptions simulator = simulator_for(session_options(settings, arguments, false));
  const std::optional<explaining::ScriptFacts> facts = script_facts(arguments);
  const Destinations destinations(arguments, {arguments.operands.front(), arguments.text("calibration"),
                                              simulator.trace_path, options.inspect_dump_path});

  const std::string dump_path =
      options.inspect_dump_path.empty() ? "" : std::filesystem::absolute(options.inspect_dump_path).string();

  Report report{.environment = host_environment(), .method = method_of_predictions(options)};
  exec::ProgramRun last;
  for (int64_t run = 0; run == 0 || (run < options.schedules && needs_more_runs(last)); ++run) {
    simulator.schedule_seed = options.schedule_seed + run;
    last = exec::run_program(
        arguments.operands,
        {.simulator = simulator,
         .schedules = run == 0 ? options.schedules : 1,
         .inspect_dump_path = dump_path,
         .explain = facts,
         .prediction = options.timing ? std::optional(options.prediction(options.predicts_only)) : std::nullopt},
        destinations.table_stream() != stdout);
  }
  if (last.was_interrupted) note(last.results.empty() ? "interrupted before a launch had ended" : "interrupted");
  if (last.results.empty()) return Exit::kInterrupted;
  report.results = std::move(last.results);
  for (Result& result : report.results) {
    result.request = {.kernel = result.kernel, .position = report.coverage.total++};
    result.repro = command_to_exec(result, simulator, report.method, arguments);
  }
  if (last.was_interrupted) ++report.coverage.total;  // the result for the program itself is missing
  report.coverage.planned = report.coverage.total;
  report.environment.devices = {simulator_spec(DeviceChoice::parse(report.results.front().device).number)};
  if (last.was_interrupted) return destinations.publish_interrupted(report);
  destinations.publish(report);
  remark_on_explanations(report.results, facts);
  return exit_for(report);
}

}  // namespace

Command exec_command() {
  Flags simulator_flags = session_flags();
  std::erase_if(simulator_flags, [](const Flag& flag) { return flag.name == "in-process"; });
  return {.name = "exec",
          .summary = "Run a CUDA program or a Python script on the simulator",
          .operands = "-- PROGRAM [ARGUMENT...]",
          .min_operands = 1,
          .max_operands = std::numeric_limits<size_t>::max(),
          .flags = key_flags({"device", "schedules", "schedule-seed", "no-timing", "predict-only", "cache", "duty"}) +
                   simulator_flags + inspect_flags() + explain_flags() + Destinations::flags(),
          .examples =
              "  fmha-bench exec -- python my_kernel.py\n"
              "  nvcc -arch=sm_100a -lineinfo test.cu -o test\n"
              "  fmha-bench exec --schedules 4 -- ./test",
          .run = exec_program};
}

}  // namespace fmha
