#include "plugins/code_plugin.hpp"

#include <poll.h>

#include "run/protocol.hpp"

namespace fmha {
namespace {

constexpr int kLoadSeconds = 300;

}  // namespace

std::set<std::string> CodePlugin::tuning_axes() const {
  using enum Message::Kind;
  if (axes_) return *axes_;
  Worker worker([this](Channel& channel) {
    try {
      for (const std::string& name : traits_with_no_device().tuning_axes())
        Message{.kind = kFinished, .text = name}.send(channel);
      Message{kDone}.send(channel);
    } catch (const Refusal&) {
      Message{kDone}.send(channel);  // its results will say why
    } catch (const std::exception& error) {
      Message{.kind = kThrew, .text = error.what()}.send(channel);
    }
  });
  pollfd answer{.fd = worker.channel().descriptor(), .events = POLLIN};
  if (poll(&answer, 1, kLoadSeconds * 1000) == 0) throw InputError("{} did not load in {} s", request(), kLoadSeconds);

  std::set<std::string> names;
  while (const std::optional<std::string> line = worker.channel().receive()) {
    const Message message = Message::decode(*line);
    if (message.kind == kThrew) throw InputError("{}", message.text);
    if (message.kind == kDone) return axes_.emplace(std::move(names));
    names.insert(message.text);
  }
  throw InputError("{} crashed while it was being loaded", request());
}

}  // namespace fmha
