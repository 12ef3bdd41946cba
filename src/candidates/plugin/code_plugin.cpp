#include "candidates/plugin/code_plugin.hpp"

#include <poll.h>

#include <algorithm>
#include <limits>

#include "worker/protocol.hpp"

namespace fmha {

Candidate::TuningAxes CodePlugin::tuning_axes() const {
  if (!axes_) axes_ = ask_for_axes();
  return *axes_;
}

Candidate::TuningAxes CodePlugin::ask_for_axes() const {
  using enum Message::Kind;
  Worker worker([this](Channel& channel) {
    try {
      for (const std::string& name : traits_with_no_device().tuning_axes())
        Message{.kind = kFinished, .text = name}.send(channel);
      Message{kDone}.send(channel);
    } catch (const Refusal& refusal) {
      Message{.kind = kRefused, .text = refusal.what()}.send(channel);
    } catch (const std::exception& error) {
      Message{.kind = kThrew, .text = error.what()}.send(channel);
    }
  });
  pollfd answer{.fd = worker.channel().descriptor(), .events = POLLIN};
  const double timeout_ms = std::min<double>(load_timeout_s_ * 1000, std::numeric_limits<int>::max());
  if (poll(&answer, 1, static_cast<int>(timeout_ms)) <= 0)
    return {.why_not_loaded = fmt::format("no answer in {} s", load_timeout_s_)};

  std::set<std::string> names;
  while (const std::optional<std::string> line = worker.channel().receive()) {
    const Message message = Message::decode(*line);
    if (message.kind == kThrew) return {.why_not_loaded = message.text};
    // A missing library fails no run, so it must not excuse a mistyped axis.
    if (message.kind == kRefused) return {std::set<std::string>{}, message.text};
    if (message.kind == kDone) return {names};
    names.insert(message.text);
  }
  return {.why_not_loaded = "it crashed"};
}

}  // namespace fmha
