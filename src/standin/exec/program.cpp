#include "standin/exec/program.hpp"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <thread>

#include "core/console.hpp"
#include "core/error.hpp"
#include "core/file.hpp"
#include "core/process.hpp"
#include "core/text.hpp"
#include "results/data_warnings.hpp"
#include "results/json.hpp"
#include "standin/exec/handover.hpp"
#include "standin/exec/runtime_folder.hpp"

namespace fmha::exec {
namespace {

namespace fs = std::filesystem;

void prepend(Invocation& invocation, const char* variable, std::string_view value, char separator = ':') {
  const char* old = std::getenv(variable);
  invocation.environment[variable] =
      old != nullptr && *old != '\0' ? fmt::format("{}{}{}", value, separator, old) : std::string(value);
}

/// Nothing if this process is interrupted first.
std::optional<Process::Ending> wait_unless_interrupted(const Invocation& invocation) {
  using namespace std::chrono_literals;
  const InterruptWatch interrupt;
  Process program = Process::spawn(invocation);
  for (siginfo_t ended{}; ended.si_pid == 0 && !interrupt.has_fired(); std::this_thread::sleep_for(5ms))
    if (waitid(P_PID, program.id(), &ended, WEXITED | WNOHANG | WNOWAIT) != 0) break;
  if (!interrupt.has_fired()) return program.wait();
  // Ctrl-C has reached the program too, but Python does not see it before a launch ends, which can take hours.
  program.stop(2s);
  return std::nullopt;
}

std::optional<Process::Ending> run_with_stand_in(const std::vector<std::string>& words, const Handover& handover,
                                                 bool output_to_stderr) {
  Invocation invocation{.words = words, .environment = handover.to_environment()};
  // The search path serves a machine with no CUDA, and preloading a program that names a path of its own.
  const std::string folder = runtime_folder();
  prepend(invocation, "LD_LIBRARY_PATH", folder);
  // By path, so that a child with a search path of its own finds them. LD_PRELOAD cannot quote a space.
  const std::string prefix = folder.find(' ') == std::string::npos ? folder + '/' : "";
  std::vector<std::string> preloaded;
  for (const std::string_view library : kStandInLibraries) preloaded.push_back(prefix + std::string(library));
  prepend(invocation, "LD_PRELOAD", join(preloaded, ":"));
  // For a program that builds its own CUDA code. Its own flags come later, and so win.
  prepend(invocation, "NVCC_PREPEND_FLAGS", "-cudart shared -lineinfo", ' ');
  if (output_to_stderr) invocation.output = STDERR_FILENO;
  try {
    return wait_unless_interrupted(invocation);
  } catch (const SpawnError& error) {
    throw InputError("cannot run {}: {}", shell_quote(words.front()), error.what());
  }
}

/// The first launch that is wrong, or else the one that was followed furthest.
bool is_better(const Explanation& next, const Explanation& known) {
  return !known.stage && (next.stage || next.right.size() > known.right.size());
}

void add_launch(std::vector<Result>& results, Result launch) {
  const auto known = std::ranges::find(results, launch.id, &Result::id);
  if (known == results.end()) return results.push_back(std::move(launch));
  for (const auto& [name, count] : known->counters) launch.counters[name] += count;
  add_findings(known->findings, std::move(launch.findings));
  keep_nearest(known->inspection, std::move(launch.inspection));
  known->counters = std::move(launch.counters);
  if (launch.explanation && (!known->explanation || is_better(*launch.explanation, *known->explanation)))
    known->explanation = std::move(launch.explanation);
  if (is_failure(known->status)) return;
  const auto time_us = [](const Result& one) { return one.prediction ? one.prediction->time_us : 0; };
  if (is_failure(launch.status) || time_us(launch) > time_us(*known)) known->prediction = std::move(launch.prediction);
  if (known->notes.empty() || is_failure(launch.status)) known->notes = std::move(launch.notes);
  known->status = launch.status;
  known->reason = std::move(launch.reason);
}

Result ending_of(const std::string& program, Process::Ending ending) {
  Result result{.id = "program", .kernel = fs::path(program).filename(), .status = Status::kFail};
  if (ending.signal != 0)
    result.reason = fmt::format("the program was ended by a signal: {}", strsignal(ending.signal));
  else if (ending.exit_code != 0)
    result.reason = fmt::format("the program exited with status {}", ending.exit_code);
  else
    result.status = Status::kPass;
  return result;
}

/// Sampled kernels compute nothing right, so only a signal fails the program, whose result is the last.
void settle_samples(std::vector<Result>& results, Process::Ending ending) {
  Result& program = results.back();
  if (ending.signal == 0) program.status = Status::kUnchecked;
  if (ending.exit_code != 0 && ending.signal == 0)
    note(program.reason + ", perhaps over the outputs of --predict-only; any launch after that is missing here");
  for (Result& result : results)
    if (is_failure(result.status))
      result.reason += " (under --predict-only, an earlier kernel's outputs are incomplete and may be the cause)";
}

}  // namespace

ProgramRun run_program(const std::vector<std::string>& command, Handover handover, bool output_to_stderr) {
  // A file in memory leaves nothing behind, and the program's own children can open it by this path too.
  const FileDescriptor file(memfd_create("results", MFD_CLOEXEC));
  if (!file) throw EnvironmentError("cannot make a file for the results: {}", last_system_error());
  handover.results_path = fmt::format("/proc/{}/fd/{}", getpid(), file.get());
  const std::optional<Process::Ending> ended = run_with_stand_in(command, handover, output_to_stderr);

  std::vector<std::string> lines = split(read_file(handover.results_path), '\n');
  if (!lines.empty()) lines.pop_back();  // it is empty, unless the program was killed while it wrote
  std::vector<Result> results;
  for (const std::string& line : lines) add_launch(results, result_from_json(line));
  if (!ended) return {std::move(results), /*was_interrupted*/ true};

  const Result ending = ending_of(command.front(), *ended);
  if (std::ranges::all_of(results, [](const Result& result) { return result.id == kStaticRuntimeRefusal; })) {
    throw InputError("{} launched no kernel on the simulator{}", shell_quote(command.front()),
                     !results.empty()         ? ": " + results.front().reason
                     : !ending.reason.empty() ? ", and " + ending.reason
                                              : ". PyTorch's own operators do not count, as they run on the CPU. "
                                                "CUDA C++ must have its PTX embedded, and if it is stripped it must "
                                                "be built with `nvcc -cudart shared`");
  }
  for (Result& result : results) {
    settle_without_reference(result, is_failure(ending.status), handover.simulator.allowed);
    if (is_failure(result.status)) result.prediction.reset();
  }
  results.push_back(ending);
  if (handover.prediction && handover.prediction->samples) settle_samples(results, *ended);
  results.back().device = results.front().device;
  return {std::move(results)};
}

}  // namespace fmha::exec
