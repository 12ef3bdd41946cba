#include <algorithm>
#include <filesystem>

#include "cli/command.hpp"
#include "cli/fault_reach.hpp"
#include "cli/options.hpp"
#include "cli/outputs.hpp"
#include "conformance/suite.hpp"
#include "core/console.hpp"
#include "core/text.hpp"
#include "run/selftest.hpp"
#include "sweep/running.hpp"

namespace fmha {
namespace {

/// All of them, if none is named.
std::vector<std::string> chosen_suites(const std::vector<std::string>& named) {
  std::vector<std::string> all;
  for (const conformance::Suite& suite : conformance::suites()) all.emplace_back(suite.name);
  for (const std::string& name : named)
    if (std::ranges::count(all, name) == 0) throw InputError("there is no suite '{}': {}", name, suggest(name, all));
  if (!named.empty()) std::erase_if(all, [&](const std::string& name) { return std::ranges::count(named, name) == 0; });
  return all;
}

void make_record_folder(const std::string& folder) {
  std::error_code failure;
  if (!folder.empty()) std::filesystem::create_directories(folder, failure);
  if (failure) throw InputError("--record: cannot make the folder '{}': {}", folder, failure.message());
}

/// Whether the operand is a sweep's config, and not a suite.
bool names_config(const std::vector<std::string>& operands) {
  if (operands.size() != 1 || std::ranges::count(chosen_suites({}), operands[0]) > 0) return false;
  return operands[0].find_first_of("./") != std::string::npos ||
         std::ranges::count(builtin_configs(), operands[0], &BuiltinConfig::name) > 0;
}

Exit selftest(const Arguments& arguments) {
  const bool has_sweep = arguments.operands.empty() || names_config(arguments.operands);
  const std::vector<std::string> names = chosen_suites(has_sweep ? std::vector<std::string>() : arguments.operands);
  SessionOptions where = session_options(settings_of(arguments), arguments);
  where.simulator.traces_non_finite = false;  // the experiments make NaNs on purpose
  const Destinations destinations(arguments, arguments.operands);
  const std::string folder = arguments.text("record");
  make_record_folder(folder);
  const std::string fault_reach = has_sweep ? '\n' + report_fault_reach(arguments) : "";

  Session session(where, [&](std::shared_ptr<Device> device) { return selftest_runner(std::move(device), folder); });
  session.announce();
  Report report = session.new_report();
  report.environment.nvrtc_version = nvrtc_version(session.device().arch);

  const bool finished = run_named(session, "selftest", names, report);
  if (!finished) return destinations.publish_interrupted(report);
  destinations.publish(report);
  print(fault_reach, destinations.table_stream());
  return exit_for(report);
}

}  // namespace

Command selftest_command() {
  const Flags record{{"record", "FOLDER", "Write each suite's recording and its whole outputs there", "Output"}};
  return {.name = "selftest",
          .summary = "Compare the simulator with a card, and list the faults that a sweep would let pass",
          .operands = "[SUITE... | CONFIG]",
          .max_operands = conformance::suites().size(),
          .flags = sweep_flags() + key_flags({"device", "timeout"}) + record + Destinations::flags(),
          .examples =
              "  fmha-bench selftest                      # this card against the simulator\n"
              "  fmha-bench selftest --device sim:sm90    # the simulator against an H100's recorded outputs\n"
              "  fmha-bench selftest --hd 128 --sk 512    # and which known faults these shapes would catch",
          .run = selftest};
}

}  // namespace fmha
