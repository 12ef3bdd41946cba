#pragma once

#include "sm90/prefill/operands.cuh"

namespace fmha::prefill {

/// The warp that turns each KV tile of an fp8 V into PackedValues, where no launch has done that beforehand.
///
/// It works on blocks of 16 keys by 32 columns. ldmatrix transposes pairs of bytes, and so leaves a thread two columns
/// of two keys in each word. Two such words make one of each column.
class ValuePacker {
 public:
  FMHA_DEVICE explicit ValuePacker(Shared shared) : shared_(shared) {}

  FMHA_DEVICE void run() const {
    KvRing packed = shared_.v_ring();
    for (u32 tiles_done = 0;; ++tiles_done) {
      const Tile tile = shared_.tiles().after(tiles_done).pop();
      if (!tile.valid()) return;
#pragma unroll 1
      for (int left = tile.kv_tiles(); left > 0; --left, packed.advance()) {
        const KvRing loaded = Shared::loaded_beside(packed);
        loaded.wait_full();
        packed.wait_empty();
        pack(shared_.loaded_v() + loaded.stage() * kLayout.loaded_v().bytes(),
             shared_.v() + packed.stage() * kLayout.v().bytes());
        fence_proxy_async();
        __syncwarp();
        if (elect_one()) {
          packed.full().arrive();
          loaded.empty().arrive();
        }
      }
    }
  }

 private:
  static constexpr int kStripKeys = PackedValues::kStripKeys;
  static constexpr int kStrips = kLayout.tile_n / kStripKeys;
  static constexpr int kBlockColumns = 32;
  static constexpr int kInFlight = min(kConfig.producer_registers() / 8 - 2, kStrips);

  /// The rows of a stored matrix are every other column. Its lower half takes the others, to meet no bank twice.
  FMHA_DEVICE static void pack(SharedAddress from, SharedAddress to) {
    const u32 lane = lane_index_afresh(), matrix = lane / 8, row = lane % 8;
    const u32 bytes_of_first = lane < 16 ? 0x6420 : 0x7531, bytes_of_second = bytes_of_first ^ 0x1111;
    to += (matrix / 2 * 16 + 2 * row + (matrix % 2 ^ row / 4)) * kStripKeys;
#pragma unroll 1
    for (int column = 0; column < kConfig.o_columns(); column += kBlockColumns, to += kBlockColumns * kStripKeys) {
      const SharedAddress own = from + kLayout.loaded_v().offset(lane % 16, u32(column) / 2 + lane / 16 * 8);
      const auto load = [&](int strip) { return ldmatrix_transposed(own + strip * kStripKeys * Panels::kRowBytes); };
      Registers<Words4, kInFlight> blocks;
#pragma unroll
      for (int strip = 0; strip < kInFlight; ++strip) blocks[strip] = load(strip);
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip) {
        const Words4 in = blocks[strip % kInFlight];
        const Words4 out{__byte_perm(in[0], in[1], bytes_of_first), __byte_perm(in[0], in[1], bytes_of_second),
                         __byte_perm(in[2], in[3], bytes_of_first), __byte_perm(in[2], in[3], bytes_of_second)};
        if (strip + kInFlight < kStrips) blocks[strip % kInFlight] = load(strip + kInFlight);
        stmatrix(to + strip * kLayout.packed().strip_bytes(), out);
      }
    }
  }

  Shared shared_;
};

}  // namespace fmha::prefill
