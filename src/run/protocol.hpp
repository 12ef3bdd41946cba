#pragma once

#include <string>
#include <string_view>

#include "run/batch.hpp"
#include "run/worker.hpp"

namespace fmha {

/// A line between the parent and a worker: a letter, a number, a space and text.
struct Message {
  enum class Kind : char {
    kSurvey = 'S',    ///< asks for a Survey, and answers with one
    kOpen = 'O',      ///< asks to open the device named by the text, and answers once it is open
    kEntrant = 'E',   ///< adds a blank Result to the next batch
    kGo = 'G',        ///< runs the batch
    kRunning = 'R',   ///< this entrant is using the device
    kHostWork = 'H',  ///< none is
    kFinished = 'F',  ///< this entrant's Result
    kDone = 'D',      ///< the batch is over
    kSpoiled = 'P',   ///< it is over, and the worker is leaving
    kRefused = 'I',   ///< the text is an InputError's message, which ends the sweep
    kThrew = 'T',     ///< the text is any other exception's message, and the worker is leaving
  };

  Kind kind;
  size_t entrant = 0;
  std::string text;

  static Message decode(std::string_view line);
  void send(const Channel& channel) const;
};

/// The worker's side: answers requests until the channel closes or the device is spoiled.
void serve(Channel& channel, const WorkerTasks& tasks);

}  // namespace fmha
