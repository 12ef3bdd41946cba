#pragma once

#include <optional>
#include <string>

#include "device/device.hpp"

// The user's disk cache. Where that cannot be written, this process and the workers that it forks keep their kernels in
// memory, and a note on standard error says so once. From any thread.
namespace fmha {

std::optional<CompiledKernel> find_cached(const std::string& key);
void store_cached(const std::string& key, const CompiledKernel& kernel);

}  // namespace fmha
