#pragma once

#include "candidates/builtin/family.hpp"

namespace fmha {

Family sm100_decode();

}  // namespace fmha
