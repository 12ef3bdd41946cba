#include "run/job/workspaces.hpp"

#include <fmt/core.h>

#include <utility>

#include "check/tensors.hpp"

namespace fmha {

Workspaces::Workspaces(Device& device, std::vector<Workspace> descriptions) : descriptions_(std::move(descriptions)) {
  for (Workspace& workspace : descriptions_) {
    buffers_.emplace_back(device, workspace.name, workspace.bytes);
    if (workspace.start != Workspace::Start::kAnything) workspace.contents.resize(workspace.bytes);
  }
}

Bindings Workspaces::added_to(Bindings tensors) const {
  for (const DeviceBuffer& buffer : buffers_) tensors[buffer.name()] = buffer.address();
  return tensors;
}

void Workspaces::reset() {
  for (size_t i = 0; i < buffers_.size(); ++i) {
    if (buffers_[i].bytes() == 0) continue;
    if (descriptions_[i].start == Workspace::Start::kAnything)
      buffers_[i].fill(kPoison);
    else
      buffers_[i].upload(descriptions_[i].contents);
  }
}

void Workspaces::inspect(std::vector<Finding>& findings) {
  for (size_t i = 0; i < buffers_.size(); ++i) {
    const Workspace& workspace = descriptions_[i];
    if (auto finding = buffers_[i].inspect_guards()) findings.push_back(std::move(*finding));
    if (workspace.start == Workspace::Start::kAnything) continue;
    if (const auto offset = buffers_[i].first_difference(workspace.contents))
      findings.push_back(
          {.kind = "workspace-not-restored",
           .message = fmt::format("the kernel left byte {} of '{}' changed, and the next call needs {}", *offset,
                                  workspace.name, workspace.start == Workspace::Start::kZero ? "zero" : "the table")});
  }
}

}  // namespace fmha
