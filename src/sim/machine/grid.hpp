#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "device/device.hpp"
#include "sim/machine/global_memory.hpp"
#include "sim/machine/program.hpp"
#include "sim/simulator.hpp"

namespace fmha::sim {

constexpr uint64_t volume(const Dim3& size) { return uint64_t{size[0]} * size[1] * size[2]; }

/// The `index`-th point of a box, x fastest.
constexpr Dim3 point_at(uint64_t index, const Dim3& size) {
  return {static_cast<uint32_t>(index % size[0]), static_cast<uint32_t>(index / size[0] % size[1]),
          static_cast<uint32_t>(index / size[0] / size[1])};
}

constexpr Dim3 clusters_of(const LaunchShape& shape) {
  return {shape.grid[0] / shape.cluster[0], shape.grid[1] / shape.cluster[1], shape.grid[2] / shape.cluster[2]};
}

constexpr Dim3 cta_of(const LaunchShape& shape, uint64_t cluster_index, uint32_t rank) {
  Dim3 cta = point_at(rank, shape.cluster);
  const Dim3 cluster = point_at(cluster_index, clusters_of(shape));
  for (size_t axis = 0; axis < cta.size(); ++axis) cta[axis] += cluster[axis] * shape.cluster[axis];
  return cta;
}

class Sample;

/// What all CTAs of one launch share.
struct Grid {
  const Program& program;
  const SimOptions& options;
  const DeviceSpec& device;
  GlobalMemory& memory;
  LaunchShape shape;
  std::vector<std::byte> parameters;
  Sample* sample = nullptr;  ///< where the launch runs only for its time

  Dim3 clusters() const { return clusters_of(shape); }
  Dim3 cta_at(uint64_t cluster_index, uint32_t rank) const { return cta_of(shape, cluster_index, rank); }
};

}  // namespace fmha::sim
