#pragma once

#include "candidates/builtin/family.hpp"

namespace fmha {

Family sm100_6warp();

}  // namespace fmha
