#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "device/plan.hpp"

namespace fmha {

/// An entry of a manifest's "args" that reads back as this argument. A pointer to one of `workspaces` that holds a
/// table becomes the address of that table.
std::string manifest_entry(const Argument& argument, const std::vector<Workspace>& workspaces);

/// The items on lines of their own, two spaces in, between the two `brackets`.
std::string json_block(const std::vector<std::string>& items, std::string_view brackets);

}  // namespace fmha
