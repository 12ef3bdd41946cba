#pragma once

#include "candidates/builtin/family.hpp"

namespace fmha {

// The two families that are built from sm80/attention.cu.

Family sm80_attention();
Family sm90_decode();

}  // namespace fmha
