#pragma once

#include <memory>
#include <set>
#include <string>

#include "candidates/builtin/family.hpp"
#include "candidates/candidate.hpp"

namespace fmha {

/// The family, compiled from `sources`.
std::shared_ptr<const Candidate> builtin_candidate(const Family& family, std::shared_ptr<const SourceFiles> sources);

/// The tuning axes that any family has.
std::set<std::string> family_axes();

}  // namespace fmha
