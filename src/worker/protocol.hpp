#pragma once

#include <string>
#include <string_view>

#include "worker/runner.hpp"
#include "worker/worker.hpp"

namespace fmha {

/// A line between the parent and a worker: a letter, a number, a space and text.
struct Message {
  enum class Kind : char {
    kSurvey = 'S',       ///< asks for a Survey, and answers with one
    kOpen = 'O',         ///< asks to open the device named by the text, and answers once it is open
    kCase = 'E',         ///< adds a Case to the next group
    kGo = 'G',           ///< runs the group
    kRunning = 'R',      ///< this case is using the device
    kHostWork = 'H',     ///< none is
    kProgress = 'M',     ///< its launch is moving: the text has the numbers of a LaunchProgress
    kFinished = 'F',     ///< this case's Result
    kDone = 'D',         ///< the group is over
    kStickyError = 'P',  ///< it is over, and the worker is leaving
    kRefused = 'I',      ///< the text is an InputError's message, which ends the sweep
    kCannotWrite = 'W',  ///< the same for a WriteError
    kThrew = 'T',        ///< the text is any other exception's message, and the worker is leaving
  };

  Kind kind;
  size_t index = 0;
  std::string text;

  static Message decode(std::string_view line);
  void send(const Channel& channel) const;
};

/// The worker's side: answers requests until the channel closes or the device has a sticky error.
void serve(Channel& channel, const WorkerTasks& tasks);

}  // namespace fmha
