#pragma once

#include <string>
#include <vector>

#include "device/compile/compiler.hpp"

namespace fmha {

/// Tells one build of NVRTC from another, for cache keys.
std::string nvrtc_identity();

/// The options for a target and a set of defines.
std::vector<std::string> nvrtc_options(const KernelSource& source, int arch);

/// Fills in the PTX, the cubin and the log. Throws CompileError.
CompiledKernel run_nvrtc(const std::string& name, const std::string& text, const SourceFiles& headers,
                         const std::vector<std::string>& options);

}  // namespace fmha
