#include "sim/decode/special_registers.hpp"

#include <array>
#include <utility>

#include "sim/machine/cluster.hpp"

namespace fmha::sim {
namespace {

using Base = Storage::Base;

const Grid& grid(const Warp& warp) { return warp.cluster.grid; }

Dim3 tid(const Warp& warp, int lane) { return point_at(warp.index * kWarpSize + lane, grid(warp).shape.block); }
Dim3 ntid(const Warp& warp, int) { return grid(warp).shape.block; }
Dim3 ctaid(const Warp& warp, int) { return warp.cta.id; }
Dim3 nctaid(const Warp& warp, int) { return grid(warp).shape.grid; }
Dim3 clusterid(const Warp& warp, int) { return point_at(warp.cluster.index, grid(warp).clusters()); }
Dim3 nclusterid(const Warp& warp, int) { return grid(warp).clusters(); }
Dim3 cluster_ctaid(const Warp& warp, int) { return point_at(warp.cta.rank, grid(warp).shape.cluster); }
Dim3 cluster_nctaid(const Warp& warp, int) { return grid(warp).shape.cluster; }

template <Dim3 (*kVector)(const Warp&, int)>
constexpr std::array<Base, 3> kAxes = {
    [](const Warp& warp, int lane) -> uint64_t { return kVector(warp, lane)[0]; },
    [](const Warp& warp, int lane) -> uint64_t { return kVector(warp, lane)[1]; },
    [](const Warp& warp, int lane) -> uint64_t { return kVector(warp, lane)[2]; },
};

constexpr auto kVectors = std::to_array<std::pair<std::string_view, std::array<Base, 3>>>({
    {"%tid.", kAxes<tid>},
    {"%ntid.", kAxes<ntid>},
    {"%ctaid.", kAxes<ctaid>},
    {"%nctaid.", kAxes<nctaid>},
    {"%clusterid.", kAxes<clusterid>},
    {"%nclusterid.", kAxes<nclusterid>},
    {"%cluster_ctaid.", kAxes<cluster_ctaid>},
    {"%cluster_nctaid.", kAxes<cluster_nctaid>},
});

uint64_t cluster_size(const Warp& warp, int) { return volume(grid(warp).shape.cluster); }
uint64_t lanes_below(int lane) { return (uint64_t{1} << lane) - 1; }

constexpr auto kScalars = std::to_array<std::pair<std::string_view, Base>>({
    {"%laneid", [](const Warp&, int lane) -> uint64_t { return lane; }},
    {"%warpid", [](const Warp& warp, int) -> uint64_t { return warp.index; }},
    {"%nwarpid", [](const Warp&, int) -> uint64_t { return 64; }},
    {"%gridid", [](const Warp&, int) -> uint64_t { return 1; }},
    {"%nsmid", [](const Warp& warp, int) -> uint64_t { return grid(warp).device.sm_count; }},
    {"%smid",
     [](const Warp& warp, int) -> uint64_t {
       return (warp.cluster.index * cluster_size(warp, 0) + warp.cta.rank) % grid(warp).device.sm_count;
     }},
    {"%cluster_ctarank", [](const Warp& warp, int) -> uint64_t { return warp.cta.rank; }},
    {"%cluster_nctarank", cluster_size},
    {"%is_explicit_cluster", [](const Warp& warp, int) -> uint64_t { return cluster_size(warp, 0) > 1 ? 1 : 0; }},
    {"%lanemask_eq", [](const Warp&, int lane) -> uint64_t { return lane_bit(lane); }},
    {"%lanemask_lt", [](const Warp&, int lane) { return lanes_below(lane); }},
    {"%lanemask_le", [](const Warp&, int lane) { return lanes_below(lane + 1); }},
    {"%lanemask_ge", [](const Warp&, int lane) { return kAllLanes & ~lanes_below(lane); }},
    {"%lanemask_gt", [](const Warp&, int lane) { return kAllLanes & ~lanes_below(lane + 1); }},
    {"%dynamic_smem_size", [](const Warp& warp, int) -> uint64_t { return grid(warp).shape.shared_bytes; }},
});

}  // namespace

Base special_register(std::string_view name) {
  for (const auto& [prefix, axes] : kVectors)
    if (name.size() == prefix.size() + 1 && name.starts_with(prefix) && name.back() >= 'x' && name.back() <= 'z')
      return axes[name.back() - 'x'];
  for (const auto& [spelling, base] : kScalars)
    if (name == spelling) return base;
  return nullptr;
}

}  // namespace fmha::sim
