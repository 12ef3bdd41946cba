#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

namespace fmha::exec {

/// The stand-in, under the names of NVIDIA's libraries. Once these are loaded, nothing loads NVIDIA's by those names.
inline constexpr std::array<std::string_view, 3> kStandInLibraries{"libcuda.so.1", "libcudart.so.12",
                                                                   "libcudart.so.13"};
/// The folder beside them that goes on Python's path.
inline constexpr std::string_view kPythonHooks = "python";

/// It holds those.
std::optional<std::string> find_runtime_folder();
/// The same, or else throws EnvironmentError.
std::string runtime_folder();

}  // namespace fmha::exec
