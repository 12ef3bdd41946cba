#include "candidates/builtin/sm100_pipeline.hpp"

#include "candidates/builtin/attention_arguments.hpp"

namespace fmha {

abi::PipelineLayout choose_pipeline(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  abi::PipelineLayout layout{
      .operands = operands_of(problem), .stages = 2, .p_in_shared = tuned(requested, "p_in_shared", 0) != 0};
  layout.stages = tuned(requested, "stages", layout.shared_bytes() <= device.shared_bytes_per_block ? 2 : 1);
  return layout;
}

Tuning tuning_of(const abi::PipelineLayout& layout) {
  return {{"tile_n", abi::kUmmaKeys}, {"stages", layout.stages}, {"p_in_shared", layout.p_in_shared}};
}

std::vector<TuningAxis> pipeline_axes(std::vector<TuningAxis> own) {
  own.insert(own.end(), {{"tile_n", "keys in a KV tile", abi::kUmmaKeys, abi::kUmmaKeys},
                         {"stages", "buffers for K, and for V", 1, 8},
                         {"p_in_shared", "P goes through swizzled shared memory (1) or tensor memory (0)", 0, 1}});
  return own;
}

}  // namespace fmha
