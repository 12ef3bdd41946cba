// sm100-latent: attention on tcgen05 for 64 query rows in a CTA, whose keys may be gathered one by one. It is made for
// heads so wide that O takes half of tensor memory, and whose V is a part of K: DeepSeek's MLA (576/512), and head dim
// 512 with a window and top-k. As any key may come from anywhere, it also serves other top-k problems and fp8 caches.
//
// A CTA, or a pair, stays on its SMs and takes the items that the host has dealt to it: abi/work_list.hpp.
// Q, the KV tiles and O all pass through one ring of slots: abi/sm100_latent.hpp. An item's O is staged where the next
// item's Q was. In a pair, the barriers marked * are the leader's, and count both CTAs.
//
// Barrier        Arrivals                    Says                                      Waited for by
// order full     the indexer                 which rows go into the next slot          loaders
// order empty    each loader of a group      it has read them                          the indexer
// slot full *    each loader, and the bytes  the slot has landed                       the issuer
// slot empty     a commit, or the storer     its P V, its copy or its store has ended  loaders; rows, to rescale O
// scores full    a commit                    S is ready                                rows
// scores empty * each warp of rows           S is read                                 the issuer
// probs full *   each warp of rows           P is written, and O rescaled or gone      the issuer
// output full    a commit                    O is ready, and the next Q is copied      rows
// staged         each warp of rows           the result is in the slots                the storer
// stored         the storer                  it has left them                          rows

#include "sm100/latent/indexer.cuh"
#include "sm100/latent/issuer.cuh"
#include "sm100/latent/loader.cuh"
#include "sm100/latent/rows.cuh"

namespace fmha::sm100::latent {

constexpr int kRowRegisters = 72, kLoaderRegisters = 136, kHelperRegisters = 64;
static_assert(2 * (kRowRegisters + kLoaderRegisters) + kHelperRegisters <=
              5 * registers_at_launch(5 * kWarpgroupThreads));

extern "C" __global__ __launch_bounds__(kConfig.threads(), 1) void sm100_latent(const __grid_constant__ Params params) {
  const Shared shared;
  const int warp = warp_index(), helper = warp - kConfig.first_helper();
  if (warp == 1 && elect_one()) shared.init_barriers();
  shared.clear_padding();
  if constexpr (kCtas == 2) sync_cluster_relaxed();  // both have started
  if (warp == 0) Ctas::alloc(shared.tmem_slot(), kTmemColumns);
  Ctas::sync();
  const TmemAddress tmem{load_shared_word(shared.tmem_slot())};

  if (warp < Config::kRowWarps) {
    if constexpr (kConfig.converts()) setmaxnreg_dec<kRowRegisters>();
    Rows(params, shared, tmem.quarter_of(warp)).run();
  } else if (helper < 0) {
    if constexpr (kConfig.converts()) setmaxnreg_inc<kLoaderRegisters>();
    load_slots(params, shared, warp - Config::kRowWarps);
  } else {
    if constexpr (kConfig.converts()) setmaxnreg_dec<kHelperRegisters>();
    if (helper == Config::kIndexer) Indexer(params, shared).run();
    if (helper == Config::kStorer) store_results(params, shared);
    if (helper == Config::kIssuer && own_rank() == 0) Issuer(shared, tmem).run(params);
  }
  Ctas::sync();
  if (warp_index() == 0) Ctas::dealloc({load_shared_word(shared.tmem_slot())}, kTmemColumns);
}

}  // namespace fmha::sm100::latent
