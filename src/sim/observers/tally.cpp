#include "sim/observers/tally.hpp"

#include <string>
#include <utility>

namespace fmha::sim {
namespace {

constexpr auto kFields = std::to_array<std::pair<const char*, int64_t Tally::*>>({
    {"instructions", &Tally::instructions},
    {"mma_flops", &Tally::mma_flops},
    {"mma_flops_8bit", &Tally::mma_flops_8bit},
    {"global_read_bytes", &Tally::global_read_bytes},
    {"global_write_bytes", &Tally::global_write_bytes},
    {"shared_read_bytes", &Tally::shared_read_bytes},
    {"shared_write_bytes", &Tally::shared_write_bytes},
    {"tmem_read_bytes", &Tally::tmem_read_bytes},
    {"tmem_write_bytes", &Tally::tmem_write_bytes},
    {"ex2", &Tally::ex2},
});

}  // namespace

Tally& Tally::operator+=(const Tally& other) {
  for (const auto& [name, field] : kFields) this->*field += other.*field;
  mma_flops_4bit += other.mma_flops_4bit;
  for (size_t i = 0; i < pmevents.size(); ++i) pmevents[i] += other.pmevents[i];
  return *this;
}

Counters Tally::counters() const {
  Counters all;
  for (const auto& [name, field] : kFields) all[name] = this->*field;
  if (mma_flops_4bit != 0) all["mma_flops_4bit"] = mma_flops_4bit;
  for (size_t i = 0; i < pmevents.size(); ++i)
    if (pmevents[i] != 0) all["pmevent_" + std::to_string(i)] = pmevents[i];
  return all;
}

void TallyObserver::on(const Warp&, MemoryRead read) {
  switch (read.memory) {
    case Memory::kGlobal: tally.global_read_bytes += read.bytes; break;
    case Memory::kShared: tally.shared_read_bytes += read.bytes; break;
    case Memory::kTmem: tally.tmem_read_bytes += read.bytes; break;
  }
}

void TallyObserver::on(const Warp&, MemoryWrite write) {
  switch (write.memory) {
    case Memory::kGlobal: tally.global_write_bytes += write.bytes; break;
    case Memory::kShared: tally.shared_write_bytes += write.bytes; break;
    case Memory::kTmem: tally.tmem_write_bytes += write.bytes; break;
  }
}

void TallyObserver::on(const Warp&, MmaComputed mma) {
  tally.mma_flops += mma.flops;
  if (mma.operand_bits == 8) tally.mma_flops_8bit += mma.flops;
  if (mma.operand_bits == 4) tally.mma_flops_4bit += mma.flops;
}

}  // namespace fmha::sim
