#include "worker/worker.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>

#include "core/console.hpp"
#include "core/error.hpp"
#include "core/text.hpp"

namespace fmha {
namespace {

/// Ctrl-C and a scheduler's stop reach the whole group. Only the parent acts, or it would record a crash.
void ignore_stop_signals() {
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGTERM, SIG_IGN);
}

/// By whole lines, so that no escape sequence or CI command gets through in two halves.
void relay(const FileDescriptor& printed) {
  constexpr size_t kMaxLineBytes = 1 << 20;
  std::string text;
  std::array<char, 1 << 14> chunk{};
  for (ssize_t count = 1; count > 0;) {
    count = read(printed.get(), chunk.data(), chunk.size());
    text.append(chunk.data(), std::max<ssize_t>(count, 0));
    if (!text.empty() && (count <= 0 || text.size() > kMaxLineBytes)) text += '\n';
    const size_t whole = text.rfind('\n') + 1;
    print(printable_lines(text.substr(0, whole)), stderr);
    text.erase(0, whole);
  }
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

  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    throw EnvironmentError("cannot connect to a worker process: {}", last_system_error());
  FileDescriptor printed(ends[0]);
  FileDescriptor output(ends[1]);

  try {
    relay_ = Process::fork([&] {
      ignore_stop_signals();
      for (FileDescriptor* unused : {&output, &parent_end, &child_end}) *unused = FileDescriptor();
      relay(printed);
    });
    process_ = Process::fork([&] {
      ignore_stop_signals();
      dup2(output.get(), STDOUT_FILENO);  // a kernel's printf must not land in the report
      setlinebuf(stdout);                 // or a later crash would lose what was printed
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
  const Process::Ending ending = process_.stop(grace);
  relay_.stop(std::chrono::seconds(1));
  return ending;
}

}  // namespace fmha
