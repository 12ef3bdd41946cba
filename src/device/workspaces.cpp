#include "device/workspaces.hpp"

#include <fmt/core.h>

#include "core/dtype.hpp"

namespace fmha {
namespace {

/// Filled up with zeros.
std::span<const std::byte> contents_of(Workspace& workspace) {
  workspace.contents.resize(workspace.bytes);
  return workspace.contents;
}

}  // namespace

Workspaces::Workspaces(Device& device, std::vector<Workspace> descriptions)
    : descriptions_(std::move(descriptions)), buffers_(device) {
  for (const Workspace& workspace : descriptions_) buffers_.add(workspace.name, workspace.bytes);
}

void Workspaces::reset() {
  for (Workspace& workspace : descriptions_) {
    if (workspace.bytes == 0) continue;
    DeviceBuffer& buffer = buffers_.at(workspace.name);
    if (workspace.start == Workspace::Start::kContents)
      buffer.upload(contents_of(workspace));
    else
      buffer.fill(workspace.start == Workspace::Start::kZero ? std::byte{0} : kPoison);
  }
}

Workspaces::Leftovers Workspaces::leftovers() {
  Leftovers found;
  for (Workspace& workspace : descriptions_) {
    const DeviceBuffer& buffer = buffers_.at(workspace.name);
    if (workspace.start != Workspace::Start::kZero || !buffer.first_difference(contents_of(workspace))) continue;
    buffer.download(found[workspace.name] = std::vector<std::byte>(workspace.bytes));
  }
  return found;
}

bool Workspaces::restore(const Leftovers& leftovers) {
  bool has_any = false;
  for (const Workspace& workspace : descriptions_)
    if (const auto found = leftovers.find(workspace.name);
        found != leftovers.end() && std::ssize(found->second) == workspace.bytes) {
      buffers_.at(workspace.name).upload(found->second);
      has_any = true;
    }
  return has_any;
}

void Workspaces::inspect(std::vector<Finding>& findings) {
  inspect_guards(findings);
  for (Workspace& workspace : descriptions_) {
    if (workspace.start != Workspace::Start::kContents) continue;
    if (const auto offset = buffers_.at(workspace.name).first_difference(contents_of(workspace)))
      findings.push_back(
          {.kind = "workspace-not-restored",
           .message = fmt::format("the kernel left byte {} of '{}' changed, and the next call needs the table", *offset,
                                  workspace.name)});
  }
}

}  // namespace fmha
