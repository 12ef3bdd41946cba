#pragma once

#include "sim/decode/decoder.hpp"

namespace fmha::sim {

/// A move of the whole slots of the sources decoded so far to those of the destinations, which ptxas makes free.
void emit_copy(Decoder& decoder);

}  // namespace fmha::sim
