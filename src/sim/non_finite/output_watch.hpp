#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "sim/launch/recorder.hpp"
#include "sim/machine/undo_log.hpp"
#include "sim/observers/watcher.hpp"
#include "sim/provenance/value_type.hpp"

namespace fmha::sim {

/// Notices a NaN or an infinity that one launch stores to global memory. Following every value to its source is slow,
/// so that is left to a replay, for which this keeps what the launch overwrites.
class OutputWatch final : public Watcher {
 public:
  explicit OutputWatch(GlobalMemory& memory) : undo_(memory) {}

  std::unique_ptr<Observer> observe(const Grid& grid, uint64_t cluster_index) override;
  void collect(const Grid& grid, uint64_t cluster_index, std::unique_ptr<Observer> observer) override;

  /// After the launch has completed. Memory is left as it was.
  void report(const Grid& grid, LaunchLog& log);

 private:
  UndoLog undo_;
  Finiteness worst_ = Finiteness::kMinusInfinity;  ///< which is the LSE of a row with no keys, and so no mistake
  std::optional<uint64_t> cluster_;                ///< the first to store that
};

}  // namespace fmha::sim
