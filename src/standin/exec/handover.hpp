#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "check/explain/script_facts.hpp"
#include "sim/simulator.hpp"

/// What `fmha-bench exec` and the stand-in driver inside a user's program tell each other. Options go down in
/// the environment, and a result for each launch comes back as a line of a file.
namespace fmha::exec {

/// For `SimOptions::arch`: the oldest simulator that can run the program's newest PTX.
inline constexpr int kArchOfProgram = 0;

/// In the result of a launch that the stand-in ran under several seeds: the runs after the first.
inline constexpr std::string_view kReplaysCounter = "replays";

/// The id of the result that says that a program has NVIDIA's runtime linked into it.
inline constexpr const char* kStaticRuntimeRefusal = "static runtime";

struct Handover {
  SimOptions simulator;
  int64_t schedules = 1;
  std::string results_path;
  /// Whether each launch is to run under all the schedules. A Python process turns this on, for its children too.
  bool replays_launches = false;
  std::string inspect_dump_path;
  std::optional<explaining::ScriptFacts> explain;
  std::optional<PredictionOptions> prediction;

  static bool is_in_environment();
  std::map<std::string, std::string> to_environment() const;
  /// Throws EnvironmentError in a program that `exec` did not start.
  static Handover from_environment();
};

}  // namespace fmha::exec
