#pragma once

#include "device/compile/compiler.hpp"
#include "results/report.hpp"
#include "run/plugin.hpp"
#include "run/session.hpp"

namespace fmha {

/// Gives the first failure of each kind in `report` the command of its smallest failing case.
/// Ctrl-C keeps the smallest so far.
void shrink_failures(Report& report, RunOptions options, SessionOptions where, const SourceFiles& sources,
                     const Plugins& plugins);

}  // namespace fmha
