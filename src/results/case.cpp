#include "results/case.hpp"

#include <utility>

namespace fmha {

Result Case::result(const std::string& device, Status status, std::string reason) const {
  return completed({.problem = problem,
                    .kernel = kernel,
                    .tuning = tuning,
                    .status = status,
                    .reason = std::move(reason),
                    .work = problem ? std::optional(work_of(*problem)) : std::nullopt},
                   device);
}

Result Case::completed(Result result, const std::string& device) const {
  result.id = id;
  result.request = request;
  result.repro = repro;
  result.device = device;
  return result;
}

}  // namespace fmha
