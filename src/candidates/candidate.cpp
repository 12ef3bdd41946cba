#include "candidates/candidate.hpp"

#include "core/text.hpp"

namespace fmha {

OrUnsupported<Alternatives> Candidate::prepare(const Problem& problem, const Tuning& requested,
                                               const Declarations& added, Device& device) const {
  if (std::optional<Unsupported> why = attach(device)) return *why;
  if (std::optional<Unsupported> why = check_features(problem)) return *why;
  return prepare_supported(problem, requested, added, device);
}

std::optional<Unsupported> Candidate::check_features(const Problem& problem) const {
  const Features lacking = Features::of(problem) - features();
  return lacking.empty() ? std::nullopt : std::optional(refuse(lacking));
}

Unsupported Candidate::refuse(const Features& lacking) const {
  return unsupported("it does not declare that it supports {}", join(lacking.words(), ", "));
}

}  // namespace fmha
