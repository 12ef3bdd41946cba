#include <fmt/core.h>

#include "candidates/builtin/family.hpp"
#include "check/patterns.hpp"
#include "cli/command.hpp"
#include "config/config_file.hpp"
#include "core/console.hpp"
#include "core/text.hpp"
#include "sweep/machine.hpp"

namespace fmha {
namespace {

constexpr std::string_view kScript = R"bash(# bash completion for fmha-bench
_fmha_bench() {{
  # From the line itself, since bash splits words at the colon of sim:sm90.
  local line=${{COMP_LINE:0:COMP_POINT}} flags operands values
  local current=${{line##* }}
  local -a words
  read -ra words <<<"${{line%"$current"}}"
  case ${{words[1]-}} in
{commands}  esac
  case ${{words[-1]}} in
{values}    --*) [[ $current == -* ]] && values=$flags ;;
    *) [[ $current == -* ]] && values=$flags || values=$operands ;;
  esac
  local item=${{current##*,}}
  mapfile -t COMPREPLY < <(compgen -P "${{current%"$item"}}" -W "${{values-}}" -- "$item")
  [[ $current == *:* && $COMP_WORDBREAKS == *:* ]] && COMPREPLY=("${{COMPREPLY[@]#"${{current%:*}}:"}}")
  return 0
}}
complete -o default -F _fmha_bench fmha-bench
)bash";

std::map<std::string, std::vector<std::string>> values_by_flag() {
  std::vector<std::string> kernels{"auto", "all", std::string(kPeerKernel)};
  for (const Family& family : families()) kernels.emplace_back(family.name);
  std::vector<std::string> devices{"auto", "cuda", "cuda:all"};
  for (const DeviceSpec& simulator : simulators()) devices.push_back(simulator.id);
  std::vector<std::string> dtypes = enum_names<DType>();
  std::erase(dtypes, name_of(DType::kFp32));
  return {{"kernel", kernels},
          {"relative-to", kernels},
          {"device", devices},
          {"dtype", dtypes},
          {"inputs", pattern_names()},
          {"mask", enum_names<Mask>()},
          {"op", enum_names<Op>()},
          {"v-layout", enum_names<VLayout>()},
          {"cache", enum_names<CacheMode>()},
          {"duty", enum_names<Duty>()}};
}

/// The words that an operand may be, other than file names.
std::vector<std::string> operands_of(const Command& command) {
  if (!command.name.empty())
    return command.operands == to_lower(command.operands) ? split(command.operands, '|') : std::vector<std::string>();
  std::vector<std::string> words = command_names();
  for (const BuiltinConfig& config : builtin_configs()) words.push_back(config.name);
  return words;
}

std::string branch_of(const Command& command) {
  std::string flags = "--help";
  for (const Flag& flag : command.flags) flags += " --" + flag.name;
  return fmt::format("    {}) flags='{}' operands='{}' ;;\n", command.name.empty() ? "*" : command.name, flags,
                     join(operands_of(command), " "));
}

Exit print_completion(const Arguments& arguments) {
  if (!arguments.operands.empty()) Setting{"completion"}.parse_choice(arguments.operands.front(), {"bash"});
  std::string branches;
  for (const Command& command : commands()) branches.insert(0, branch_of(command));  // the main job's "*" goes last
  std::string values;
  for (const auto& [flag, words] : values_by_flag())
    values += fmt::format("    --{}) values='{}' ;;\n", flag, join(words, " "));
  print(fmt::format(fmt::runtime(kScript), fmt::arg("commands", branches), fmt::arg("values", values)));
  return Exit::kPassed;
}

}  // namespace

Command completion_command() {
  return {.name = "completion",
          .summary = "Print the shell's completion script",
          .operands = "bash",
          .max_operands = 1,
          .examples = "  source <(fmha-bench completion bash)",
          .run = print_completion};
}

}  // namespace fmha
