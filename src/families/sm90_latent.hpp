#pragma once

#include "families/family.hpp"

namespace fmha {

Family sm90_latent();

}  // namespace fmha
