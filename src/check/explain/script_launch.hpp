#pragma once

#include <memory>

#include "check/explain/conclusion.hpp"
#include "check/explain/recognition.hpp"

namespace fmha::explaining {

/// One launch of a script, whose problem nobody has described.
class ScriptLaunch {
 public:
  /// Follows the MMAs. `tensors` are those that the script had at the launch.
  ScriptLaunch(std::unique_ptr<Recording> recording, std::vector<ScriptTensor> tensors, ScriptFacts facts,
               sim::GlobalMemory& memory, bool has_completed);

  const Explanation& explanation() const { return explanation_; }
  /// Whether all that is left to check is an O that a later launch may write, as after split keys.
  bool awaits_output() const { return awaits_output_ && !explanation_.stage; }
  /// Explains the launch anew if that one wrote its O.
  bool take_output(const Recording& later, const std::vector<ScriptTensor>& tensors, sim::GlobalMemory& memory);

 private:
  void follow();
  void settle_mask();
  bool may_cap_logits() const;
  void conclude_with(const Output& output);

  std::unique_ptr<Recording> recording_;
  std::vector<ScriptTensor> tensors_;
  ScriptFacts facts_;
  TensorView queries_;
  TensorNames names_;
  Attention attention_;  ///< with a mask only if one was given
  Attention masked_;     ///< with the mask that P shows, if it is a usual one
  std::optional<Ledger> ledger_;
  std::string remarks_;  ///< on what was read off the kernel
  std::string mask_doubt_;
  bool awaits_output_ = false;
  Explanation explanation_;
};

}  // namespace fmha::explaining
