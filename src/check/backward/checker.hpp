#pragma once

#include <memory>

#include "check/checker.hpp"

namespace fmha {

std::unique_ptr<Checker> make_backward_checker(const Problem& problem, const TrialSettings& settings);

/// The verdict on the gradients that a file holds, against its q, k, v and do.
Verdict judge_gradient_file(const AttentionFile& file, const Problem& problem, const Allowances& allowances,
                            std::optional<double> min_cosine);

}  // namespace fmha
