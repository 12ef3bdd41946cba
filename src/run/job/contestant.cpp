#include "run/job/contestant.hpp"

#include <utility>

namespace fmha {

void Contestant::choose(size_t alternative) {
  std::swap(alternatives.front(), alternatives[alternative]);
  alternatives.resize(1);
  result.tuning = candidate().tuning;
  result.counters = candidate().counters;
}

void Contestant::stop(Status status, std::string reason) {
  if (status == Status::kFail && !passing()) return;
  result.status = status;
  result.reason = std::move(reason);
  result.timing.reset();
}

void Contestant::record(std::vector<Finding> findings) {
  for (Finding& finding : findings) {
    stop(Status::kFail, fmt::format("{}: {}", finding.kind, finding.message));
    result.findings.push_back(std::move(finding));
  }
}

}  // namespace fmha
