#pragma once

#include <cstdint>

#include "sim/decode/decoder.hpp"

namespace fmha::sim {

/// `statement` indexes the function's statements; the program's builder turns it into a pc.
void emit_branch(Decoder& decoder, uint32_t statement);

}  // namespace fmha::sim
