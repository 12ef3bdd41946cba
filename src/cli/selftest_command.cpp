#include <algorithm>
#include <filesystem>

#include "cli/command.hpp"
#include "cli/options.hpp"
#include "cli/outputs.hpp"
#include "cli/sweep.hpp"
#include "conformance/suite.hpp"
#include "core/text.hpp"
#include "run/selftest.hpp"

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

Exit selftest(const Arguments& arguments) {
  const std::vector<std::string> names = chosen_suites(arguments.operands);
  const SessionOptions where = session_options(settings_of(arguments), arguments);
  const Destinations destinations(arguments);
  const std::string folder = arguments.text("record");
  make_record_folder(folder);

  Session session(where, [&](std::shared_ptr<Device> device) { return selftest_runner(std::move(device), folder); });
  announce(session, where);
  Report report{.environment = session.environment(),
                .coverage = {.total = std::ssize(names), .planned = std::ssize(names)}};
  report.environment.nvrtc_version = nvrtc_version();

  std::vector<Batch> batches;
  for (const std::string& name : names) {
    Result blank{.id = name,
                 .kernel = name,
                 .request = {.kernel = name, .position = std::ssize(batches)},
                 .device = session.device().id};
    blank.repro = command_line({"selftest", name, "--device", blank.device}, {});
    batches.push_back({blank});
  }
  const bool finished = run_sweep(session, std::move(batches), {}, report, "");
  destinations.publish(report);
  return finished ? exit_for(report) : Exit::kInterrupted;
}

}  // namespace

Command selftest_command() {
  const Flags record{{"record", "FOLDER", "Write each suite's recording and its whole outputs there", "Output"}};
  return {.name = "selftest",
          .summary = "Compare the simulator with a card, instruction by instruction",
          .operands = "[SUITE...]",
          .most_operands = conformance::suites().size(),
          .flags = key_flags({"device", "timeout"}) + record + Destinations::flags(),
          .examples =
              "  fmha-bench selftest                      # this card against the simulator\n"
              "  fmha-bench selftest --device sim:sm90    # the simulator against an H100's recorded outputs",
          .run = selftest};
}

}  // namespace fmha
