#include "standin/exec/program.hpp"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "core/error.hpp"
#include "core/file.hpp"
#include "core/text.hpp"
#include "results/json.hpp"
#include "standin/exec/handover.hpp"
#include "standin/exec/runtime_folder.hpp"

namespace fmha::exec {
namespace {

namespace fs = std::filesystem;

std::string prepended(const char* name, std::string_view value) {
  const char* old = std::getenv(name);
  return old != nullptr && *old != '\0' ? fmt::format("{}={}:{}", name, value, old) : fmt::format("{}={}", name, value);
}

/// The search path serves a machine with no CUDA, and preloading a program that names a path of its own.
std::vector<std::string> environment_for(const Handover& handover) {
  std::vector<std::string> entries = handover.to_environment();
  entries.push_back(prepended("LD_LIBRARY_PATH", runtime_folder()));
  entries.push_back(prepended("LD_PRELOAD", kRuntimeLibrary));
  const std::vector<std::string> own = entries;
  for (char** inherited = environ; *inherited != nullptr; ++inherited) {
    const std::string_view entry = *inherited;
    const auto has_same_name = [&](const std::string& other) {
      return other.starts_with(entry.substr(0, entry.find('=') + 1));
    };
    if (std::ranges::none_of(own, has_same_name)) entries.emplace_back(entry);
  }
  return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

/// Returns the status of `waitpid`.
int spawn_and_wait(std::vector<std::string> command, std::vector<std::string> environment, bool output_to_stderr) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (output_to_stderr) posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t child = 0;
  const int failure = posix_spawnp(&child, command.front().c_str(), &actions, nullptr, pointers_to(command).data(),
                                   pointers_to(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) throw InputError("cannot run {}: {}", shell_quote(command.front()), std::strerror(failure));

  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status;
}

void add_launch(std::vector<Result>& results, Result launch) {
  const auto known = std::ranges::find(results, launch.id, &Result::id);
  if (known == results.end()) return results.push_back(std::move(launch));
  for (const auto& [name, count] : known->counters) launch.counters[name] += count;
  if (is_failure(known->status))
    known->counters = std::move(launch.counters);
  else
    *known = std::move(launch);
}

Result ending_of(const std::string& program, int status) {
  Result result{.id = "program", .kernel = fs::path(program).filename(), .status = Status::kFail};
  if (WIFSIGNALED(status))
    result.reason = fmt::format("the program was ended by a signal: {}", strsignal(WTERMSIG(status)));
  else if (WEXITSTATUS(status) != 0)
    result.reason = fmt::format("the program exited with status {}", WEXITSTATUS(status));
  else
    result.status = Status::kPass;
  return result;
}

}  // namespace

std::vector<Result> run_program(const std::vector<std::string>& command, const SimOptions& simulator,
                                bool output_to_stderr) {
  // A file in memory leaves nothing behind, and the program's own children can open it by this path too.
  const FileDescriptor file(memfd_create("results", MFD_CLOEXEC));
  if (!file) throw EnvironmentError("cannot make a file for the results: {}", last_system_error());
  const Handover handover{simulator, fmt::format("/proc/{}/fd/{}", getpid(), file.get())};
  const Result ending =
      ending_of(command.front(), spawn_and_wait(command, environment_for(handover), output_to_stderr));

  std::vector<Result> results;
  for (const std::string& line : split(read_file(handover.results_path), '\n'))
    if (!line.empty()) add_launch(results, result_from_json(line));
  if (results.empty())
    throw InputError(
        "{} launched no kernel on the simulator{}. Build it with `nvcc -cudart shared`, and with PTX embedded",
        shell_quote(command.front()), ending.reason.empty() ? "" : ", and " + ending.reason);
  results.push_back(ending);
  results.back().device = results.front().device;
  return results;
}

}  // namespace fmha::exec
