#pragma once

#include <span>
#include <vector>

#include "prediction/replay/memory_system.hpp"

namespace fmha::prediction {

/// What the card has, beyond its warps.
struct Card {
  std::vector<Sm> sms;
  MemorySystem memory;
  std::vector<Phase> flags;
  std::vector<int> woken;  ///< warps whose phase has just ended
};

/// Books the units that an instruction uses, and sets the times at which its results arrive.
class Executor {
 public:
  Executor(const Placement& placement, const Parameters& parameters, Card& card, std::vector<WarpHistory>& history)
      : placement_(placement), parameters_(parameters), card_(card), history_(history) {}

  /// For instructions that have events, a scoreboard, or more to do than to occupy a pipe.
  void execute(WarpState& warp, const SassInstruction& instruction, std::span<const Event> events, double now);

 private:
  /// When an instruction has read its registers, and when it has written them.
  struct Ends {
    double read;
    double written;
    Cause cause = Cause::kArithmetic;
  };

  void run_instruction(WarpState& warp, const SassInstruction& instruction, double now, Ends& ends);
  void run_wgmma(WarpState& warp, const SassInstruction& instruction, double now);
  void run_event(WarpState& warp, const SassInstruction& instruction, const Event& event, double now, Ends& ends);
  void access_shared(WarpState& warp, double wavefronts, double latency, double now, Ends& ends) const;
  void access_local(WarpState& warp, const SassInstruction& instruction, double now, Ends& ends);
  double load(WarpState& warp, const Event& event, double now, Ends& ends);
  void store(WarpState& warp, const Event& event, double now, Ends& ends);
  void load_in_bulk(WarpState& warp, const Event& event, double now);
  void store_in_bulk(WarpState& warp, const Event& event, double now);
  void run_tmem_mma(WarpState& warp, const Event& event, double now);
  void await(WarpState& warp, const SassInstruction& instruction, const Event& event, double now, Ends& ends);
  void signal(WarpState& warp, const Event& event, double now);

  double tensor_map_ready(Sm& sm, double now) const;
  double port_cycles(const Event& event, double bytes_per_cycle) const;
  Sm& sm_of(const WarpState& warp, int rank);
  Phase& phase_of(WarpState& warp, const Event& event);
  void note_work(const WarpState& warp, const Work& work);

  const Placement& placement_;
  const Parameters& parameters_;
  Card& card_;
  std::vector<WarpHistory>& history_;
};

}  // namespace fmha::prediction
