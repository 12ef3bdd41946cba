// Copies the keys and values that some query sees out of their pages, and widens an fp8 cache to the type of Q. An
// attention kernel that reads each key many times can then load it in large TMA boxes, and convert nothing.

#include "abi/dense_kv.hpp"
#include "attention/mask.cuh"
#include "attention/pages.cuh"
#include "attention/sequence.cuh"
#include "attention/widen.cuh"

namespace fmha {

using Params = CopyKvParams;

constexpr bool kWidens = kOperands.kv_element != kElement;
constexpr int kChunkColumns = Params::kChunkBytes / bytes_of(kElement);
constexpr int kValueColumns = kOperands.shared_kv ? 0 : kOperands.hdv;
constexpr u32 kRowChunks = max(kOperands.hd, kValueColumns) / kChunkColumns;

/// The same columns of one row of K and of V.
class Chunk {
 public:
  FMHA_DEVICE void read(const Params& params, const AttentionShape& shape, u32 index) {
    column_ = index % kRowChunks * kChunkColumns;
    kv_head_ = params.kv_heads.remainder(index / kRowChunks);
    key_ = first_key_of(shape, 0) + params.kv_heads.quotient(index / kRowChunks);
    is_seen_ = key_ < shape.keys;
    if (!is_seen_) return;
    const KeyPlace place = place_of(params.pages, blockIdx.z, key_);
    if (column_ < kOperands.hd) k_ = load(params.k, place);
    if (column_ < kValueColumns) v_ = load(params.v, place);
  }

  FMHA_DEVICE void write(const Params& params) const {
    if (is_seen_ && column_ < kOperands.hd) store(params.dense_k, k_);
    if (is_seen_ && column_ < kValueColumns) store(params.dense_v, v_);
  }

 private:
  FMHA_DEVICE Words4 load(const GlobalTensor& from, const KeyPlace& place) const {
    const u64 address = from.row_address(place.page, kv_head_, place.row) + column_ * bytes_of(kOperands.kv_element);
    if constexpr (!kWidens) return load_constant_words(address);
    const Words2 bytes = load_constant_two_words(address);
    return {bytes[0], bytes[1]};
  }

  FMHA_DEVICE void store(const GlobalTensor& to, const Words4& words) const {
    store_global(to.row_address(blockIdx.z, kv_head_, key_) + column_ * bytes_of(kElement),
                 kWidens ? widen_words<kOperands.widened()>(words[0], words[1]) : words);
  }

  int key_;
  int kv_head_;
  int column_;
  bool is_seen_;
  Words4 k_{};
  Words4 v_{};
};

extern "C" __global__ __launch_bounds__(Params::kThreads) void copy_kv(const __grid_constant__ Params params) {
  const AttentionShape shape = sequence_shape(params.shape, params.sequences, blockIdx.z);
  Chunk chunks[Params::kThreadChunks];
#pragma unroll
  for (int i = 0; i < Params::kThreadChunks; ++i)
    chunks[i].read(params, shape, blockIdx.x * Params::kCtaChunks + i * Params::kThreads + threadIdx.x);
#pragma unroll
  for (const Chunk& chunk : chunks) chunk.write(params);
}

}  // namespace fmha
