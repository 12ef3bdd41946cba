// sm100-latent: attention on tcgen05 for 64 query rows at a time, whose keys are gathered one by one. It is made for
// heads so wide that O takes half of tensor memory, and whose V is a part of K: DeepSeek's MLA (576/512), and head dim
// 512 with a window and top-k. As any key may come from anywhere, it also serves other top-k problems and fp8 caches.
//
// A CTA stays on its SM and takes the items that the host has dealt to it: abi/work_list.hpp.
//
// Warps 0 to 3 do the softmax and keep O; 4 to 7 load; 8 issues Q K and 9 issues P V. With one issuer for both, a P V
// would queue behind the wait for the next keys, and keep its own stage from being loaded again.
//
// Barrier       Arrivals                          Says                                      Waited for by
// q full        each loader, and the bytes        the item's Q has landed                   Q K
// q empty       Q K's commit                      the item's last Q K is done               loaders
// stage full    each loader, and the bytes        the keys and values have landed           Q K, P V
// scores full   Q K's commit                      the stage's S is ready                    rows
// probs_full    each of the 128 threads of rows   S is read, P written, O rescaled or gone  P V
// output_full   P V's commit                      O has the KV tile, and P is free          rows
// stage empty   P V's commit                      the stage and its S are free              loaders

#include "sm100/latent/issuers.cuh"
#include "sm100/latent/loader.cuh"
#include "sm100/latent/rows.cuh"

namespace fmha::sm100::latent {

extern "C" __global__ __launch_bounds__(Config::kThreads, 1) void sm100_latent(const __grid_constant__ Params params) {
  const Shared shared;
  if (threadIdx.x == 0) shared.init_barriers();
  __syncwarp();
  const TmemAddress tmem = allocate_tmem(shared.base + kConfig.tmem_slot_offset(), kConfig.tmem_columns());

  const int warp = warp_index();
  if (warp < Config::kFirstLoaderWarp)
    Rows(params, shared, tmem.quarter_of(warp)).run();
  else if (warp < Config::kScoresWarp)
    load_items(params, shared, warp - Config::kFirstLoaderWarp);
  else if (warp == Config::kScoresWarp)
    multiply_keys(params, shared, tmem);
  else
    multiply_values(params, shared, tmem);
  free_tmem(tmem, kConfig.tmem_columns());
}

}  // namespace fmha::sm100::latent
