#include "check/classic.hpp"

#include <array>
#include <bit>

#include "core/number_format.hpp"

namespace fmha {
namespace {

/// The sequence of glibc's rand, without its global state and on any C library: an additive lagged Fibonacci
/// generator that a Lehmer generator seeds.
class GlibcRand {
 public:
  explicit GlibcRand(uint32_t seed) {
    history_[0] = seed;
    for (; count_ < kLongLag; ++count_) history_[count_] = uint64_t{history_[count_ - 1]} * 16807 % 2147483647;
    for (; count_ < kLongLag + kShortLag; ++count_) history_[count_] = history_[count_ - kLongLag];
    for (size_t i = 0; i < 10 * kLongLag; ++i) next();
  }

  uint32_t next() {
    const uint32_t sum = history_[(count_ - kLongLag) % kKept] + history_[(count_ - kShortLag) % kKept];
    history_[count_++ % kKept] = sum;
    return sum >> 1;
  }

 private:
  static constexpr size_t kLongLag = 31;
  static constexpr size_t kShortLag = 3;
  static constexpr size_t kKept = 64;

  std::array<uint32_t, kKept> history_{};
  size_t count_ = 1;
};

float classic_value(GlibcRand& random) {
  const float value = static_cast<float>(random.next() % 100) / 100.0F - 0.5F;
  return decode(std::bit_cast<uint32_t>(value) >> 16, DType::kBf16);
}

}  // namespace

void fill_classic(const Problem& problem, Inputs& inputs) {
  GlibcRand random(42);
  for (Tensor* tensor : {&inputs.q, &inputs.k})
    for (int64_t row = 0; row < tensor->rows(); ++row)
      for (int64_t column = 0; column < problem.hd; ++column) tensor->row(row).set(column, classic_value(random));
  for (int64_t batch = 0; batch < problem.batch; ++batch)
    for (int64_t head = 0; head < problem.kv_heads; ++head)
      for (int64_t column = 0; column < problem.hdv; ++column)
        for (int64_t key = 0; key < problem.sk; ++key)
          inputs.v.row(inputs.v.row_index(batch, key, head)).set(column, classic_value(random));
}

}  // namespace fmha
