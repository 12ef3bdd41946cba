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

void Workspaces::inspect(std::vector<Finding>& findings) {
  inspect_guards(findings);
  for (Workspace& workspace : descriptions_) {
    if (workspace.start == Workspace::Start::kAnything) continue;
    if (const auto offset = buffers_.at(workspace.name).first_difference(contents_of(workspace)))
      findings.push_back(
          {.kind = "workspace-not-restored",
           .message = fmt::format("the kernel left byte {} of '{}' changed, and the next call needs {}", *offset,
                                  workspace.name, workspace.start == Workspace::Start::kZero ? "zero" : "the table")});
  }
}

}  // namespace fmha
