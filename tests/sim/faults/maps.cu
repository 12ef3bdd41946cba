// A kernel keeps a tensor map in global memory, and moves it on by one row before each load.
#include "plant.cuh"

constexpr int kRowWords = 32;

struct Workspace {
  u32 sums[128];
  TensorMap map;
};

FMHA_DEVICE void set_address(void* map, const u32* address) {
  asm volatile("tensormap.replace.tile.global_address.b1024.b64 [%0], %1;" ::"l"(map), "l"(address) : "memory");
}

FMHA_DEVICE void publish(TensorMap* to, const void* from) {
  asm volatile(
      "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%0], [%1], 128;" ::"l"(
          to),
      "r"(address_of(from))
      : "memory");
}

FMHA_DEVICE void acquire(const TensorMap* map) {
  asm volatile("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" ::"l"(map) : "memory");
}

FMHA_DEVICE void load_row(u32 to, const TensorMap* map, Mbarrier done) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0, 0}], [%2];" ::"r"(to),
      "l"(map), "r"(done.address)
      : "memory");
}

constexpr bool kEditsInPlace = PLANTED(in_place) || PLANTED(no_map_release);
constexpr bool kWaitsLate = PLANTED(edited_in_flight) || PLANTED(waits_for_group);

extern "C" __global__ void maps(const u32* in, Workspace* space, const __grid_constant__ TensorMap first) {
  __shared__ __align__(128) u32 draft[32], rows[3][kRowWords];
  __shared__ u64 barriers[3];
  const int lane = lane_index();
  (kEditsInPlace ? reinterpret_cast<u32*>(&space->map) : draft)[lane] = reinterpret_cast<const u32*>(&first)[lane];
  if (lane < 3) Mbarrier{address_of(barriers + lane)}.init(1);
  __syncwarp();

#pragma unroll 1
  for (int row = 0; row < 3; ++row) {
    const Mbarrier loaded{address_of(barriers + row)};
    if (PLANTED(acquired_too_early)) acquire(&space->map);
    if (lane == 0) set_address(kEditsInPlace ? static_cast<void*>(&space->map) : draft, in + row * kRowWords);
    if (lane == 0 && PLANTED(waits_for_group))
      asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;");
    __syncwarp();
    // site: edited_in_flight
    // other: no_map_acquire acquired_too_early
    if (!kEditsInPlace) publish(&space->map, draft);
    if (PLANTED(in_place)) asm volatile("fence.proxy.tensormap::generic.release.gpu;" ::: "memory");
    if (lane == 0) {
      if (!PLANTED(acquired_too_early) && !(PLANTED(no_map_acquire) && row > 0)) acquire(&space->map);
      loaded.arrive_expecting(sizeof rows[0]);
      // site: no_map_release no_map_acquire acquired_too_early
      // other: edited_in_flight
      load_row(address_of(rows[row]), &space->map, loaded);
    }
    if (!kWaitsLate) loaded.wait(0);
    __syncwarp();
  }
  for (u64& barrier : barriers) Mbarrier{address_of(&barrier)}.wait(0);
  space->sums[lane] = rows[0][lane] + rows[1][lane] + rows[2][lane];
}
