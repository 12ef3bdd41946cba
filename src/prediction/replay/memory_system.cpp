#include "prediction/replay/memory_system.hpp"

#include <cmath>

namespace fmha::prediction {
namespace {

constexpr double kLineBytes = 128;
constexpr double kLoadWindowCycles = 1500;

double waves_of(const Recording& recording) {
  const Placement& placement = recording.placement;
  return std::max(1.0, placement.rounds * static_cast<double>(recording.clusters.size()) / placement.slots());
}

}  // namespace

MemorySystem::MemorySystem(const Recording& recording, const Parameters& parameters, const Conditions& conditions)
    : parameters_(parameters),
      buffers_(conditions.buffers),
      cycles_per_byte_at_1_gbps_(conditions.clock_mhz / 1e3 * recording.placement.scale / recording.placement.rounds),
      shared_miss_share_(parameters.shared_miss_share / std::sqrt(waves_of(recording))) {}

double MemorySystem::read(double now, double through_port, const Event& event, double bytes) {
  const Parameters& p = parameters_;
  const BufferTraffic& buffer = buffers_[event.buffer];
  // A GPC sends the L2 one request for a line that several of its SMs want.
  const double gbps = std::min(p.l2_shared_gbps, p.l2_gbps / (1 - p.merged_share * (1 - buffer.unmerged_share)));
  const double from_l2 = std::max(through_port, through_l2(now, bytes, gbps));
  if (buffer.is_scratch) return from_l2 + p.l2_latency + p.l2_far_cycles;
  if (event.amount == 0 || buffer.miss_share == 0) return from_l2 + p.l2_latency;

  const double from_memory = transfer(now, event.amount * buffer.miss_share, p.memory_gbps, /*is_write=*/false);
  const double latency = p.memory_latency + p.memory_load_cycles * std::min(1.0, memory_load_) +
                         p.write_back_cycles * std::min(1.0, write_load_) +
                         p.memory_tail_cycles * std::log2(std::max(1.0, event.amount / kLineBytes));
  // CTAs that read the same data at about the same time wait for the one that misses. Later waves start apart.
  const double waits = buffer.miss_share + (1 - buffer.miss_share) * shared_miss_share_;
  return std::max(from_l2, from_memory) + p.l2_latency + waits * latency;
}

double MemorySystem::write(double now, double through_port, const Event& event) {
  const double gbps = event.reduces ? parameters_.l2_sum_gbps : parameters_.l2_write_gbps;
  const double in_l2 = std::max(through_port, through_l2(now, event.bytes, gbps));
  const double bytes = event.amount * buffers_[event.buffer].miss_share;
  if (bytes == 0) return in_l2;
  // In a series of calls the L2 is full, so each new line pushes an old one out.
  return std::max(in_l2, transfer(now, bytes, parameters_.memory_write_gbps, /*is_write=*/true));
}

double MemorySystem::spill(double now, double bytes, bool is_store) {
  return through_l2(now, bytes, is_store ? parameters_.l2_write_gbps : parameters_.l2_gbps);
}

/// SMs start in step. As they drift apart, one's burst can use the time that another leaves idle.
double MemorySystem::through_l2(double now, double bytes, double gbps) {
  constexpr double kDrift = 0.02;
  const double slack = std::min(parameters_.l2_slack_cycles, kDrift * now);
  return std::max(now, l2_.take(now - slack, bytes * cycles_per_byte_at_1_gbps_ / gbps));
}

double MemorySystem::transfer(double now, double bytes, double gbps, bool is_write) {
  const double cycles = bytes * cycles_per_byte_at_1_gbps_ / gbps;
  const double kept = std::exp(std::min(0.0, load_time_ - now) / kLoadWindowCycles), added = cycles / kLoadWindowCycles;
  memory_load_ = memory_load_ * kept + added;
  write_load_ = write_load_ * kept + (is_write ? added : 0);
  load_time_ = std::max(load_time_, now);
  return memory_.take(now, cycles);
}

}  // namespace fmha::prediction
