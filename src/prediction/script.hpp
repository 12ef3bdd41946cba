#pragma once

#include <span>
#include <vector>

#include "prediction/code/alignment.hpp"
#include "prediction/recording.hpp"

namespace fmha::prediction {

/// Gives each event of a warp to the instruction of machine code that stands for it.
Script write_script(const MachineCode& code, std::span<const Visit> visits, std::vector<Event> events);

}  // namespace fmha::prediction
