#pragma once

#include <string>
#include <string_view>

namespace fmha {

struct AssembledKernel {
  std::string cubin;
  int line_offset = 0;  ///< by which the cubin's line numbers exceed those of the PTX
};

/// One entry of a module, as ptxas assembles it, through the disk cache. Throws CompileError, or EnvironmentError where
/// there is no NVRTC.
AssembledKernel assemble(const std::string& ptx, std::string_view entry, int arch);

}  // namespace fmha
