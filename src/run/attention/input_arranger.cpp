#include "run/attention/input_arranger.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "core/math.hpp"
#include "core/parallel.hpp"
#include "core/random.hpp"
#include "problem/layout.hpp"
#include "problem/mxfp8.hpp"

namespace fmha {
namespace {

constexpr int64_t kChunkBytes = 2 << 20;

std::vector<int32_t> shuffled_pages(int64_t count, Random random) {
  std::vector<int32_t> pages(count);
  std::iota(pages.begin(), pages.end(), 0);
  random.shuffle(std::span(pages));
  return pages;
}

/// Entries past a sequence's length all name one page, which nothing is written to.
std::vector<int32_t> shuffled_page_table(const Problem& problem, Random random) {
  std::vector<int32_t> pages = shuffled_pages(pool_pages(problem), random);
  const int32_t spare = pages.back();
  pages.pop_back();
  const int64_t per_sequence = pages_per_sequence(problem);
  for (int64_t i = 0; i < std::ssize(pages); ++i)
    if (i % per_sequence * problem.page_size >= problem.sequence(i / per_sequence).sk) pages[i] = spare;
  return pages;
}

/// Copies `keys` rows of `columns` elements, `row_stride` apart, into as many columns, `column_stride` apart.
template <class Element>
void transpose_rows(const std::byte* from, int64_t row_stride, int64_t keys, int64_t columns, std::byte* to,
                    int64_t column_stride) {
  for (int64_t d = 0; d < columns; ++d)
    for (int64_t j = 0; j < keys; ++j)
      std::memcpy(to + (d * column_stride + j) * sizeof(Element), from + (j * row_stride + d) * sizeof(Element),
                  sizeof(Element));
}

/// The tiles' padding is zero, as cuDNN's quantiser leaves it.
void tile_scales(const MxScales& scales, std::span<const std::byte> dense, std::span<std::byte> tiles) {
  const int64_t head_bytes = scales.tiles_per_head() * MxScales::kTileBytes;
  parallel_for(scales.batch * scales.heads, [&](int64_t i) {
    const std::span<std::byte> own = tiles.subspan(i * head_bytes, head_bytes);
    std::ranges::fill(own, std::byte{0});
    for (int64_t row = 0; row < scales.rows; ++row)
      for (int64_t block = 0; block < scales.blocks; ++block)
        own[scales.tiled_offset(row, block)] =
            dense[scales.dense_index(i / scales.heads, i % scales.heads, row, block)];
  });
}

/// For each sequence, the entries up to the last that names a key in any of its lists.
std::vector<int32_t> list_lengths(const Problem& problem, int64_t topk, std::span<const int32_t> lists) {
  std::vector<int32_t> lengths(problem.batch);
  for (int64_t query = 0; query < problem.batch * problem.sq; ++query) {
    int32_t& length = lengths[query / problem.sq];
    for (int64_t place = length; place < topk; ++place)
      if (lists[query * topk + place] != kNoKey) length = static_cast<int32_t>(place + 1);
  }
  return lengths;
}

}  // namespace

TensorSpec without_gaps(TensorSpec tensor) {
  tensor.lay_out(tensor.letters);
  return tensor;
}

InputArranger::InputArranger(const Problem& problem, uint64_t seed) : problem_(problem) {
  if (problem.is_paged()) page_table_ = shuffled_page_table(problem, Random(seed).fork('p'));
  if (problem.is_paged() && problem.has_extra_cache()) {
    extra_page_table_ = shuffled_pages(packed_caches(problem).back().pages, Random(seed).fork('x'));
    extra_page_table_.pop_back();
  }
}

std::span<const std::byte> InputArranger::arrange(const TensorSpec& tensor, const Checker& checker, Gaps gaps) {
  if (tensor.name == "page_table") return std::as_bytes(std::span(page_table_));
  if (tensor.name == "extra_page_table") return std::as_bytes(std::span(extra_page_table_));
  const std::vector<PackedCache> caches = packed_caches(problem_);
  for (const PackedCache& cache : caches) {
    if (tensor.name == cache.name("topk_length"))
      return std::as_bytes(
          std::span(lists_[tensor.name] = list_lengths(problem_, cache.topk, indices_into(cache, checker, false))));
    if (const bool in_kvcache = tensor.name == cache.name("indices_in_kvcache");
        in_kvcache || tensor.name == cache.name("indices"))
      return std::as_bytes(std::span(lists_[tensor.name] = indices_into(cache, checker, in_kvcache)));
  }
  const std::span<const std::byte> dense = contents_of(tensor, checker);
  if (tensor.placement == Placement::kDense) return dense;

  Image& image = images_[tensor.name];
  if (!image.gaps) image.bytes = HostBuffer(tensor.padded_bytes());
  if (std::exchange(image.gaps, gaps) != gaps) fill_gaps(image.bytes.as(), gaps);
  if (tensor.placement == Placement::kPacked)
    scatter_tokens(tensor.name == "k" ? caches.front() : caches.back(), dense, image.bytes.as());
  else if (tensor.placement == Placement::kStrided)
    copy_elements(without_gaps(tensor), dense, tensor, image.bytes.as());
  else if (tensor.placement == Placement::kScaleTiles)
    tile_scales(MxScales(problem_, tensor.name.front()), dense, image.bytes.as());
  else if (tensor.placement == Placement::kPaged)
    scatter_pages(tensor, dense, image.bytes.as());
  else
    transpose(tensor, dense, image.bytes.as());
  return image.bytes.as();
}

std::span<const std::byte> InputArranger::contents_of(const TensorSpec& tensor, const Checker& checker) {
  if (tensor.placement == Placement::kPacked) return checker.input("packed_" + tensor.name);
  const bool is_scales = tensor.name.ends_with("_block_scale");
  if (!problem_.nvfp4_cache || !(is_scales || tensor.name == "k" || tensor.name == "v"))
    return checker.input(tensor.name);
  const bool is_v = tensor.name.starts_with('v');
  return nvfp4_parts_[tensor.name] =
             nvfp4_part(is_v ? problem_.hdv : problem_.hd, checker.input(is_v ? "packed_v" : "packed_k"), is_scales);
}

void InputArranger::transpose(const TensorSpec& tensor, std::span<const std::byte> dense,
                              std::span<std::byte> image) const {
  constexpr int64_t kKeysPerTile = 64;  // whole cache lines of the result
  const int64_t keys = tensor.shape[1], heads = tensor.shape[2], columns = tensor.shape[3];
  const int64_t bytes = tensor.element_bytes();
  const auto transpose_tile = bytes == 1 ? transpose_rows<uint8_t> : transpose_rows<uint16_t>;
  const int64_t tiles = ceil_div(keys, kKeysPerTile);
  parallel_for(problem_.batch * heads * tiles, [&](int64_t i) {
    const int64_t batch = i / tiles / heads;
    const int64_t head = i / tiles % heads;
    const int64_t first = i % tiles * kKeysPerTile;
    const std::byte* from = &dense[((batch * keys + first) * heads + head) * columns * bytes];
    std::byte* to = &image[(batch * tensor.stride_of('b') + head * tensor.stride_of('h') + first) * bytes];
    transpose_tile(from, heads * columns, std::min(kKeysPerTile, keys - first), columns, to, tensor.stride_of('d'));
  });
}

void InputArranger::scatter_pages(const TensorSpec& tensor, std::span<const std::byte> dense,
                                  std::span<std::byte> pool) const {
  const int64_t key_bytes = tensor.format.bytes_of(tensor.stride_of('s'));
  const int64_t page_bytes = problem_.page_size * key_bytes;
  const int64_t per_sequence = pages_per_sequence(problem_);
  parallel_chunks(std::ssize(page_table_), ceil_div(kChunkBytes, page_bytes), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t batch = i / per_sequence;
      const int64_t first = i % per_sequence * problem_.page_size;
      if (const int64_t keys = std::min(problem_.page_size, problem_.sequence(batch).sk - first); keys > 0)
        std::memcpy(&pool[page_table_[i] * page_bytes], &dense[(batch * problem_.sk + first) * key_bytes],
                    keys * key_bytes);
    }
  });
}

int64_t InputArranger::page_of(const PackedCache& cache, int64_t batch, int64_t key) const {
  if (!problem_.is_paged()) return batch;
  return (cache.is_extra ? extra_page_table_ : page_table_)[batch * cache.pages_per_sequence + key / cache.page_keys];
}

void InputArranger::scatter_tokens(const PackedCache& cache, std::span<const std::byte> tokens,
                                   std::span<std::byte> pool) const {
  const int64_t token_bytes = cache.layout->token_bytes;
  parallel_chunks(problem_.batch * cache.keys, kChunkBytes / token_bytes, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t batch = i / cache.keys, key = i % cache.keys;
      if (problem_.is_paged() && !cache.is_extra && key >= problem_.sequence(batch).sk) continue;
      cache.layout->store(tokens.subspan(i * token_bytes, token_bytes), key % cache.page_keys,
                          pool.subspan(page_of(cache, batch, key) * cache.page_bytes(), cache.page_keys * token_bytes));
    }
  });
}

std::vector<int32_t> InputArranger::indices_into(const PackedCache& cache, const Checker& checker,
                                                 bool in_kvcache) const {
  const std::span<const std::byte> bytes = checker.input("indices");
  std::vector<int32_t> joined(bytes.size() / sizeof(int32_t));
  std::memcpy(joined.data(), bytes.data(), bytes.size());
  std::vector<int32_t> keys = cache.own_indices(problem_, joined);
  for (int64_t i = 0; in_kvcache && i < std::ssize(keys); ++i)
    if (const int64_t key = keys[i]; key != kNoKey)
      keys[i] = static_cast<int32_t>(page_of(cache, i / cache.topk / problem_.sq, key) * cache.page_keys +
                                     key % cache.page_keys);
  return keys;
}

}  // namespace fmha
