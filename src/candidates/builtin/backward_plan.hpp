#pragma once

#include <optional>

#include "abi/backward.hpp"
#include "candidates/builtin/attention_arguments.hpp"
#include "candidates/builtin/family.hpp"
#include "candidates/builtin/support.hpp"

namespace fmha {

abi::Band band_of(const Sequence& sequence);

Support backward_support(int64_t max_head_dim);

std::vector<TuningAxis> backward_axes();

/// What the backward families share: the parameters, and the launches that make RowStats and the sinks' gradient.
class BackwardPlan {
 public:
  /// A Q tile has at most `tile_queries`. With a `sum_block`, there are counters and any sums too.
  BackwardPlan(const Problem& problem, int tile_queries, std::optional<abi::SumBlock> sum_block = {});

  const abi::BackwardParams& params() const { return params_; }
  int64_t stat_blocks() const { return params_.stats.block_index(params_.batch * params_.heads, 0); }
  /// For an argument that has the parameters at this offset.
  std::vector<Argument::Patch> patches(size_t offset_bytes) const;
  /// One that has nothing else.
  Argument argument() const;

  Plan plan;

 private:
  abi::BackwardParams params_;
  std::vector<Argument::Patch> patches_;
};

}  // namespace fmha
