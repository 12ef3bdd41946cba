#include "worker/protocol.hpp"

#include <fmt/core.h>

#include <new>

#include "core/error.hpp"
#include "core/text.hpp"
#include "results/json.hpp"

namespace fmha {
namespace {

using enum Message::Kind;

/// Stands for a line break inside a message's text.
constexpr std::string_view kRecordSeparator = "\x1e";

GroupEvents events_over(const Channel& channel) {
  const auto running = [&](std::optional<size_t> index) {
    Message{index ? kRunning : kHostWork, index.value_or(0)}.send(channel);
  };
  const auto finished = [&](size_t index, const Result& result) {
    Message{kFinished, index, to_json_line(result)}.send(channel);
  };
  return {.running = running, .finished = finished};
}

void answer_requests(Channel& channel, const WorkerTasks& tasks, GroupRunner& runner) {
  CaseGroup group;
  while (const std::optional<std::string> line = channel.receive()) {
    const Message request = Message::decode(*line);
    if (request.kind == kSurvey) {
      Message{.kind = kSurvey, .text = to_json_line(tasks.survey())}.send(channel);
    } else if (request.kind == kOpen) {
      runner = tasks.open(request.text, [&channel](double share, int64_t flops) {
        Message{.kind = kProgress, .text = fmt::format("{} {}", share, flops)}.send(channel);
      });
      Message{kOpen}.send(channel);
    } else if (request.kind == kCase) {
      group.push_back(case_from_json(request.text));
    } else if (runner(std::exchange(group, {}), events_over(channel))) {
      Message{kDone}.send(channel);
    } else {
      return Message{kStickyError}.send(channel);
    }
  }
}

}  // namespace

Message Message::decode(std::string_view line) {
  const size_t space = line.find(' ');
  return {.kind = static_cast<Kind>(line.at(0)),
          .index = std::stoul(std::string(line.substr(1, space - 1))),
          .text = replace_all(line.substr(space + 1), kRecordSeparator, "\n")};
}

void Message::send(const Channel& channel) const {
  channel.send(fmt::format("{}{} {}", static_cast<char>(kind), index, replace_all(text, "\n", kRecordSeparator)));
}

void serve(Channel& channel, const WorkerTasks& tasks) {
  GroupRunner runner;  // outlives the last message, since closing a broken device may never return
  try {
    answer_requests(channel, tasks, runner);
  } catch (const InputError& error) {
    Message{.kind = kRefused, .text = error.what()}.send(channel);
  } catch (const WriteError& error) {
    Message{.kind = kCannotWrite, .text = error.what()}.send(channel);
  } catch (const std::bad_alloc&) {
    Message{.kind = kThrew, .text = "the host ran out of memory"}.send(channel);
  } catch (const std::exception& error) {
    Message{.kind = kThrew, .text = error.what()}.send(channel);
  }
}

}  // namespace fmha
