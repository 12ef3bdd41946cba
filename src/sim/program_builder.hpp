#pragma once

#include <string_view>

#include "sim/decode/storage.hpp"
#include "sim/machine/global_memory.hpp"
#include "sim/machine/program.hpp"
#include "sim/ptx/syntax.hpp"

namespace fmha::sim {

/// Allocates and initialises a module's global and constant variables.
GlobalAddresses place_globals(const ptx::Module& module, GlobalMemory& memory);

/// Decodes a kernel for a compute capability. An instruction that is not modelled faults when a warp reaches it.
/// Throws InputError if there is no such kernel, or it is too large.
Program build_program(const ptx::Module& module, std::string_view entry, const GlobalAddresses& globals, int arch);

}  // namespace fmha::sim
