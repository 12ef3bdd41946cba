#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/finding.hpp"

namespace fmha {

/// The stages of an attention kernel, in the order in which data passes through them.
enum class AttentionStage : uint8_t { kOperands, kScores, kProbabilities, kAccumulator, kOutput };

constexpr std::string_view name_of(AttentionStage stage) {
  switch (stage) {
    case AttentionStage::kOperands: return "operands";
    case AttentionStage::kScores: return "scores";
    case AttentionStage::kProbabilities: return "probabilities";
    case AttentionStage::kAccumulator: return "accumulator";
    case AttentionStage::kOutput: return "output";
  }
  return "";
}

/// What --explain found.
struct Explanation {
  std::optional<AttentionStage> stage;  ///< the first that is wrong; absent if none is, or if it cannot tell
  Site site;                            ///< the MMA that shows it, or the store of the output
  std::optional<Site> stored_at;        ///< what last wrote the wrong operand, if that lies in memory
  std::string message;
  std::vector<AttentionStage> right;  ///< those that were found right throughout
  std::string inputs;                 ///< a pattern's name, "file", or a script's tensors

  bool operator==(const Explanation&) const = default;
};

}  // namespace fmha
