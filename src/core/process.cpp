#include "core/process.hpp"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <system_error>
#include <thread>

#include "core/file.hpp"

namespace fmha {
namespace {

using namespace std::chrono_literals;

/// The CUDA driver takes a moment to tear down a hung kernel. A process that it never lets go must not block us.
constexpr auto kTimeToDie = 30s;

std::vector<std::string> environment_with(const std::map<std::string, std::string>& changes) {
  std::vector<std::string> entries;
  for (char** inherited = environ; *inherited != nullptr; ++inherited) {
    const std::string entry = *inherited;
    if (!changes.contains(entry.substr(0, entry.find('=')))) entries.push_back(entry);
  }
  for (const auto& [name, value] : changes) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

[[noreturn]] void run_child(pid_t parent, const std::function<void()>& body) noexcept {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) std::_Exit(EXIT_FAILURE);
  body();
  std::exit(EXIT_SUCCESS);  // not _Exit: profilers and sanitizers write their findings in exit handlers
}

Process::Ending ending_of(int status) {
  if (WIFSIGNALED(status)) return {.signal = WTERMSIG(status)};
  return {.exit_code = WEXITSTATUS(status)};
}

std::optional<Process::Ending> wait_for(pid_t pid, std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  int status = 0;
  while (waitpid(pid, &status, WNOHANG) == 0) {
    if (std::chrono::steady_clock::now() >= deadline) return std::nullopt;
    std::this_thread::sleep_for(2ms);
  }
  return ending_of(status);
}

}  // namespace

Process Process::spawn(const Invocation& invocation) {
  std::vector<std::string> words = invocation.words;
  std::vector<std::string> environment = environment_with(invocation.environment);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (invocation.output) posix_spawn_file_actions_adddup2(&actions, *invocation.output, STDOUT_FILENO);
  pid_t child = 0;
  const int failure = posix_spawnp(&child, words.at(0).c_str(), &actions, nullptr, pointers_to(words).data(),
                                   pointers_to(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) throw SpawnError("{}", std::generic_category().message(failure));
  return Process(child);
}

Process Process::fork(const std::function<void()>& body) {
  std::fflush(nullptr);  // or the child would write what is buffered a second time
  const pid_t parent = getpid();
  const pid_t child = ::fork();
  if (child < 0) throw SpawnError("{}", last_system_error());
  if (child == 0) run_child(parent, body);
  return Process(child);
}

Process::Ending Process::wait() {
  const pid_t pid = std::exchange(pid_, 0);
  int status = 0;
  while (pid != 0 && waitpid(pid, &status, 0) < 0 && errno == EINTR) continue;
  return ending_of(status);
}

Process::Ending Process::stop(std::chrono::milliseconds grace) {
  const pid_t pid = std::exchange(pid_, 0);
  if (pid == 0) return {};
  if (const std::optional<Ending> ending = wait_for(pid, grace)) return *ending;
  kill(pid, SIGKILL);
  return wait_for(pid, kTimeToDie).value_or(Ending{.signal = SIGKILL});
}

std::string output_of(std::vector<std::string> words) {
  const FileDescriptor file(memfd_create("output", MFD_CLOEXEC));
  if (!file) throw SpawnError("{}", last_system_error());
  Process::spawn({.words = std::move(words), .output = file.get()}).wait();
  return read_file(fmt::format("/proc/self/fd/{}", file.get()));
}

}  // namespace fmha
