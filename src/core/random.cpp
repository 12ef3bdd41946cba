#include "core/random.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <vector>

#include "core/number_format.hpp"
#include "core/parallel.hpp"

namespace fmha {
namespace {

constexpr int kQuantiles = 1 << 14;  // their table stays in the L1 cache
constexpr int64_t kChunkElements = int64_t{1} << 20;

/// The midpoints of equally likely slices of N(0,1), each found by Newton's method from the one before.
std::vector<float> normal_quantiles() {
  constexpr int kNewtonSteps = 5;
  std::vector<float> quantiles(kQuantiles);
  double x = 0;
  for (int i = 0; i < kQuantiles / 2; ++i) {
    const double mass_from_zero = (i + 0.5) / kQuantiles;
    for (int step = 0; step < kNewtonSteps; ++step) {
      const double density = std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi);
      x += (mass_from_zero - std::erf(x / std::numbers::sqrt2) / 2) / density;
    }
    quantiles[i] = static_cast<float>(x);
    quantiles[kQuantiles - 1 - i] = static_cast<float>(-x);
  }
  return quantiles;
}

/// `Four` holds four elements.
template <class Four>
void draw(std::span<std::byte> to, const std::vector<uint16_t>& table, Random random) {
  const auto four_values = [values = table.data(), &random] {
    const uint64_t bits = random.next();
    const auto value = [&](int i) { return Four{values[(bits >> 16 * i) % kQuantiles]} << 2 * sizeof(Four) * i; };
    return value(0) | value(1) | value(2) | value(3);
  };
  size_t done = 0;
  for (; done + sizeof(Four) <= to.size(); done += sizeof(Four)) {
    const Four values = four_values();
    std::memcpy(to.data() + done, &values, sizeof values);
  }
  const Four rest = four_values();
  std::memcpy(to.data() + done, &rest, to.size() - done);
}

}  // namespace

void fill_normal(Tensor& tensor, double deviation, const Random& random) {
  static const std::vector<float> kStandard = normal_quantiles();
  std::vector<uint16_t> table(kQuantiles);
  std::ranges::transform(kStandard, table.begin(),
                         [&](float x) { return encode(static_cast<float>(x * deviation), tensor.dtype()); });
  const int bytes = element_bytes(tensor.dtype());
  const auto draw_elements = bytes == 1 ? draw<uint32_t> : draw<uint64_t>;
  parallel_chunks(tensor.rows() * tensor.columns(), kChunkElements, [&](int64_t begin, int64_t end) {
    draw_elements(tensor.bytes().subspan(begin * bytes, (end - begin) * bytes), table, random.fork(begin));
  });
}

}  // namespace fmha
