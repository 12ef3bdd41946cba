#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "core/file.hpp"
#include "core/process.hpp"

namespace fmha {

/// One end of a connection between two processes, carrying lines of text.
class Channel {
 public:
  explicit Channel(FileDescriptor socket) : socket_(std::move(socket)) {}

  /// If the other side has gone, the next `fill` tells.
  void send(std::string_view line) const;
  /// Waits for more bytes. False once the other side has closed.
  bool fill();
  /// A line that has already arrived.
  std::optional<std::string> take_line();
  /// Waits for a line. Empty once the other side has closed.
  std::optional<std::string> receive();
  /// The other side sees the end, even though later workers have inherited this descriptor.
  void close() const;

  int descriptor() const { return socket_.get(); }

 private:
  FileDescriptor socket_;
  std::string received_;
};

/// A forked copy of this process, which never outlives it. The parent must not have started the CUDA driver, and must
/// have no other threads.
class Worker {
 public:
  /// The child runs `body`, with its standard output made harmless and sent to standard error, and exits.
  explicit Worker(const std::function<void(Channel&)>& body);

  Channel& channel() { return channel_; }

  /// Lets the child leave by itself, so that a profiler can finish, and kills it if `grace` is not enough.
  Process::Ending stop(std::chrono::milliseconds grace);

 private:
  Process relay_;  ///< of what it prints. A process of its own also passes on the last words before a crash.
  Process process_;
  Channel channel_{FileDescriptor()};
};

}  // namespace fmha
