#pragma once

#include "prediction/replay/state.hpp"

namespace fmha::prediction {

/// The share of the L2 and of the memory that the recorded SMs have.
class MemorySystem {
 public:
  MemorySystem(const Recording& recording, const Parameters& parameters, const Conditions& conditions);

  /// When `bytes` arrive that have passed the SM's port by `through_port`.
  double read(double now, double through_port, const Event& event, double bytes);
  /// When the L2 has taken the event's bytes.
  double write(double now, double through_port, const Event& event);
  /// When the L2 has taken or given bytes of local memory.
  double spill(double now, double bytes, bool is_store);

  const Port& l2() const { return l2_; }
  const Port& memory() const { return memory_; }

 private:
  /// These book the L2 and the memory, and return when the work is done.
  double through_l2(double now, double bytes, double gbps);
  double transfer(double now, double bytes, double gbps, bool is_write);

  const Parameters& parameters_;
  const std::vector<BufferTraffic>& buffers_;
  double cycles_per_byte_at_1_gbps_;
  double shared_miss_share_;
  Port l2_;
  Port memory_;
  double memory_load_ = 0;  ///< the share of the time just before `load_time_` for which the memory was busy
  double write_load_ = 0;   ///< the part of that which was writes
  double load_time_ = 0;
};

}  // namespace fmha::prediction
