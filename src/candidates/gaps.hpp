#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "candidates/declarations.hpp"
#include "problem/problem.hpp"

namespace fmha {

/// What fills the room that a layout leaves over: unused slots and pages, and what lies between rows.
enum class Gaps : uint8_t { kNan, kZero };

/// In the program's own layouts.
bool has_gaps(const Problem& problem);
Gaps gaps_for(const Declarations& declares);
void fill_gaps(std::span<std::byte> bytes, Gaps gaps);

}  // namespace fmha
