#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "prediction/recording.hpp"
#include "sim/machine/events.hpp"
#include "sim/machine/grid.hpp"
#include "sim/machine/undo_log.hpp"
#include "sim/timing/first_reads.hpp"
#include "sim/timing/footprint.hpp"
#include "sim/timing/timed_code.hpp"

namespace fmha::sim {

/// What the tracers of one launch share.
struct SharedTrace {
  /// About how long the simulator and the replay take, in plain instructions. Past `max_work` a sample is abandoned.
  std::atomic<int64_t> work = 0;
  int64_t max_work = 0;
  std::atomic<bool> waits_for_others = false;  ///< a sample's cluster keeps polling a flag
  UndoLog* undo = nullptr;                     ///< for a sample, which may be tried again

  // Only instructions that run one at a time among all clusters use these.
  std::unordered_map<uint64_t, uint32_t> last_writes;  ///< of each flag's address
  uint32_t flag_writes = 0;
};

/// Notes each warp's path through the PTX, and what its instructions ask of the memories and the barriers.
class ClusterTracer final : public Observer {
 public:
  struct WarpTrace {
    std::vector<uint32_t> path;
    std::vector<prediction::Event> events;
    uint32_t pc_in_hand = kNoPc;  ///< of the instruction whose events are coming in
    bool has_events = false;
    uint32_t last_flag = ~uint32_t{0};
    int polls = 0;
    uint64_t last_atomic = 0;  ///< its address
    int64_t since_atomic = 0;  ///< instructions
  };

  ClusterTracer(const Grid& grid, const TimedCode& code, SharedTrace& shared);

  using Observer::on;
  void on(const Warp& warp, InstructionRetired) override;
  void on(const Warp& warp, MemoryRead read) override;
  void on(const Warp& warp, MemoryWrite write) override;
  void on(const Warp& warp, GlobalStoring store) override;
  void on(const Warp& warp, LanesAccessed access) override;
  void on(const Warp& warp, BulkCopied copy) override;
  void on(const Warp& warp, BarrierSignalled signal) override;
  void on(const Warp& warp, BarrierAwaited await) override;
  void on(const Warp& warp, MmaComputed mma) override;

  /// Adds the work that it has not yet told `SharedTrace` of.
  void flush_work();

  std::vector<WarpTrace> warps;
  std::vector<int> signals;                    ///< by phase
  std::vector<prediction::BufferUse> buffers;  ///< which the events' `buffer` counts, for now
  std::map<uint64_t, Opening> first_reads;     ///< by the buffer's address
  SectorSet touched;
  std::unordered_map<uint64_t, uint32_t> boxes;  ///< the bytes of bulk copies, by their first address
  std::map<uint32_t, prediction::BankUse> banks;

 private:
  WarpTrace& enter(const Warp& warp);
  void add(const Warp& warp, prediction::Event event);
  TimedCode::Role role_of(const Warp& warp) const;
  uint32_t phase_of(const BarrierPhase& phase);
  int count_wavefronts(const Warp& warp, const LaneAccess& lanes);
  void note_buffer(const Warp& warp, prediction::Event& event, uint64_t address, bool is_write);
  prediction::Event global_event(const Warp& warp, prediction::Event::Kind kind, uint32_t written_lane_bytes);
  void access_global(const Warp& warp, const LaneAccess& lanes);
  void await_flag(const Warp& warp, uint64_t address);
  void note_atomic(WarpTrace& trace, uint64_t address);
  void note_poll(WarpTrace& trace);

  const Grid& grid_;
  const TimedCode& code_;
  SharedTrace& shared_;
  size_t warps_in_cta_;
  std::unordered_map<uint64_t, uint32_t> phases_;
  std::vector<uint64_t> addresses_;  ///< in global memory, of the instruction in hand
  int64_t shared_bytes_ = 0;         ///< that it has written
  int64_t work_ = 0;
  std::optional<UndoLog::Keeper> undo_;
};

}  // namespace fmha::sim
