#pragma once

#include "core/inspection.hpp"

namespace fmha::sim {

class Cta;

/// Adds a CTA's barriers, its tensor memory and the tiles of its shared memory to an inspection.
void view_memories(const Cta& cta, Inspection& inspection);

}  // namespace fmha::sim
