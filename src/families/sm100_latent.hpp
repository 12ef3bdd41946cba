#pragma once

#include "families/family.hpp"

namespace fmha {

Family sm100_latent();

}  // namespace fmha
