#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/inspection.hpp"
#include "sim/machine/grid.hpp"
#include "sim/observers/watcher.hpp"

namespace fmha::sim {

/// Records, for one launch, what a CTA holds at a visit of a source line.
class Inspector final : public Watcher {
 public:
  Inspector(const Grid& grid, InspectRequest request);

  const InspectRequest& request() const { return request_; }

  std::unique_ptr<Observer> observe(const Grid& grid, uint64_t cluster_index) override;
  void collect(const Grid& grid, uint64_t cluster_index, std::unique_ptr<Observer> observer) override;

  /// After the launch. If there is no record, it says why.
  Inspection take_result(bool has_completed);

 private:
  class ClusterInspector;

  std::string why_nothing(bool has_completed) const;

  const Grid& grid_;
  const InspectRequest request_;
  std::string path_;          ///< of the request's file, as the kernel has it
  std::vector<bool> counts_;  ///< by pc: whether executing it is a visit
  std::optional<uint32_t> first_pc_;
  std::atomic<uint64_t> first_to_record_ = ~uint64_t{0};
  std::optional<Inspection> result_;
  int64_t most_visits_ = 0;
};

}  // namespace fmha::sim
