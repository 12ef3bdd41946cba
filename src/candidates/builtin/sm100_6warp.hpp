#pragma once

#include "candidates/builtin/family.hpp"

namespace fmha {

Family sm100_6warp();
/// The same pipeline on block-scaled MMAs.
Family sm100_mxfp8();

}  // namespace fmha
