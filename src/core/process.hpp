#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/error.hpp"

namespace fmha {

/// A program could not be started. The message is the system's reason alone, for the caller to put in context.
class SpawnError : public EnvironmentError {
 public:
  using EnvironmentError::EnvironmentError;
};

struct Invocation {
  std::vector<std::string> words;                  ///< the program, which is looked up in PATH, and its arguments
  std::map<std::string, std::string> environment;  ///< set on top of this process's variables
  std::optional<int> output;                       ///< the descriptor that becomes its standard output
};

/// A child process. One that still runs when this object dies is killed.
class Process {
 public:
  struct Ending {
    int signal = 0;  ///< 0 if it exited
    int exit_code = 0;
  };

  /// Throws SpawnError.
  static Process spawn(const Invocation& invocation);
  /// A copy of this process that runs `body` and exits, and never outlives its parent. The parent must have no other
  /// threads. Throws SpawnError.
  static Process fork(const std::function<void()>& body);

  Process() = default;
  Process(Process&& other) noexcept : pid_(std::exchange(other.pid_, 0)) {}
  Process& operator=(Process&& other) noexcept {
    std::swap(pid_, other.pid_);
    return *this;
  }
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() { stop({}); }

  /// 0 once it has been waited for or stopped.
  pid_t id() const { return pid_; }
  Ending wait();
  /// Gives it `grace` to end by itself, and then kills it.
  Ending stop(std::chrono::milliseconds grace);

 private:
  explicit Process(pid_t pid) : pid_(pid) {}

  pid_t pid_ = 0;
};

/// Runs a program to its end, and returns its standard output. Throws SpawnError.
std::string output_of(std::vector<std::string> words);

}  // namespace fmha
