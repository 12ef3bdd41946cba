#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "cli/command.hpp"
#include "config/config_file.hpp"
#include "config/settings.hpp"
#include "core/safetensors.hpp"
#include "results/compare.hpp"
#include "run/job.hpp"
#include "run/session.hpp"

// Flags that several commands share, and the options that they stand for. Each reader throws InputError.

namespace fmha {

/// The flags that are config keys too: all of them, or those named.
Flags key_flags(std::initializer_list<std::string_view> names = {});
Settings settings_of(const Arguments& arguments);
/// The file or built-in config that the first operand names, or an empty one.
Config config_of(const Arguments& arguments);
/// What a tensor file recorded of its problem, beyond the shapes.
Settings settings_in(const SafetensorsFile& file);

/// --dump, which only the command line may give: a config writes no file.
RunOptions run_options(const Settings& settings, const Arguments& arguments);
/// The options as flags again. Timing is left out where there will be none.
Method method_of(const RunOptions& options, bool is_simulated);
/// Those that were given, as they decide what the simulator finds.
void add_simulator_flags(const Arguments& arguments, Method& method);
/// The program, `words`, and the flags of `method` that are not the default, quoted for a shell.
std::string command_line(std::vector<std::string> words, const Method& method);
/// Runs this one result again.
std::string repro_command(const Result& result, const Method& method);

/// --trace, --hazards, --step-limit and --in-process.
Flags session_flags();
SessionOptions session_options(const Settings& settings, const Arguments& arguments, bool runs_builtin_kernels = true);
/// Says so if "auto" found no GPU, and refuses a flag that only the simulator obeys where there is one.
void announce(const Session& session, const SessionOptions& options);

Flags gate_flags();
GateOptions gate_options(const Arguments& arguments);

}  // namespace fmha
