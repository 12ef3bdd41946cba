#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "candidates/manifest/arguments.hpp"
#include "config/json_node.hpp"
#include "device/plan.hpp"

namespace fmha {

struct Manifest {
  Plan plan;
  std::vector<StoredValue> stored;
};

/// The launches that a manifest describes (docs/manifests.md). Sources are relative to the folder of `path`.
/// `tensors` names the buffers that exist besides the manifest's own workspaces. Throws InputError, naming the key.
Manifest read_manifest(const JsonNode& root, const std::string& path, const std::vector<std::string>& tensors);
Manifest parse_manifest(std::string_view bytes, const std::string& path, const std::vector<std::string>& tensors);

/// Those that its top may have.
std::vector<std::string> manifest_keys();

}  // namespace fmha
