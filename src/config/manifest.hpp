#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "plan/plan.hpp"

namespace fmha {

/// The launches that a manifest describes (docs/manifests.md). Sources are relative to the folder of `path`.
/// `tensors` names the buffers that exist besides the manifest's own workspaces. Throws InputError, naming the key.
Plan parse_manifest(std::string_view bytes, const std::string& path, const std::vector<std::string>& tensors);

}  // namespace fmha
