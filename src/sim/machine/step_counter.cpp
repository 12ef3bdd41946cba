#include "sim/machine/step_counter.hpp"

namespace fmha::sim {

void StepCounter::visit(uint64_t address) {
  const uint64_t word = address / sizeof(uint32_t);
  const uint64_t bit = uint64_t{1} << word % 64;
  uint64_t& bits = visited_[word / 64];
  if ((bits & bit) != 0) return;
  bits |= bit;
  made_progress_ = true;
  restart_limit();
}

}  // namespace fmha::sim
