#pragma once

#include <string>
#include <vector>

#include "core/verdict.hpp"
#include "probes/probe.hpp"

namespace fmha {

struct ProbeOutputs {
  Values scores;
  Values output;
  Values columns{1, 3, [](int, int) { return 0; }};  ///< where S, P and O begin in tensor memory
};

/// Adds a comparison to `verdict`, and a line to `notes`, for each product that the kernel's stage computes.
void judge_probe(const ProbeKernel& kernel, ProbeData data, const ProbeInputs& inputs, const ProbeOutputs& outputs,
                 Verdict& verdict, std::vector<std::string>& notes);

}  // namespace fmha
