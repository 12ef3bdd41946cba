#include "run/worker.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "core/error.hpp"

namespace fmha {
namespace {

using namespace std::chrono_literals;

/// The driver takes a moment to tear down a hung kernel. A process that it never lets go must not block the sweep.
constexpr auto kTimeToDie = 30s;

[[noreturn]] void run_child(pid_t parent, Channel channel, const std::function<void(Channel&)>& body) noexcept {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) std::_Exit(EXIT_FAILURE);
  // Ctrl-C and a scheduler's stop reach the whole group. Only the parent acts, or it would record a crash.
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGTERM, SIG_IGN);
  dup2(STDERR_FILENO, STDOUT_FILENO);  // a kernel's printf must not land in the report
  body(channel);
  std::exit(EXIT_SUCCESS);  // not _Exit: profilers and sanitizers write their findings in exit handlers
}

std::optional<int> wait_for(pid_t pid, std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  int status = 0;
  while (waitpid(pid, &status, WNOHANG) == 0) {
    if (std::chrono::steady_clock::now() >= deadline) return std::nullopt;
    std::this_thread::sleep_for(2ms);
  }
  return status;
}

}  // namespace

void Channel::send(std::string_view line) const {
  const std::string whole = std::string(line) + '\n';
  for (std::string_view rest = whole; !rest.empty();) {
    const ssize_t sent = ::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return;
    if (sent > 0) rest.remove_prefix(sent);
  }
}

bool Channel::fill() {
  std::array<char, 1 << 14> chunk{};
  const ssize_t count = read(socket_.get(), chunk.data(), chunk.size());
  if (count > 0) received_.append(chunk.data(), count);
  return count > 0 || (count < 0 && errno == EINTR);
}

std::optional<std::string> Channel::take_line() {
  const size_t end = received_.find('\n');
  if (end == std::string::npos) return std::nullopt;
  std::string line = received_.substr(0, end);
  received_.erase(0, end + 1);
  return line;
}

std::optional<std::string> Channel::receive() {
  std::optional<std::string> line = take_line();
  while (!line && fill()) line = take_line();
  return line;
}

void Channel::close() const { shutdown(socket_.get(), SHUT_RDWR); }

Worker::Worker(const std::function<void(Channel&)>& body) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw EnvironmentError("cannot connect to a worker process: {}", last_system_error());
  FileDescriptor parent_end(ends[0]);
  FileDescriptor child_end(ends[1]);

  std::fflush(nullptr);  // or the child would write what is buffered a second time
  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ < 0) throw EnvironmentError("cannot start a worker process: {}", last_system_error());
  if (pid_ == 0) run_child(parent, Channel(std::move(child_end)), body);
  channel_ = Channel(std::move(parent_end));
}

Worker::~Worker() { stop(0ms); }

Worker::Ending Worker::stop(std::chrono::milliseconds grace) {
  const pid_t pid = std::exchange(pid_, 0);
  if (pid == 0) return {};
  channel_.close();
  std::optional<int> status = wait_for(pid, grace);
  if (!status) {
    kill(pid, SIGKILL);
    status = wait_for(pid, kTimeToDie);
  }
  if (!status) return {.signal = SIGKILL};
  return WIFSIGNALED(*status) ? Ending{.signal = WTERMSIG(*status)} : Ending{.exit_code = WEXITSTATUS(*status)};
}

}  // namespace fmha
