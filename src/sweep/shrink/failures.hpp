#pragma once

#include "candidates/registry/registry.hpp"
#include "run/options.hpp"
#include "sweep/session.hpp"

namespace fmha {

/// Gives the first failure of each kind in `report` the command of its smallest failing case.
/// Ctrl-C keeps the smallest so far.
void shrink_failures(Report& report, const Registry& registry, RunOptions options, SessionOptions where);

}  // namespace fmha
