#pragma once

#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "core/text.hpp"

namespace fmha {

/// The command that pip installs sets this to the folders of Python's package `nvidia`, with colons between them.
inline constexpr const char* kNvidiaWheelsVariable = "FMHA_NVIDIA_WHEELS";

/// Where NVIDIA's wheels would have `folder`, such as "cu13/lib". There are none unless pip installed the program.
inline std::vector<std::string> nvidia_wheel_folders(std::string_view folder) {
  const char* packages = std::getenv(kNvidiaWheelsVariable);
  if (packages == nullptr || *packages == '\0') return {};
  std::vector<std::string> folders = split(packages, ':');
  for (std::string& package : folders) package.append("/").append(folder);
  return folders;
}

}  // namespace fmha
