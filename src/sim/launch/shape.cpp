#include "sim/launch/shape.hpp"

#include <algorithm>

#include "core/math.hpp"

namespace fmha::sim {
namespace {

constexpr Dim3 kMaxGrid{0x7fff'ffff, 65535, 65535};
constexpr Dim3 kMaxBlock{1024, 1024, 64};
constexpr uint64_t kMaxThreads = 1024;
constexpr uint32_t kMaxCluster = 16;

std::string text_of(const Dim3& size) { return fmt::format("{}x{}x{}", size[0], size[1], size[2]); }

void require_within(std::string_view what, const Dim3& size, const Dim3& largest, uint64_t most) {
  for (size_t axis = 0; axis < size.size(); ++axis)
    if (size[axis] == 0 || size[axis] > largest[axis])
      throw InputError("a {} of {} cannot be launched: its sides run from 1 to {}", what, text_of(size),
                       text_of(largest));
  if (volume(size) > most)
    throw InputError("a {} of {} cannot be launched: this kernel takes at most {} in all", what, text_of(size), most);
}

}  // namespace

Dim3 dim3_of(const std::vector<uint64_t>& values) {
  Dim3 size{1, 1, 1};
  for (size_t i = 0; i < std::min(values.size(), size.size()); ++i) size[i] = static_cast<uint32_t>(values[i]);
  return size;
}

uint64_t max_threads_of(const Program& program) {
  return program.max_threads > 0 ? std::min(program.max_threads, kMaxThreads) : kMaxThreads;
}

LaunchShape checked_shape(const Program& program, LaunchShape shape, const DeviceSpec& device) {
  if (!program.required_cluster.empty()) {
    const Dim3 required = dim3_of(program.required_cluster);
    if (volume(shape.cluster) > 1 && shape.cluster != required)
      throw InputError("'{}' requires clusters of {}, not {}", program.entry, text_of(required),
                       text_of(shape.cluster));
    shape.cluster = required;
  }
  if (program.grid_counts_clusters) {
    if (volume(shape.block) == 1) shape.block = dim3_of(program.required_block);
    for (size_t axis = 0; axis < shape.grid.size(); ++axis)
      shape.grid[axis] =
          static_cast<uint32_t>(std::min<uint64_t>(uint64_t{shape.grid[axis]} * shape.cluster[axis], ~uint32_t{0}));
  }
  if (!program.required_block.empty() && shape.block != dim3_of(program.required_block))
    throw InputError("'{}' requires blocks of {}, not {}", program.entry, text_of(dim3_of(program.required_block)),
                     text_of(shape.block));

  require_within("grid", shape.grid, kMaxGrid, ~uint64_t{0});
  require_within("block", shape.block, kMaxBlock, max_threads_of(program));
  require_within("cluster", shape.cluster, {kMaxCluster, kMaxCluster, kMaxCluster},
                 device.architecture().has_clusters ? kMaxCluster : 1);
  for (size_t axis = 0; axis < shape.grid.size(); ++axis)
    if (shape.grid[axis] % shape.cluster[axis] != 0)
      throw InputError("a grid of {} is not made of whole clusters of {}", text_of(shape.grid), text_of(shape.cluster));
  if (int64_t{program.static_shared_bytes} + shape.shared_bytes > device.shared_bytes_per_block)
    throw InputError("'{}' needs {} static and {} dynamic bytes of shared memory, and a block has {}", program.entry,
                     program.static_shared_bytes, shape.shared_bytes, device.shared_bytes_per_block);
  return shape;
}

std::vector<std::byte> pack_parameters(const Program& program, std::span<const std::vector<std::byte>> arguments) {
  if (arguments.size() != program.parameters.size())
    throw InputError("'{}' takes {} arguments, not {}", program.entry, program.parameters.size(), arguments.size());
  std::vector<std::byte> packed;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Symbol& parameter = program.parameters[i];
    if (arguments[i].size() != parameter.bytes)
      throw InputError("argument {} of '{}' takes {} bytes, not {}", i, program.entry, parameter.bytes,
                       arguments[i].size());
    packed.resize(parameter.offset);
    packed.insert(packed.end(), arguments[i].begin(), arguments[i].end());
  }
  return packed;
}

SmCapacity sm_capacity(const DeviceSpec& device) {
  return device.arch >= 110 ? SmCapacity{1536, 24} : SmCapacity{2048, 32};
}

int ctas_per_sm(const Program& program, uint64_t threads, uint64_t dynamic_shared_bytes, const DeviceSpec& device) {
  constexpr uint64_t kSharedUnitBytes = 128;
  const auto cta_bytes = static_cast<uint64_t>(device.shared_bytes_per_block);
  if (threads == 0 || threads > max_threads_of(program) || dynamic_shared_bytes > cta_bytes) return 0;
  const uint64_t shared_bytes = round_up(
      address_map::kReservedSharedBytes + program.static_shared_bytes + dynamic_shared_bytes, kSharedUnitBytes);
  const SmCapacity capacity = sm_capacity(device);
  return static_cast<int>(std::min({capacity.ctas, capacity.threads / round_up(threads, kWarpSize),
                                    (cta_bytes + address_map::kReservedSharedBytes) / shared_bytes}));
}

}  // namespace fmha::sim
