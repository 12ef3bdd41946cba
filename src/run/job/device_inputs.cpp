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

/// Entries past a sequence's length all name one page, which nothing is written to.
std::vector<int32_t> shuffled_page_table(const Problem& problem, Random random) {
  std::vector<int32_t> pages(pool_pages(problem));
  std::iota(pages.begin(), pages.end(), 0);
  random.shuffle(std::span(pages));
  const int32_t spare = pages.back();
  pages.pop_back();
  const int64_t per_sequence = pages_per_sequence(problem);
  for (int64_t i = 0; i < std::ssize(pages); ++i)
    if (i % per_sequence * problem.page_size >= problem.sequence(i / per_sequence).sk) pages[i] = spare;
  return pages;
}

/// Copies `keys` rows of `columns` elements, `row_stride` apart, into as many columns, `column_stride` apart.
template <class Element>
void transpose(const std::byte* from, int64_t row_stride, int64_t keys, int64_t columns, std::byte* to,
               int64_t column_stride) {
  for (int64_t d = 0; d < columns; ++d)
    for (int64_t j = 0; j < keys; ++j)
      std::memcpy(to + (d * column_stride + j) * sizeof(Element), from + (j * row_stride + d) * sizeof(Element),
                  sizeof(Element));
}

}  // namespace

InputArranger::InputArranger(const Problem& problem, uint64_t seed) : problem_(problem), layout_(layout_of(problem)) {
  if (problem.is_paged()) {
    page_table_ = shuffled_page_table(problem, Random(seed).fork('p'));
    k_ = HostBuffer(layout_.k.bytes());
  }
  if (!problem.shared_kv && has_gaps(problem)) v_ = HostBuffer(layout_.v.bytes());
}

std::vector<InputImage> InputArranger::arrange(const Inputs& inputs, Gaps gaps) {
  if (std::exchange(gaps_, gaps) != gaps)
    for (HostBuffer* pool : {&k_, &v_}) fill_gaps(pool->as(), gaps);
  std::vector<InputImage> images = {{"q", inputs.q.bytes()},
                                    {"k", problem_.is_paged() ? paged(inputs.k, k_) : inputs.k.bytes()}};
  if (!problem_.shared_kv) images.push_back({"v", arranged_values(inputs.v)});
  if (problem_.is_paged()) images.push_back({"page_table", std::as_bytes(std::span(page_table_))});
  if (inputs.sinks) images.push_back({"sinks", inputs.sinks->bytes()});
  if (problem_.has_scales()) images.push_back({"scales", std::as_bytes(std::span(&inputs.scales, 1))});
  if (problem_.has_lists()) images.push_back({"indices", std::as_bytes(std::span(inputs.indices))});
  return images;
}

std::span<const std::byte> InputArranger::arranged_values(const Tensor& v) {
  if (problem_.is_paged()) return paged(v, v_);
  return problem_.v_layout == VLayout::kTransposed ? transposed(v) : v.bytes();
}

std::span<const std::byte> InputArranger::transposed(const Tensor& v) {
  constexpr int64_t kKeysPerBlock = 64;  // whole cache lines of the result
  const TensorLayout& layout = layout_.v;
  const int bytes = element_bytes(layout.dtype);
  const auto transpose_block = bytes == 1 ? transpose<uint8_t> : transpose<uint16_t>;
  const int64_t blocks = ceil_div(problem_.sk, kKeysPerBlock);
  parallel_for(problem_.batch * problem_.kv_heads * blocks, [&](int64_t i) {
    const int64_t batch = i / blocks / problem_.kv_heads;
    const int64_t head = i / blocks % problem_.kv_heads;
    const int64_t first = i % blocks * kKeysPerBlock;
    const int64_t count = std::min(kKeysPerBlock, problem_.sk - first);
    const std::byte* from = v.row_bytes(v.row_index(batch, first, head)).data();
    std::byte* to = &v_.as()[(batch * layout.batch_stride + head * layout.head_stride + first) * bytes];
    transpose_block(from, problem_.kv_heads * problem_.hdv, count, problem_.hdv, to, layout.column_stride);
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
