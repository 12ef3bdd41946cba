#pragma once

#include "candidates/builtin/family.hpp"

namespace fmha {

Family sm90_prefill();

}  // namespace fmha
