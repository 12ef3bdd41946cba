#pragma once

#include <string>
#include <string_view>

namespace fmha::exec {

/// The stand-in for NVIDIA's runtime.
inline constexpr std::string_view kRuntimeLibrary = "libfmha_cudart.so";

/// It holds that library, and links to it under the names of NVIDIA's. Throws EnvironmentError.
std::string runtime_folder();

}  // namespace fmha::exec
