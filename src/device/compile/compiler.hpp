#pragma once

#include <map>
#include <string>

#include "core/error.hpp"
#include "device/device.hpp"

namespace fmha {

/// The source does not compile; the message is the compiler's.
class CompileError : public Error {
 public:
  using Error::Error;
};

/// Source texts by include path, such as "ptx/wgmma.cuh".
using SourceFiles = std::map<std::string, std::string, std::less<>>;

/// The kernels/ folder, as built into the binary.
const SourceFiles& embedded_sources();

/// Compiles for a compute capability (90 means sm_90a) through the disk cache, from any thread.
/// `files` holds the source, unless its path is absolute, and what it may include.
/// Throws CompileError, or EnvironmentError where there is no NVRTC.
CompiledKernel compile(const KernelSource& source, int arch, const SourceFiles& files = embedded_sources());

/// Of the NVRTC that compiles for `arch`, such as "13.0". Throws EnvironmentError where there is none.
std::string nvrtc_version(int arch = 0);

}  // namespace fmha
