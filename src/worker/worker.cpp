#include "worker/worker.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>

#include "core/error.hpp"

namespace fmha {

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

  try {
    process_ = Process::fork([&] {
      // Ctrl-C and a scheduler's stop reach the whole group. Only the parent acts, or it would record a crash.
      std::signal(SIGINT, SIG_IGN);
      std::signal(SIGTERM, SIG_IGN);
      dup2(STDERR_FILENO, STDOUT_FILENO);  // a kernel's printf must not land in the report
      setlinebuf(stdout);                  // or a later crash would lose what was printed
      Channel channel(std::move(child_end));
      body(channel);
    });
  } catch (const SpawnError& error) {
    throw EnvironmentError("cannot start a worker process: {}", error.what());
  }
  channel_ = Channel(std::move(parent_end));
}

Process::Ending Worker::stop(std::chrono::milliseconds grace) {
  channel_.close();
  return process_.stop(grace);
}

}  // namespace fmha
