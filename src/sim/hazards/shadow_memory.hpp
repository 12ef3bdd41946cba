#pragma once

#include <cstdint>
#include <functional>
#include <memory_resource>
#include <string>
#include <string_view>
#include <vector>

#include "sim/hazards/hazard.hpp"
#include "sim/hazards/vector_clock.hpp"

namespace fmha::sim {

/// How memory is reached, which decides what an access may conflict with.
enum class Route : uint8_t {
  kPlain,       ///< a thread's load or store
  kStrong,      ///< an atomic, volatile or scoped access: two of these never race
  kAsyncCopy,   ///< `cp.async` and `st.async`
  kAsyncProxy,  ///< TMA and the tensor cores, which see a thread's stores only through a proxy fence
};

/// The writes that some reads saw, so that the same reads by another warp can be checked without looking again.
class WritesSeen {
 public:
  void add(Epoch epoch, bool needs_proxy_fence);
  void clear() { writes_.clear(); }
  bool are_all_before(const VectorClock& clock) const;

 private:
  struct Write {
    Epoch epoch;
    bool needs_proxy_fence;
  };

  std::vector<Write> writes_;
};

struct Access {
  const VectorClock* after;  ///< what happens before it
  Epoch epoch;               ///< what must be waited for to come after it
  Actor actor;
  Route route = Route::kPlain;
  WritesSeen* writes_seen = nullptr;
  const VectorClock* after_for_all_lanes = nullptr;  ///< if that is less, as only some lanes have waited
  bool is_wide = false;                              ///< by several lanes, each for itself
  bool is_remote = false;                            ///< to another CTA's memory
};

/// Which bytes of an access hold data that nothing wrote, and the instruction that first read that data.
struct Undefined {
  uint32_t bytes = 0;  ///< a bit for each byte
  uint32_t origin_pc = 0;
};

/// Finds races by happens-before, and tracks undefined bytes. An access lies within one aligned chunk of 16 bytes.
class ShadowMemory {
 public:
  static constexpr uint32_t kChunkBytes = 16;
  using Namer = std::function<std::string(uint32_t offset)>;

  /// With no bytes, it checks nothing.
  ShadowMemory(uint32_t bytes, HazardLog& log, Namer namer, std::pmr::memory_resource* arena);

  Undefined read(uint32_t offset, uint32_t bytes, const Access& access);
  /// `changes_value` is false for a store of what is there already: compilers let several warps store one value.
  void write(uint32_t offset, uint32_t bytes, const Access& access, Undefined data = {}, bool changes_value = true);

 private:
  struct Record {
    uint32_t count;
    Agent agent;
    uint16_t bytes;  ///< those for which it is the last write, or its agent's last read since
    Actor actor;
    Route route;
    bool is_write;
    bool is_wide;
    bool is_remote;

    Epoch epoch() const { return {agent, count}; }
  };

  struct Chunk {
    std::pmr::vector<Record> records;
    uint16_t undefined = 0xffff;
    uint16_t never_written = 0xffff;
    uint32_t origin_pc = 0;
  };

  void check_read(const Record& write, uint32_t offset, const Access& access);
  void check_fences(const Record& earlier, uint32_t offset, const Access& access, bool is_write);
  void report_race(const Record& earlier, uint32_t offset, const Access& access, bool is_write, Harm harm = Harm::kReal,
                   std::string_view why = "");

  std::pmr::vector<Chunk> chunks_;
  HazardLog& log_;
  Namer namer_;
};

}  // namespace fmha::sim
