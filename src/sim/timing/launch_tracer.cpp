#include "sim/timing/launch_tracer.hpp"

#include <utility>

#include "prediction/script.hpp"

namespace fmha::sim {

std::unique_ptr<Observer> LaunchTracer::observe(const Grid& grid, uint64_t) {
  return is_over_budget() ? nullptr : std::make_unique<ClusterTracer>(grid, code_, shared_);
}

void LaunchTracer::collect(const Grid& grid, uint64_t cluster_index, std::unique_ptr<Observer> observer) {
  auto& tracer = static_cast<ClusterTracer&>(*observer);
  tracer.flush_work();
  if (std::cmp_less(cluster_index, recording_.placement.groups_in_gpc)) note_neighbour(tracer);
  if (is_over_budget() || (grid.sample != nullptr && grid.sample->is_abandoned)) return;

  const std::vector<uint16_t> buffers = merge_buffers(tracer);
  prediction::RecordedCluster& cluster =
      recording_.clusters.emplace_back(prediction::RecordedCluster{cluster_index, {}, std::move(tracer.signals)});
  for (ClusterTracer::WarpTrace& warp : tracer.warps) {
    for (prediction::Event& event : warp.events)
      if (event.buffer < buffers.size()) event.buffer = buffers[event.buffer];
    cluster.warps.push_back(
        prediction::write_script(*code_.machine_code, code_.aligner.align(warp.path), std::move(warp.events)));
  }
  for (const auto& [pc, use] : tracer.banks) {
    prediction::BankUse& sum = banks_[pc];
    sum = {pc, sum.wavefronts + use.wavefronts, sum.fewest + use.fewest};
  }
}

void LaunchTracer::note_neighbour(const ClusterTracer& tracer) {
  for (const prediction::BufferUse& use : tracer.buffers)
    if (const auto opening = tracer.first_reads.find(use.address); opening != tracer.first_reads.end())
      first_reads.add(use.address, use.size_bytes, opening->second);
  for (const auto& [line, sectors] : tracer.touched.lines()) first_reads.add_place(line * kLineBytes);
  for (const auto& [address, bytes] : tracer.boxes) first_reads.add_place(address);
}

/// Returns the launch's number for each of the cluster's buffers.
std::vector<uint16_t> LaunchTracer::merge_buffers(const ClusterTracer& tracer) {
  std::vector<uint16_t> numbers;
  for (const prediction::BufferUse& use : tracer.buffers) {
    const auto [known, is_new] = buffer_at_.try_emplace(use.address, recording_.buffers.size());
    if (is_new) recording_.buffers.push_back({use.address, use.size_bytes});
    prediction::BufferUse& sum = recording_.buffers[numbers.emplace_back(known->second)];
    sum.new_bytes += use.new_bytes;
    sum.is_read |= use.is_read;
    sum.is_written |= use.is_written;
  }
  for (const auto& [line, sectors] : tracer.touched.lines())
    count_distinct(line * kLineBytes + kLineBytes - 1, touched_.add(line, sectors));
  for (const auto& [address, bytes] : tracer.boxes)
    if (boxes_.insert(address).second) count_distinct(address, bytes);
  return numbers;
}

void LaunchTracer::count_distinct(uint64_t address, int64_t bytes) {
  const auto after = buffer_at_.upper_bound(address);
  if (after != buffer_at_.begin()) recording_.buffers[std::prev(after)->second].distinct_bytes += bytes;
}

prediction::Recording LaunchTracer::take_recording(const Grid& grid) {
  recording_.code = code_.machine_code;
  recording_.source_line = [&program = grid.program](uint32_t pc) {
    ptx::SourceLine line = program.line_of(pc);
    return std::pair(std::move(line.file), line.line);
  };
  for (prediction::BufferUse& use : recording_.buffers) use.unmerged_share = first_reads.distinct_share(use.address);
  recording_.is_dependent = grid.shape.is_dependent;
  recording_.flags = shared_.flag_writes;
  for (const auto& [pc, use] : banks_) recording_.banks.push_back(use);
  return std::move(recording_);
}

}  // namespace fmha::sim
