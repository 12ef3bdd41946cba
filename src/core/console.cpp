#include "core/console.hpp"

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <set>

#include "core/error.hpp"
#include "core/file.hpp"
#include "core/text.hpp"

namespace fmha {
namespace {

constexpr double kQuietSeconds = 1;
constexpr double kBarIntervalSeconds = 0.1;
constexpr double kLogIntervalSeconds = 15;
constexpr int kBarWidth = 20;
constexpr std::string_view kEraseLine = "\r\x1b[K";

volatile std::sig_atomic_t interrupted = 0;

void on_interrupt(int signal) {
  interrupted = 1;
  std::signal(signal, SIG_DFL);
}

}  // namespace

void print(std::string_view text, std::FILE* stream) {
  const bool failed = std::fwrite(text.data(), 1, text.size(), stream) != text.size() || std::fflush(stream) != 0;
  if (failed && stream == stdout && errno != EPIPE)
    throw EnvironmentError("cannot write to standard output: {}", last_system_error());
}

void note(std::string_view message) {
  std::vector<std::string> lines = split(trim(message), '\n');
  for (std::string& line : lines) line = printable(line);
  print(fmt::format("fmha-bench: {}\n", join(lines, "\n")), stderr);
}

std::string abbreviated(std::string_view text, size_t max_bytes) {
  if (text.size() <= max_bytes) return std::string(text);
  return fmt::format("{} ... {}", text.substr(0, max_bytes / 2), text.substr(text.size() - max_bytes / 2));
}

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

bool wants_colour(std::FILE* stream) {
  const char* no_colour = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return is_terminal(stream) && (no_colour == nullptr || *no_colour == 0) && terminal != nullptr &&
         std::string_view(terminal) != "dumb";
}

std::string duration_text(double seconds) {
  const auto whole = static_cast<int64_t>(seconds + 1);
  if (whole < 100) return fmt::format("{} s", whole);
  return whole < 6000 ? fmt::format("{} min", whole / 60) : fmt::format("{:.1f} h", seconds / 3600);
}

Progress::Progress(std::string label, int64_t count, double weight)
    : label_(std::move(label)), count_(count), weight_(weight) {}

Progress::~Progress() {
  if (shown_at_s_ > 0 && is_terminal(stderr)) print(kEraseLine, stderr);
}

void Progress::advance(double weight, bool failed) {
  {
    const std::scoped_lock lock(mutex_);
    ++done_;
    detail_.clear();
    failed_ += failed;
    done_weight_ += weight;
  }
  refresh();
}

void Progress::set_detail(std::string detail) {
  const std::scoped_lock lock(mutex_);
  detail_ = std::move(detail);
}

void Progress::refresh() {
  const std::scoped_lock lock(mutex_);
  const double seconds = std::chrono::duration<double>(Clock::now() - start_).count();
  const bool draws_bar = is_terminal(stderr);
  if (seconds < kQuietSeconds || seconds - shown_at_s_ < (draws_bar ? kBarIntervalSeconds : kLogIntervalSeconds))
    return;
  shown_at_s_ = seconds;
  const std::string bar(static_cast<size_t>(kBarWidth * done_weight_ / weight_), '#');
  if (draws_bar)
    print(fmt::format("{}{} [{:.<{}}] {}", kEraseLine, label_, bar, kBarWidth, status(seconds)), stderr);
  else
    note(fmt::format("{} {}", label_, status(seconds)));
}

std::string Progress::status(double seconds) const {
  std::string text = fmt::format("{}/{}", done_, count_);
  if (failed_ > 0) text += fmt::format(", {} failed", failed_);
  if (!detail_.empty()) text += ", " + detail_;
  if (done_ == 0) return text + fmt::format(", {} so far", duration_text(seconds));
  return text + fmt::format(", about {} left", duration_text(seconds * (weight_ / done_weight_ - 1)));
}

InterruptWatch::InterruptWatch() {
  interrupted = 0;
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, on_interrupt);
}

InterruptWatch::~InterruptWatch() {
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, SIG_DFL);
}

bool InterruptWatch::has_fired() const { return interrupted != 0; }

void note_once(const std::string& text) {
  static std::set<std::string> said;
  if (!text.empty() && said.insert(text).second) note(text);
}

}  // namespace fmha
