#include "run/job/device_inputs.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "core/math.hpp"
#include "core/parallel.hpp"
#include "core/random.hpp"

namespace fmha {
namespace {

constexpr int64_t kChunkBytes = 2 << 20;

HostBuffer poisoned_buffer(int64_t bytes) {
  HostBuffer buffer(bytes);
  parallel_chunks(bytes, kChunkBytes, [&](int64_t begin, int64_t end) {
    std::ranges::fill(buffer.as().subspan(begin, end - begin), kPoison);
  });
  return buffer;
}

/// Entries past a sequence's length all name one page, which nothing is written to.
std::vector<int32_t> shuffled_page_table(const Problem& problem, Random random) {
  std::vector<int32_t> pages(pool_pages(problem));
  std::iota(pages.begin(), pages.end(), 0);
  for (int64_t i = std::ssize(pages) - 1; i > 0; --i) std::swap(pages[i], pages[random.below(i + 1)]);
  const int32_t spare = pages.back();
  pages.pop_back();
  const int64_t per_sequence = pages_per_sequence(problem);
  for (int64_t i = 0; i < std::ssize(pages); ++i)
    if (i % per_sequence * problem.page_size >= problem.sequence(i / per_sequence).sk) pages[i] = spare;
  return pages;
}

}  // namespace

InputArranger::InputArranger(const Problem& problem, uint64_t seed) : problem_(problem), layout_(layout_of(problem)) {
  if (problem.is_paged()) {
    page_table_ = shuffled_page_table(problem, Random(seed).fork('p'));
    k_ = poisoned_buffer(layout_.k.bytes());
  }
  if (problem.is_paged() || problem.v_layout == VLayout::kTransposed) v_ = poisoned_buffer(layout_.v.bytes());
}

std::vector<InputImage> InputArranger::arrange(const Inputs& inputs) {
  std::vector<InputImage> images = {{"q", inputs.q.bytes()}};
  if (problem_.is_paged())
    images.insert(images.end(), {{"k", paged(inputs.k, k_)},
                                 {"v", paged(inputs.v, v_)},
                                 {"page_table", std::as_bytes(std::span(page_table_))}});
  else
    images.insert(images.end(),
                  {{"k", inputs.k.bytes()},
                   {"v", problem_.v_layout == VLayout::kTransposed ? transposed(inputs.v) : inputs.v.bytes()}});
  if (inputs.sinks) images.push_back({"sinks", inputs.sinks->bytes()});
  return images;
}

std::span<const std::byte> InputArranger::transposed(const Tensor& v) {
  using Element = uint16_t;
  constexpr int64_t kKeysPerBlock = 64;  // whole cache lines of the result
  const TensorLayout& layout = layout_.v;
  const int64_t blocks = ceil_div(problem_.sk, kKeysPerBlock);
  parallel_for(problem_.batch * problem_.kv_heads * blocks, [&](int64_t i) {
    const int64_t batch = i / blocks / problem_.kv_heads;
    const int64_t head = i / blocks % problem_.kv_heads;
    const int64_t first = i % blocks * kKeysPerBlock;
    const int64_t count = std::min(kKeysPerBlock, problem_.sk - first);
    const std::byte* from = v.row_bytes(v.row_index(batch, first, head)).data();
    const int64_t key_stride = problem_.kv_heads * problem_.hdv;
    Element* to = &v_.as<Element>()[batch * layout.batch_stride + head * layout.head_stride + first];
    for (int64_t d = 0; d < problem_.hdv; ++d)
      for (int64_t j = 0; j < count; ++j)
        std::memcpy(&to[d * layout.column_stride + j], from + (j * key_stride + d) * sizeof(Element), sizeof(Element));
  });
  return v_.as();
}

std::span<const std::byte> InputArranger::paged(const Tensor& tensor, HostBuffer& pool) const {
  const int64_t key_bytes = problem_.kv_heads * std::ssize(tensor.row_bytes(0));
  const int64_t page_bytes = problem_.page_size * key_bytes;
  const int64_t per_sequence = pages_per_sequence(problem_);
  parallel_chunks(std::ssize(page_table_), ceil_div(kChunkBytes, page_bytes), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t batch = i / per_sequence;
      const int64_t first = i % per_sequence * problem_.page_size;
      if (const int64_t keys = std::min(problem_.page_size, problem_.sequence(batch).sk - first); keys > 0)
        std::memcpy(&pool.as()[page_table_[i] * page_bytes], tensor.row_bytes(tensor.row_index(batch, first, 0)).data(),
                    keys * key_bytes);
    }
  });
  return pool.as();
}

}  // namespace fmha
