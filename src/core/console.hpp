#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <mutex>
#include <string>
#include <string_view>

namespace fmha {

/// Throws EnvironmentError if standard output cannot take it, unless its reader has merely left.
void print(std::string_view text, std::FILE* stream = stdout);
/// A message on standard error, after the program's name.
void note(std::string_view message);
/// The same, unless the text is empty or has been noted before.
void note_once(const std::string& text);

/// With its middle left out, if it is longer than this.
std::string abbreviated(std::string_view text, size_t max_bytes);

bool is_terminal(std::FILE* stream);
/// On a terminal, unless NO_COLOR is set.
bool wants_colour(std::FILE* stream);

/// Such as "40 s" or "3 min".
std::string duration_text(double seconds);

/// On standard error, once work has proved long: a bar on a terminal, and a line now and then in a log.
class Progress {
 public:
  /// The estimate rests on weights, since cases differ widely in size.
  Progress(std::string label, int64_t count, double weight);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  /// Either may be called from any thread.
  void advance(double weight, bool failed = false);
  void refresh();
  /// Said of the work in hand, until the next `advance`.
  void set_detail(std::string detail);

 private:
  using Clock = std::chrono::steady_clock;

  std::string status(double seconds) const;

  std::string label_;
  std::string detail_;
  int64_t count_;
  double weight_;
  int64_t done_ = 0;
  int64_t failed_ = 0;
  double done_weight_ = 0;
  Clock::time_point start_ = Clock::now();
  double shown_at_s_ = 0;
  std::mutex mutex_;
};

/// While one of these lives, Ctrl-C and SIGTERM only set a flag. A second signal ends the process as usual.
class InterruptWatch {
 public:
  InterruptWatch();
  InterruptWatch(const InterruptWatch&) = delete;
  InterruptWatch& operator=(const InterruptWatch&) = delete;
  ~InterruptWatch();

  bool has_fired() const;
};

}  // namespace fmha
