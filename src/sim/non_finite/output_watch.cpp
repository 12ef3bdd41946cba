#include "sim/non_finite/output_watch.hpp"

#include <algorithm>

#include "sim/launch/cluster_run.hpp"
#include "sim/launch/dispatcher.hpp"
#include "sim/non_finite/value_tracer.hpp"

namespace fmha::sim {
namespace {

class StoreObserver final : public Observer {
 public:
  explicit StoreObserver(UndoLog& undo) : undo_(undo) {}

  using Observer::on;
  void on(const Warp& warp, GlobalStoring store) override {
    undo_.keep(store.address);
    if (worst != Finiteness::kNan) worst = std::max(worst, finiteness_of(warp, store));
  }

  Finiteness worst = Finiteness::kFinite;

 private:
  UndoLog::Keeper undo_;
};

/// Traces one cluster.
class ReplayWatch final : public Watcher {
 public:
  ReplayWatch(uint64_t cluster, Finiteness wanted) : cluster_(cluster), wanted_(wanted) {}

  std::unique_ptr<Observer> observe(const Grid& grid, uint64_t cluster_index) override {
    return cluster_index == cluster_ ? make_value_tracer(grid, wanted_, found) : nullptr;
  }
  void collect(const Grid&, uint64_t, std::unique_ptr<Observer>) override {}

  std::optional<Hazard> found;

 private:
  uint64_t cluster_;
  Finiteness wanted_;
};

/// Clusters with no ordered instructions cannot affect each other, so one can run alone.
void replay(const Grid& grid, uint64_t cluster, const std::optional<Hazard>& found) {
  constexpr int64_t kSliceSteps = 1 << 14;
  GlobalShadow shadow;
  ArenaPool arenas;
  if (grid.program.has_ordered_instructions) {
    LaunchLog unused;
    return run_grid(grid, unused, shadow, arenas);
  }
  ClusterQueue queue(grid);
  arenas.set_arena_bytes(cluster_bytes(grid));
  ClusterRun run(grid, cluster, queue, shadow.flags, arenas);
  while (!found && run.cluster().run(kSliceSteps) == Cluster::Stop::kOutOfSteps) continue;
}

}  // namespace

std::unique_ptr<Observer> OutputWatch::observe(const Grid&, uint64_t) { return std::make_unique<StoreObserver>(undo_); }

void OutputWatch::collect(const Grid&, uint64_t cluster_index, std::unique_ptr<Observer> observer) {
  const Finiteness worst = static_cast<const StoreObserver&>(*observer).worst;
  if (worst <= worst_) return;
  worst_ = worst;
  cluster_ = cluster_index;
}

void OutputWatch::report(const Grid& grid, LaunchLog& log) {
  // A later launch only passes on what an earlier one made.
  const auto is_non_finite = [](const Finding& finding) { return finding.kind == name_of(HazardKind::kNonFinite); };
  if (!cluster_ || std::ranges::any_of(log.outcome.findings, is_non_finite)) return;

  OutputWatch replayed(grid.memory);
  ReplayWatch tracer(*cluster_, worst_);
  SimOptions options = grid.options;
  options.trace_path.clear();
  options.print = [](std::string_view) {};
  options.watchers = {&replayed, &tracer};
  undo_.swap();
  replay({grid.program, options, grid.device, grid.memory, grid.shape, grid.parameters}, *cluster_, tracer.found);
  replayed.undo_.swap();
  undo_.swap();

  if (!tracer.found) return;
  log.findings.add(to_finding(*tracer.found, grid, *cluster_), tracer.found->type.harm, grid.options);
  log.outcome.findings = log.findings.by_cause();
}

}  // namespace fmha::sim
