#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sim/hazards/shadow_memory.hpp"
#include "sim/machine/events.hpp"
#include "sim/machine/paths.hpp"

namespace fmha::sim {

/// PTX ISA, "mbarrier". A phase completes when no arrival and no byte is pending.
class Mbarrier {
 public:
  static constexpr uint32_t kBytes = 8;

  /// Says where the barrier lies and, given the pc of its `init`, where that is in the source.
  using Namer = std::function<std::string(uint32_t init_pc)>;

  Mbarrier(Namer namer, Agent agent, HazardLog& log) : namer_(std::move(namer)), agent_(agent), log_(&log) {}

  void init(uint32_t arrivals, const Access& by);
  /// `fence.mbarrier_init`
  void publish(const Access& by);
  /// Reports a use that is not ordered after `init`.
  void check_published(const Access& by) const;

  void arrive(uint32_t count, const Access& by);
  /// `mbarrier.arrive_drop`: later phases expect fewer.
  void drop(uint32_t count);
  /// `cp.async.mbarrier.arrive` without `.noinc`: this phase expects more.
  void add_pending(uint32_t count) { pending_ += count; }
  void expect_bytes(uint32_t bytes);
  void complete_bytes(uint32_t bytes, const VectorClock& after, Actor actor);

  /// Since `init`.
  uint32_t phase() const { return completions_ - completions_at_init_; }
  /// Of a copy that completes on the current phase.
  Epoch copy_epoch() const { return {agent_, completions_ + 1}; }
  BarrierPhase open_phase() const { return {BarrierPhase::Kind::kMbarrier, agent_, completions_ + 1}; }
  BarrierPhase completed_phase() const { return {BarrierPhase::Kind::kMbarrier, agent_, completions_}; }
  /// What a wait that succeeds now comes after.
  const VectorClock& observe(Actor waiter);
  /// Until the current phase completes.
  Wait wait() const;

  std::string name() const { return namer_(init_actor_.pc); }
  /// "phase 3 (parity 1), which has seen 0 of 1 arrivals and 0 of 0 bytes"
  std::string state() const;

 private:
  struct Arriver {
    Actor actor;
    Epoch epoch;
  };

  void note_arriver(const Access& by);
  void complete_phase_if_due();
  Stall stall() const;

  Namer namer_;
  Agent agent_;
  HazardLog* log_;

  uint32_t expected_ = 0;
  uint32_t pending_ = 0;
  int64_t expected_bytes_ = 0;  ///< in this phase
  int64_t completed_bytes_ = 0;
  uint32_t completions_ = 0;
  uint32_t completions_at_init_ = 0;

  VectorClock arriving_;
  VectorClock completed_;
  Epoch init_epoch_;
  Actor init_actor_;
  std::vector<Epoch> init_fences_;  ///< the first of each warp since `init`
  std::optional<Actor> last_arrival_;
  std::vector<Arriver> arrivers_;       ///< each warp once
  std::vector<Arriver> last_arrivers_;  ///< of the phase before
  uint32_t observed_phase_ = 0;
};

}  // namespace fmha::sim
