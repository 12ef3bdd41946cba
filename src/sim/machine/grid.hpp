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

/// What all CTAs of one launch share.
struct Grid {
  const Program& program;
  const SimOptions& options;
  const DeviceSpec& device;
  GlobalMemory& memory;
  LaunchShape shape;
  std::vector<std::byte> parameters;

  Dim3 clusters() const {
    return {shape.grid[0] / shape.cluster[0], shape.grid[1] / shape.cluster[1], shape.grid[2] / shape.cluster[2]};
  }
  Dim3 cta_at(uint64_t cluster_index, uint32_t rank) const {
    Dim3 cta = point_at(rank, shape.cluster);
    const Dim3 cluster = point_at(cluster_index, clusters());
    for (size_t axis = 0; axis < cta.size(); ++axis) cta[axis] += cluster[axis] * shape.cluster[axis];
    return cta;
  }
};

}  // namespace fmha::sim
