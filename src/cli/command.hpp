#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/setting.hpp"

namespace fmha {

/// A public interface: see docs/cli.md.
enum class Exit : uint8_t {
  kPassed = 0,
  kFailed = 1,
  kBadInput = 2,
  kUnavailable = 3,
  kSlower = 4,
  kTooNoisy = 5,
  kInterrupted = 130,
};

struct Flag {
  std::string name;        ///< without its dashes
  std::string value_name;  ///< empty for a switch
  std::string help;
  std::string group;
  std::vector<std::string> aliases;
};

using Flags = std::vector<Flag>;

Flags operator+(Flags first, const Flags& second);

/// A command line, once its flags are known to exist.
struct Arguments {
  std::vector<std::string> operands;
  std::map<std::string, Setting, std::less<>> flags;  ///< by name, whichever alias was used

  /// Null if the flag was not given.
  const Setting* find(std::string_view name) const;
  /// The flag's one value, or "".
  std::string text(std::string_view name) const;
  bool is_on(std::string_view name) const;
};

/// To add one, write a function that returns it, declare that below, and list it in command.cpp.
struct Command {
  std::string name;  ///< empty for the main job
  std::string summary;
  std::string operands;  ///< as the usage line shows them
  size_t min_operands = 0;
  size_t max_operands = 0;
  Flags flags;
  std::string examples;
  Exit (*run)(const Arguments&) = nullptr;
};

Command run_command();
Command compare_command();
Command report_command();
Command check_command();
Command tune_command();
Command new_command();
Command export_command();
Command exec_command();
Command selftest_command();
Command calibrate_command();
Command probe_command();
Command descriptor_command();
Command launch_command();
Command list_command();
Command completion_command();

/// The main job first.
const std::vector<Command>& commands();
/// All but the main job, which has none.
std::vector<std::string> command_names();

}  // namespace fmha
