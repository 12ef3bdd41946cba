// Kernels that log a list of words for each thread.
#include "conformance/abi.hpp"
#include "conformance/suites/experiments.hpp"

namespace fmha::conformance {
namespace {

constexpr size_t kInputBytes = 32768;

Experiment logged(const std::string& file, const std::string& entry, uint32_t blocks = 1) {
  Launch launch = launch_of(file, entry, kLogThreads);
  launch.shape.grid[0] = launch.shape.cluster[0] = blocks;
  return {launch, random_bytes(kInputBytes), {{entry, sizeof(uint32_t) * kLogWords * kLogThreads * blocks}}};
}

}  // namespace

std::vector<Experiment> warp_experiments() {
  std::vector<Experiment> experiments;
  for (const char* entry : {"shuffles", "votes", "divergence", "atomics", "matrix_moves"})
    experiments.push_back(logged("warp.cu", entry));
  return experiments;
}

std::vector<Experiment> async_experiments() {
  Experiment cluster = logged("async.cu", "cluster", 4);
  const TensorMapShape shape{.sizes = {64, 32, 1, 1},
                             .strides_bytes = {128, 4096, 4096},
                             .box = {64, 8, 1, 1},
                             .swizzle = TensorMapShape::Swizzle::k128B};
  cluster.launch.arguments.push_back(Argument::of(TensorMap{}));
  cluster.launch.arguments.back().patches.push_back({0, TensorMapRef{{"in"}, shape}});
  return {logged("async.cu", "mbarrier_phases"), logged("async.cu", "cp_async"), logged("async.cu", "bulk"), cluster};
}

}  // namespace fmha::conformance
