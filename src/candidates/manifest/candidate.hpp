#pragma once

#include <memory>
#include <optional>
#include <string>

#include "candidates/candidate.hpp"

namespace fmha {

/// A manifest whose numbers are expressions over the problem (docs/manifests.md). Throws InputError.
std::shared_ptr<const Candidate> manifest_candidate(std::string request, const std::string& path);

/// Its "name", if it has one.
std::optional<std::string> name_in_manifest(const std::string& path);

}  // namespace fmha
