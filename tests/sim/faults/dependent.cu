// One kernel is launched three times, each as a dependent of the last. It copies the row before its own, plus one.
#include "plant.cuh"

FMHA_DEVICE void trigger() { asm volatile("griddepcontrol.launch_dependents;" ::: "memory"); }
FMHA_DEVICE void await_earlier() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

extern "C" __global__ void dependent(const u32* in, u32* rows, int stage) {
  const int own = blockIdx.x * blockDim.x + threadIdx.x, width = gridDim.x * blockDim.x;
  const u32* from = rows + stage * width;
  constexpr bool kTriggersLate =
      PLANTED(late_trigger) || PLANTED(fenced_before_trigger) || PLANTED(two_back_after_wait);
  u32 value = in[own];  // no kernel writes this
  if (!kTriggersLate && !PLANTED(never_triggers)) trigger();
  if (PLANTED(two_back) || PLANTED(two_back_after_wait))
    if (stage == 2 && rows[width + own] == ~0u) __trap();      // site: two_back
  if (PLANTED(overwrites_input) && stage == 1) rows[own] = 5;  // site: overwrites_input
  if (PLANTED(one_thread_waits) || PLANTED(one_warp_waits)) {
    if (threadIdx.x == 0) await_earlier();
    if (PLANTED(one_thread_waits)) __syncthreads();
  } else if (!PLANTED(no_wait) && !PLANTED(never_triggers) && !PLANTED(fenced_before_trigger)) {
    await_earlier();
  }
  // site: no_wait one_warp_waits never_triggers fenced_before_trigger
  // other: overwrites_input
  value += from[width - 1 - own];
  // other: no_wait one_warp_waits never_triggers fenced_before_trigger two_back
  rows[(stage + 1) * width + own] = value + 1;
  if (PLANTED(fenced_before_trigger)) __threadfence(), __syncthreads();
  if (kTriggersLate) trigger();
}
