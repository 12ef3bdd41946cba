#pragma once

#include <memory>
#include <vector>

#include "check/explain/script_launch.hpp"
#include "results/record.hpp"

namespace fmha::driver {

class Card;

/// Carries out `exec --explain` in the program's process.
class Explainer {
 public:
  /// What is to watch the next launch.
  sim::Watcher& start();
  /// After that launch. A wrong stage fails its result.
  void finish(Card& card, Result& result);

  /// What the script had in its variables when it last launched a kernel.
  std::vector<explaining::ScriptTensor> tensors;

 private:
  std::unique_ptr<explaining::Recording> recording_;
  std::unique_ptr<explaining::ScriptLaunch> waiting_;  ///< for a later launch to write its O
  Result result_of_waiting_;
};

/// Has Python fill `Explainer::tensors`. The card must not be locked: Python may free a tensor at any time.
void ask_for_tensors();

}  // namespace fmha::driver
