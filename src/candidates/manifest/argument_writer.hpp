#pragma once

#include <nlohmann/json_fwd.hpp>

#include <vector>

#include "device/plan.hpp"

namespace fmha {

/// An entry of a manifest's "args" that reads back as this argument. A pointer to one of `workspaces` that holds a
/// table becomes the address of that table.
nlohmann::ordered_json manifest_entry(const Argument& argument, const std::vector<Workspace>& workspaces);

}  // namespace fmha
