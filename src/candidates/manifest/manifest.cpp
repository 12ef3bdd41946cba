#include "candidates/manifest/manifest.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

namespace fmha {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxWorkspaceBytes = int64_t{1} << 40;

std::vector<std::string> launch_keys() {
  return {"source", "entry", "defines", "grid", "block", "cluster", "shared_bytes", "dependent", "args"};
}

/// A launch's own keys, and behind them those at the manifest's top.
struct LaunchNodes {
  const JsonNode& own;
  const JsonNode& shared;

  const JsonNode* find(std::string_view key) const {
    return own.find(key) != nullptr ? own.find(key) : shared.find(key);
  }
  const JsonNode& at(std::string_view key) const { return find(key) != nullptr ? *find(key) : own.at(key); }
};

/// A number, or a list of up to three.
Dim3 read_dims(const JsonNode& node) {
  Dim3 dims{1, 1, 1};
  const std::vector<JsonNode> sizes = node.kind == JsonNode::Kind::kList ? node.items() : std::vector{node};
  if (sizes.empty() || sizes.size() > dims.size()) node.fail("expected one to three sizes: [x, y, z]");
  for (size_t i = 0; i < sizes.size(); ++i) dims.at(i) = static_cast<uint32_t>(sizes[i].integer(1));
  return dims;
}

KernelSource read_source(const LaunchNodes& launch, const fs::path& folder) {
  const JsonNode& source = launch.at("source");
  KernelSource kernel{.path = (folder / source.scalar()).lexically_normal(), .entry = launch.at("entry").scalar()};
  if (std::error_code ignored; !fs::is_regular_file(kernel.path, ignored))
    source.fail(fmt::format("there is no file {}; a source is relative to its manifest", kernel.path));
  if (const JsonNode* defines = launch.find("defines"))
    for (const JsonNode& define : defines->members()) {
      const std::string& text = define.scalar();
      kernel.defines[define.key] = text == "true" ? "1" : text == "false" ? "0" : text;
    }
  return kernel;
}

Launch read_launch(const LaunchNodes& nodes, const fs::path& folder, const std::vector<std::string>& buffers,
                   std::vector<StoredValue>& stored) {
  Launch launch{.kernel = read_source(nodes, folder),
                .shape = {read_dims(nodes.at("grid")), read_dims(nodes.at("block"))}};
  if (const JsonNode* cluster = nodes.find("cluster")) launch.shape.cluster = read_dims(*cluster);
  if (const JsonNode* bytes = nodes.find("shared_bytes"))
    launch.shape.shared_bytes = static_cast<uint32_t>(bytes->integer(0));
  if (const JsonNode* dependent = nodes.find("dependent")) launch.shape.is_dependent = dependent->setting().is_on();
  if (const JsonNode* args = nodes.find("args"))
    for (const JsonNode& argument : args->items()) launch.arguments.push_back(read_argument(argument, buffers, stored));
  return launch;
}

/// A size, or {"bytes": N, "start": "zero"}.
Workspace read_workspace(const JsonNode& node) {
  if (node.kind != JsonNode::Kind::kObject) return {.name = node.key, .bytes = node.integer(0, kMaxWorkspaceBytes)};
  node.allow_only({"bytes", "start"});
  Workspace workspace{.name = node.key, .bytes = node.at("bytes").integer(0, kMaxWorkspaceBytes)};
  if (const JsonNode* start = node.find("start");
      start != nullptr && start->setting().parse_choice(start->scalar(), {"anything", "zero"}) == 1)
    workspace.start = Workspace::Start::kZero;
  return workspace;
}

}  // namespace

std::vector<std::string> manifest_keys() {
  std::vector<std::string> keys = launch_keys();
  keys.insert(keys.end(), {"name", "workspaces", "launches"});
  return keys;
}

Manifest parse_manifest(std::string_view bytes, const std::string& path, const std::vector<std::string>& tensors) {
  return read_manifest(parse_json(bytes, path), path, tensors);
}

Manifest read_manifest(const JsonNode& root, const std::string& path, const std::vector<std::string>& tensors) {
  root.allow_only(manifest_keys());
  Manifest manifest;
  Plan& plan = manifest.plan;
  std::vector<std::string> buffers = tensors;
  if (const JsonNode* workspaces = root.find("workspaces")) {
    constexpr size_t kMaxWorkspaces = 1024;
    if (workspaces->members().size() > kMaxWorkspaces)
      workspaces->fail(fmt::format("there are more than the limit of {}: put several in one", kMaxWorkspaces));
    for (const JsonNode& node : workspaces->members()) {
      if (std::ranges::count(buffers, node.key) > 0) node.fail("there is a tensor of this name too");
      plan.workspaces.push_back(read_workspace(node));
      buffers.push_back(node.key);
    }
  }

  const fs::path folder = fs::absolute(path).parent_path();
  const JsonNode* launches = root.find("launches");
  if (launches == nullptr) {
    plan.launches.push_back(read_launch({root, root}, folder, buffers, manifest.stored));
    return manifest;
  }
  if (launches->items().empty()) launches->fail("the list of launches is empty");
  for (const JsonNode& node : launches->items()) {
    node.allow_only(launch_keys());
    plan.launches.push_back(read_launch({node, root}, folder, buffers, manifest.stored));
  }
  return manifest;
}

}  // namespace fmha
