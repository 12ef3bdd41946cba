#include "check/diagnosis/cache_faults.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "check/diagnosis/mx_faults.hpp"
#include "check/packing.hpp"

namespace fmha::faults {
namespace {

/// One key of a packed cache, and those around it.
struct CachedKey {
  const PackedTensor& packed;
  const Tensor& tokens;
  RowModel::Source source;
  int64_t key;

  PackedToken token_of(int64_t other) const {
    return {packed.layout, tokens.row_bytes(tokens.row_index(source.batch, other, source.kv_head))};
  }
  float scale(int64_t block) const { return token_of(key).scale(block); }
  int64_t slot() const { return key % packed.page_keys; }
  /// From a place of the same page. What lies outside that is unknown, and the key's own scale stands in for it.
  float scale_in_slot(int64_t other_slot, int64_t block) const {
    const int64_t other = key - slot() + other_slot;
    const bool is_known = other_slot >= 0 && other_slot < packed.page_keys && other < tokens.shape()[1];
    return token_of(is_known ? other : key).scale(block);
  }
};

struct Misreading {
  std::string words;
  std::function<float(const CachedKey&, int64_t block)> scale = &CachedKey::scale;
  int64_t column_xor = 0;
  /// Null if it can happen in any cache.
  bool (*can_happen_in)(const PackedTensor&) = nullptr;

  bool strikes(const PackedTensor& packed) const { return can_happen_in == nullptr || can_happen_in(packed); }

  void read(const CachedKey& key, std::span<double> row) const {
    const PackedLayout& layout = key.packed.layout;
    const PackedToken token = key.token_of(key.key);
    for (int64_t first = 0; first < std::ssize(row); first += layout.block_columns) {
      const double factor = first < layout.coded_columns ? scale(key, first / layout.block_columns) : 1;
      for (int64_t column = first; column < std::min(first + layout.block_columns, std::ssize(row)); ++column)
        row[column] = factor * token.stored(column ^ column_xor);
    }
  }
};

/// Gives the row with the misreading in all packed tensors, and then in each of two alone.
void misread_caches(const RowModel& row, const Misreading& misreading, const GuessSink& sink) {
  const std::vector<PackedTensor> all = packed_tensors(row.whole_problem());
  const Misreading right;
  const auto attend = [&](const PackedTensor* only) {
    const auto reader = [&](bool of_v, int64_t columns) {
      return [&, of_v, columns](int64_t stored, double* to) {
        const bool is_in_last = all.back().is_v ? of_v : stored >= all.back().first_key;
        const PackedTensor& packed = is_in_last ? all.back() : all.front();
        const CachedKey key{packed, row.inputs().packed[packed.index], row.source(), stored - packed.first_key};
        (only == nullptr || only == &packed ? misreading : right).read(key, std::span(to, columns));
      };
    };
    return row.attend_read_by(reader(false, row.problem().hd), reader(true, row.problem().hdv));
  };
  if (all.empty()) return;
  if (misreading.strikes(all.front()) && misreading.strikes(all.back())) sink(misreading.words, attend(nullptr));
  for (const PackedTensor& packed : all)
    if (all.size() > 1 && misreading.strikes(packed))
      sink(fmt::format("{}, in {}", misreading.words, packed.title), attend(&packed));
}

bool holds_nibbles(const PackedTensor& packed) { return packed.layout.code_bits == 4; }
bool has_keys_in_a_page(const PackedTensor& packed) { return packed.page_keys > 1; }
bool has_scale_rows(const PackedTensor& packed) { return has_keys_in_a_page(packed) && packed.layout.has_scale_rows(); }
bool is_nvfp4_v(const PackedTensor& packed) { return packed.is_v; }

/// TensorRT-LLM's kernels keep the scales of four keys of V block by block.
float scale_if_interleaved(const CachedKey& key, int64_t block) {
  constexpr int64_t kKeys = 4;
  const int64_t blocks = key.packed.layout.blocks(), byte = block * kKeys + key.slot() % kKeys;
  return key.scale_in_slot(key.slot() / kKeys * kKeys + byte / blocks, byte % blocks);
}

/// V4's rows of seven scales are eight bytes apart, and the eighth byte is zero.
float scale_without_padding(const CachedKey& key, int64_t block) {
  const PackedLayout& layout = key.packed.layout;
  const int64_t row_bytes = layout.token_bytes - layout.row_bytes, byte = key.slot() * layout.blocks() + block;
  return key.scale_in_slot(byte / row_bytes, byte % row_bytes);
}

}  // namespace

bool has_nibbles(const Problem& problem) { return std::ranges::any_of(packed_tensors(problem), holds_nibbles); }

void block_scale_wrong(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  mx_scale_wrong(row, sink);
  const auto with = [&](std::string_view how, const auto& scale) {
    misread_caches(row, {fmt::format("a wrong block scale: {}", how), scale}, sink);
  };
  with("all of a key's blocks take its first scale", [](const CachedKey& key, int64_t) { return key.scale(0); });
  with("each block takes the scale of the next",
       [](const CachedKey& key, int64_t block) { return key.scale((block + 1) % key.packed.layout.blocks()); });
  with("blocks are taken to be twice as wide",
       [](const CachedKey& key, int64_t block) { return key.scale(block / 2); });
  with("each is twice what it should be", [](const CachedKey& key, int64_t block) { return 2 * key.scale(block); });
  with("each is half what it should be", [](const CachedKey& key, int64_t block) { return key.scale(block) / 2; });
  with("the codes are used without it", [](const CachedKey&, int64_t) { return 1.0F; });
}

void scale_row_misplaced(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink) {
  mx_scale_row_misplaced(row, sink);
  const auto from = [&](std::string_view where, int64_t (*slot_for)(int64_t)) {
    misread_caches(
        row,
        {.words = fmt::format("a misplaced row of scales: each key takes those of {}", where),
         .scale = [&](const CachedKey& key, int64_t block) { return key.scale_in_slot(slot_for(key.slot()), block); },
         .can_happen_in = has_keys_in_a_page},
        sink);
  };
  from("the first key of its page", [](int64_t) { return int64_t{0}; });
  for (const int64_t tile_keys : kernel.tile_keys)
    misread_caches(
        row,
        {fmt::format("a misplaced row of scales: each key takes those of the first key of its tile of {}", tile_keys),
         [&](const CachedKey& key, int64_t block) { return key.token_of(key.key - key.key % tile_keys).scale(block); }},
        sink);
  from("the next key", [](int64_t slot) { return slot + 1; });
  from("the key before", [](int64_t slot) { return slot - 1; });
  misread_caches(row,
                 {.words = "a misplaced row of scales: the rows are taken to be 7 bytes apart, and are 8",
                  .scale = scale_without_padding,
                  .can_happen_in = has_scale_rows},
                 sink);
  misread_caches(row,
                 {.words = "a misplaced row of scales: those of four keys are taken to be interleaved",
                  .scale = scale_if_interleaved,
                  .can_happen_in = is_nvfp4_v},
                 sink);
}

void nibbles_swapped(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  misread_caches(row,
                 {.words = "swapped nibbles: the even column is in the low nibble of its byte",
                  .column_xor = 1,
                  .can_happen_in = holds_nibbles},
                 sink);
}

void extra_cache_misapplied(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  const Problem& problem = row.whole_problem();
  if (!problem.has_extra_cache()) return;
  const std::span<const int32_t> list = row.inputs().indices_of(row.row());
  const Guess first = row.attend_stored(keys_in(list.first(problem.topk), keys_of(row.row(), problem)));
  const Guess second = row.attend_stored(keys_in(list.last(problem.extra_topk), {}));
  sink("the first cache alone, without the second", first);
  sink("the second cache alone, without the first", second);
  for (const double weight : {1.0, 0.5}) {
    Guess both{first.o, kNoClaim};
    for (size_t d = 0; d < both.o.size(); ++d) both.o[d] = weight * (first.o[d] + second.o[d]);
    sink(fmt::format("a softmax for each cache, whose results are {}", weight == 1 ? "added" : "averaged"), both);
  }
}

}  // namespace fmha::faults
