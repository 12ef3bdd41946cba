#pragma once

#include "abi/attention.hpp"
#include "abi/panels.hpp"
#include "abi/tile_order.hpp"

namespace fmha::abi {

/// What sm90-prefill is compiled for, and the shared memory and registers that follow from it.
struct Sm90PrefillConfig {
  static constexpr int kSlabRows = 64;   ///< the query rows of one consumer: wgmma's M
  static constexpr int kStepDepth = 16;  ///< wgmma's K
  static constexpr int kTileSlots = 2;

  Element element;
  int hd;
  int hdv;
  bool v_transposed;
  int consumers;     ///< warpgroups
  int tile_n;        ///< keys in a block
  int stages;        ///< of K, and of V
  int cluster;       ///< blocks that share each load of K and V
  int pack;          ///< query heads of one KV head that share a slab
  int q_steps;       ///< steps of Q K that take Q from registers
  int poly_eighths;  ///< of the exponentials, computed by polynomial

  constexpr int threads() const { return (1 + consumers) * kWarpgroupThreads; }
  constexpr int slab_positions() const { return kSlabRows / pack; }
  /// A tile is the work of a whole cluster.
  constexpr int tile_positions() const { return cluster * consumers * slab_positions(); }
  constexpr int qk_steps() const { return divide_up(hd, kStepDepth); }
  constexpr int o_columns() const { return align_up(hdv, Panels::kColumns); }

  constexpr Panels q() const { return {kSlabRows, hd}; }
  constexpr Panels k() const { return {tile_n, hd}; }
  constexpr Panels v() const { return v_transposed ? Panels{o_columns(), tile_n} : Panels{tile_n, hdv}; }

  constexpr int q_offset(int consumer) const { return consumer * q().bytes(); }
  constexpr int k_offset() const { return q_offset(consumers); }
  constexpr int v_offset() const { return k_offset() + stages * k().bytes(); }
  constexpr int tiles_offset() const { return v_offset() + stages * v().bytes(); }
  constexpr int tile_barriers_offset() const { return tiles_offset() + kTileSlots * static_cast<int>(sizeof(Tile)); }
  constexpr int k_barriers_offset() const { return tile_barriers_offset() + ring_barrier_bytes(kTileSlots); }
  constexpr int v_barriers_offset() const { return k_barriers_offset() + ring_barrier_bytes(stages); }
  constexpr int q_barriers_offset(int consumer) const {
    return v_barriers_offset() + ring_barrier_bytes(stages) + consumer * ring_barrier_bytes(1);
  }
  constexpr int wanted_barrier_offset() const { return q_barriers_offset(consumers); }
  constexpr int shared_bytes() const { return wanted_barrier_offset() + kMbarrierBytes; }

  constexpr int producer_registers() const { return consumers == 2 ? 24 : 32; }
  constexpr int consumer_registers() const { return consumers <= 2 ? 240 : consumers == 3 ? 160 : 112; }
  /// S, P, O and the part of Q that stays in registers.
  constexpr int matrix_registers() const { return tile_n / 2 + tile_n / 4 + o_columns() / 2 + 4 * q_steps; }
};

struct Sm90PrefillParams {
  TensorMap q;  ///< (column, head, position, batch)
  TensorMap k;  ///< (column, key, KV head, batch)
  TensorMap v;  ///< as K; transposed: (key, column, KV head, batch)
  AttentionOutputs outputs;
  AttentionShape shape;
  TileOrder order;
  u64 tile_counter;  ///< a u32 that is zero between calls
};

}  // namespace fmha::abi
