#pragma once

#include <string>
#include <vector>

#include "sim/machine/program.hpp"

namespace fmha::sim {

/// A statement that the simulator cannot execute.
struct RefusedStatement {
  std::string mnemonic;
  std::string reason;
  int ptx_line = 0;
  ptx::SourceMap::Id location = ptx::SourceMap::kNowhere;
};

/// Why a warp stops at `reached`, and then all else that its module has and the simulator lacks, with the lines.
std::string describe_refusals(const RefusedStatement& reached, const std::vector<RefusedStatement>& all,
                              const Program& program);

}  // namespace fmha::sim
