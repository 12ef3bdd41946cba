#include "sim/launch/recorder.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace fmha::sim {

void Recorder::add(uint64_t index, ClusterResult result) {
  const std::scoped_lock lock(mutex_);
  if (!result.fatal.empty()) first_failure_ = std::min(first_failure_.load(), index);
  if (log_.trace.is_full()) result.spans = std::vector<Span>();
  pending_.at(index) = std::move(result);
  for (auto first = pending_.begin(); first != pending_.end(); first = pending_.erase(first)) {
    std::optional<ClusterResult>& known = first->second;
    if (!known || is_after_failure(first->first)) break;
    record(first->first, *known);
  }
}

void Recorder::flush() {
  print(unprinted_.size());
  log_.outcome.findings = log_.findings.by_cause();
}

void Recorder::print(size_t bytes) {
  if (bytes > 0) grid_.options.print(printable_lines(std::string_view(unprinted_).substr(0, bytes)));
  unprinted_.erase(0, bytes);
}

void Recorder::record(uint64_t index, ClusterResult& result) {
  for (size_t i = 0; i < result.watched.size(); ++i)
    if (result.watched[i]) grid_.options.watchers[i]->collect(grid_, index, std::move(result.watched[i]));
  log_.tally += result.tally;
  if (!result.spans.empty()) log_.trace.add(grid_.program, grid_.shape, index, result.spans);
  unprinted_ += result.printed;
  if (const size_t end = result.printed.rfind('\n'); end != std::string::npos)
    print(unprinted_.size() - result.printed.size() + end + 1);

  for (const Hazard& hazard : result.hazards)
    log_.findings.add(to_finding(hazard, grid_, index), hazard.type.harm, grid_.options);
  if (result.fatal.empty()) return;
  log_.findings.add_fatal(result.fatal, grid_, index);
  const HazardKind kind = result.fatal.front().type.kind;
  log_.outcome.status =
      kind == HazardKind::kDeadlock || kind == HazardKind::kHang ? Outcome::Status::kHang : Outcome::Status::kFault;
  const Finding first = to_finding(result.fatal.front(), grid_, index);
  log_.outcome.reason = fmt::format("{} at {}:{}: {}", first.kind, first.site.file, first.site.line, first.message);
}

}  // namespace fmha::sim
