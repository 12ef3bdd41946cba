#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "prediction/code/machine_code.hpp"

/// What the simulator hands to the timing model. It holds no times, so one recording serves any parameters.
namespace fmha::prediction {

/// What an instruction did that the machine code cannot tell.
struct Event {
  enum class Kind : uint8_t {
    // A replay keeps these in the order in which the simulator ran them.
    kAwait,
    kSignal,
    kBulkLoad,
    kBulkStore,
    kRemoteCopy,  ///< into another CTA's shared memory
    kTmemMma,
    // ptxas may move these.
    kShared,
    kTmemLoad,
    kTmemStore,
    kLoad,
    kStore,
    kAtomic,
    kAsyncCopy,
  };
  /// What a signal comes after, or what an await waits on.
  enum class Via : uint8_t {
    kMbarrier,
    kCtaBarrier,
    kClusterBarrier,
    kBulkCopy,
    kRemoteCopy,
    kAsyncCopies,
    kTmemMmas,
    kFlag
  };

  Kind kind = Kind::kShared;
  Via via = Via::kMbarrier;
  bool continues = false;  ///< it comes from the same instruction as the event before
  bool skips_l1 = false;
  bool reduces = false;  ///< a bulk store that adds
  bool has_shared_a = false;
  uint16_t buffer = 0;      ///< of global memory
  uint16_t ranks = 0;       ///< a bit for each CTA that it reaches
  uint16_t wavefronts = 0;  ///< cycles of shared memory or the L1; for a bulk copy, its lines of 128 bytes
  uint32_t position = 0;    ///< in the warp's path
  uint32_t pc = 0;
  uint32_t bytes = 0;  ///< a store's include the masks of partly written sectors
  /// The bytes that this cluster had not touched before, an MMA's columns, or the phase of a barrier or flag.
  uint32_t amount = 0;

  bool keeps_order() const { return kind <= Kind::kTmemMma; }
};

/// Consecutive instructions. The last one has the events.
struct Step {
  uint32_t first = 0;
  uint32_t end = 0;
  uint32_t first_event = 0;
  uint32_t events = 0;
};

/// All that one warp executes.
struct Script {
  std::vector<Step> steps;
  std::vector<Event> events;
};

struct RecordedCluster {
  uint64_t index = 0;
  std::vector<Script> warps;  ///< CTA after CTA
  std::vector<int> signals;   ///< how many each phase of its barriers waits for
};

/// How the recorded clusters use one buffer of global memory.
struct BufferUse {
  uint64_t address = 0;
  int64_t size_bytes = 0;
  int64_t distinct_bytes = 0;  ///< that any of them touches
  int64_t new_bytes = 0;       ///< the sum of what each touches
  double unmerged_share = 1;   ///< of the reads by a GPC's SMs, those that no other of them makes at the same time
  bool is_read = false;
  bool is_written = false;
};

/// Of one instruction that accesses shared memory.
struct BankUse {
  uint32_t pc = 0;
  int64_t wavefronts = 0;
  int64_t fewest = 0;
};

/// Where clusters run. A group is the SMs that share one cluster, or several where more than one fit.
struct Placement {
  int cluster_ctas = 1;
  int clusters_in_group = 1;
  int groups_in_gpc = 1;    ///< consecutive clusters fill one GPC before the next
  int groups_in_use = 1;    ///< on the whole card
  int recorded_groups = 1;  ///< a sample plays a card with only these, and with their share of the L2 and the memory
  double local_miss_share = 0;  ///< of the threads' local memory, for which the L1 has no room
  double rounds = 1;            ///< the launch has this many times the work that the recorded groups were given
  double scale = 1;             ///< the launch's work over the recorded work

  int slots() const { return recorded_groups * clusters_in_group; }
};

/// One launch.
struct Recording {
  std::shared_ptr<const MachineCode> code;
  std::function<std::pair<std::string, int>(uint32_t pc)> source_line;
  Placement placement;
  bool is_dependent = false;
  std::vector<RecordedCluster> clusters;  ///< in the order in which they start
  std::vector<BufferUse> buffers;
  std::vector<BankUse> banks;
  uint32_t flags = 0;  ///< writes to global memory that other clusters wait for
};

}  // namespace fmha::prediction
