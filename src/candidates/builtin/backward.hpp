#pragma once

#include "candidates/builtin/family.hpp"

namespace fmha {

Family sm80_backward();
Family sm90_backward();
Family sm100_backward();

}  // namespace fmha
