#include "cli/command.hpp"

namespace fmha {

Flags operator+(Flags first, const Flags& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

const Setting* Arguments::find(std::string_view name) const {
  const auto found = flags.find(name);
  return found == flags.end() ? nullptr : &found->second;
}

std::string Arguments::text(std::string_view name) const { return find(name) != nullptr ? find(name)->only() : ""; }

bool Arguments::is_on(std::string_view name) const { return find(name) != nullptr && find(name)->is_on(); }

const std::vector<Command>& commands() {
  static const std::vector<Command> kCommands{
      run_command(),        compare_command(),  report_command(),    check_command(), probe_command(),
      descriptor_command(), launch_command(),   exec_command(),      tune_command(),  new_command(),
      export_command(),     selftest_command(), calibrate_command(), list_command(),  completion_command(),
  };
  return kCommands;
}

std::vector<std::string> command_names() {
  std::vector<std::string> names;
  for (const Command& command : commands())
    if (!command.name.empty()) names.push_back(command.name);
  return names;
}

}  // namespace fmha
