#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "device/compile/compiler.hpp"

namespace fmha {

/// Tells one build of NVRTC from another, for cache keys.
std::string nvrtc_identity(int arch);

/// Where the headers that come with NVRTC lie.
std::filesystem::path toolkit_headers(int arch);

/// The options for a target and a set of defines.
std::vector<std::string> nvrtc_options(const KernelSource& source, int arch);

struct NvrtcInput {
  int arch = 0;
  std::string name;
  std::string text;
  SourceFiles headers;  ///< these go before files on the disk
  std::vector<std::string> options;
};

/// Fills in the PTX, the cubin and the log. Throws CompileError.
CompiledKernel run_nvrtc(const NvrtcInput& input);
/// The same, and the headers that the compiler says it read: by absolute path if they are on the disk.
CompiledKernel run_nvrtc(NvrtcInput input, std::vector<std::string>& headers_read);

}  // namespace fmha
