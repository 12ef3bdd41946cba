#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/command.hpp"
#include "config/config_file.hpp"
#include "config/settings.hpp"
#include "core/safetensors.hpp"
#include "results/compare.hpp"
#include "run/options.hpp"
#include "sweep/session.hpp"

// Flags that several commands share, and the options that they stand for. Each reader throws InputError.

namespace fmha {

/// The flags that are config keys too: all of them, or those named.
Flags key_flags(const std::vector<std::string>& names = {});
Settings settings_of(const Arguments& arguments);
/// The file or built-in config that the first operand names, or an empty one.
Config config_of(const Arguments& arguments);
/// The axes that a tensor file's shapes do not tell.
std::vector<std::string> metadata_flags();
/// What a tensor file recorded of its problem, beyond the shapes.
Settings settings_in(const SafetensorsFile& file);

/// --dump, which only the command line may give: a config writes no file.
RunOptions run_options(const Settings& settings, const Arguments& arguments);
/// The built-in sources, or those of --kernel-dir over them.
SourceFiles kernel_sources(const Arguments& arguments);

/// --trace, --hazards, --allow, --step-limit and --in-process.
Flags session_flags();
SessionOptions session_options(const Settings& settings, const Arguments& arguments, bool runs_builtin_kernels = true);
Flag by_flag(const std::string& group);
bool is_by_prediction(const Arguments& arguments);

Flags gate_flags();
GateOptions gate_options(const Arguments& arguments);

}  // namespace fmha
