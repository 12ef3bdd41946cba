#pragma once

#include <string_view>

#include "sim/decode/storage.hpp"

namespace fmha::sim {

/// How to compute a special register that never changes, such as `%tid.x`. Null for any other name.
Storage::Base special_register(std::string_view name);

}  // namespace fmha::sim
