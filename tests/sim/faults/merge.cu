// Split-KV in small: each CTA writes a partial row and takes a ticket, and the last one adds the rows up.
#include "plant.cuh"

constexpr int kThreads = 128;

struct Workspace {
  u32 sums[kThreads];
  u32 partials[6][kThreads];
  u32 tickets;
};

constexpr bool kIsVolatile = PLANTED(volatile_data) || PLANTED(volatile_without_fence);
constexpr bool kAccumulates = PLANTED(accumulated) || PLANTED(accumulated_without_fence);
constexpr bool kLeaderFences = PLANTED(leader_fences) || PLANTED(leader_fences_early);
constexpr bool kReleases =
    !(PLANTED(no_release) || PLANTED(volatile_without_fence) || PLANTED(block_fence) || PLANTED(fence_after_ticket) ||
      PLANTED(accumulated_without_fence) || PLANTED(scoped_atomic) || PLANTED(acquire_only) || kLeaderFences);
constexpr bool kAcquires = !(PLANTED(no_acquire) || PLANTED(stale_line) || PLANTED(scoped_atomic));

FMHA_DEVICE u32 take_ticket(u32* tickets) {
  u32 ticket;
  if (PLANTED(scoped_atomic))
    asm volatile("atom.acq_rel.gpu.inc.u32 %0, [%1], 99;" : "=r"(ticket) : "l"(tickets) : "memory");
  else if (PLANTED(acquire_only))
    asm volatile("atom.acquire.gpu.inc.u32 %0, [%1], 99;" : "=r"(ticket) : "l"(tickets) : "memory");
  else if (PLANTED(block_atomic))
    asm volatile("atom.cta.inc.u32 %0, [%1], 99;" : "=r"(ticket) : "l"(tickets) : "memory");
  else
    asm volatile("atom.inc.u32 %0, [%1], 99;" : "=r"(ticket) : "l"(tickets) : "memory");
  return ticket;
}

extern "C" __global__ void merge(const u32*, Workspace* space, const __grid_constant__ TensorMap) {
  __shared__ bool is_last;
  const int own = threadIdx.x;
  const u32 value = blockIdx.x + own;
  u32* partial = &space->partials[PLANTED(same_slot) ? blockIdx.x / 2 : blockIdx.x][own];
  if (PLANTED(stale_line) && *partial == ~0u) __trap();
  if (PLANTED(same_value)) (&space->tickets)[32 + own] = own;
  if (kAccumulates)
    atomicAdd(&space->partials[0][own], value);  // other: accumulated_without_fence
  else if (kIsVolatile)
    *static_cast<volatile u32*>(partial) = value;  // other: volatile_without_fence
  else
    // site: same_slot
    // other: no_release block_fence fence_after_ticket acquire_only no_barrier leader_fences_early no_acquire
    // stale_line other: read_only_load
    *partial = value;
  if (kReleases) __threadfence();
  if (PLANTED(block_fence)) __threadfence_block();
  if (PLANTED(leader_fences_early) && own == 0) __threadfence();
  if (!PLANTED(no_barrier)) __syncthreads();
  if (own == 0) {
    if (PLANTED(leader_fences)) __threadfence();
    is_last = take_ticket(&space->tickets) == gridDim.x - 1;  // site: block_atomic
    if (PLANTED(fence_after_ticket) || (kLeaderFences && is_last)) __threadfence();
  }
  __syncthreads();
  if (!is_last) return;
  if (kAcquires && !kLeaderFences) __threadfence();

  u32 sum = 0;
  for (int split = 0; split < gridDim.x; ++split) {
    const u32* from = &space->partials[split][own];
    // site: no_release block_fence fence_after_ticket acquire_only no_barrier leader_fences_early no_acquire stale_line
    // site: volatile_without_fence accumulated_without_fence read_only_load
    sum += kIsVolatile ? *static_cast<const volatile u32*>(from) : PLANTED(read_only_load) ? __ldg(from) : *from;
  }
  space->sums[own] = sum;
  if (own == 0) space->tickets = 0;
}
