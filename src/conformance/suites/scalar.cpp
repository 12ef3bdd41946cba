// Scalar instructions, on every pair of 32 edge values and on as many random ones.
#include <array>
#include <bit>
#include <cmath>

#include "conformance/abi.hpp"
#include "conformance/scalar_instructions.hpp"
#include "conformance/suites/experiments.hpp"
#include "core/random.hpp"

namespace fmha::conformance {
namespace {

constexpr int kEdges = 32;
template <class T>
using Edges = std::array<T, kEdges>;

// Zeros, subnormals, infinities and NaNs, and the ties and limits of the narrower types and of the integers.
constexpr Edges<uint32_t> kF32Edges{0x00000000, 0x80000000, 0x00000001, 0x807fffff, 0x00800000, 0x3f800000, 0xbf800000,
                                    0x3f000000, 0x3fc00000, 0xc0200000, 0x3f808000, 0x3f818000, 0x3f801000, 0x3f880000,
                                    0x33000000, 0x33000001, 0x387fe000, 0x3a800000, 0x43e00000, 0x43e80000, 0x47700000,
                                    0x477fe000, 0x477ff000, 0xc2fe0000, 0x4f000000, 0xcf000001, 0x5f800000, 0x7f7fffff,
                                    0x7f800000, 0xff800000, 0x7fc00000, 0xffa12345};

constexpr Edges<int64_t> kIntegerEdges{0,
                                       1,
                                       -1,
                                       2,
                                       -2,
                                       3,
                                       7,
                                       -7,
                                       127,
                                       128,
                                       -128,
                                       -129,
                                       255,
                                       256,
                                       0x7fff,
                                       0x8000,
                                       0xffff,
                                       65520,
                                       0x7fffff,
                                       0x800000,
                                       0x1000001,
                                       0x7fffffff,
                                       0x80000000,
                                       -0x80000000LL,
                                       0xffffffff,
                                       0x100000000,
                                       0x3210,
                                       0x89ab,
                                       INT64_MAX,
                                       INT64_MIN,
                                       0x20000000000001,
                                       0x5555555555555555};

constexpr Edges<uint8_t> kCountEdges{0,  1,  2,  3,  4,  5,  7,  8,  9,  12, 15, 16, 17, 20,  23,  24,
                                     25, 28, 30, 31, 32, 33, 40, 47, 48, 62, 63, 64, 65, 100, 128, 255};

/// Mostly from 2^-20 to 2^20, where sums round in earnest.
double random_real(Random& random) {
  const int exponent = static_cast<int>(random.below(8) == 0 ? random.below(280) - 150 : random.below(40) - 20);
  return std::ldexp(static_cast<double>(static_cast<int64_t>(random.next())), exponent - 63);
}

uint64_t value_from(Pool pool, std::optional<int> edge, Random& random) {
  const double real = edge ? std::bit_cast<float>(kF32Edges[*edge]) : random_real(random);
  const auto pair_of = [&](const sim::FloatFormat& format) {
    return format.encode(real) | format.encode(random_real(random)) << 16;
  };
  switch (pool) {
    case Pool::kF32: return edge ? kF32Edges[*edge] : std::bit_cast<uint32_t>(static_cast<float>(real));
    case Pool::kModerate:
      return std::bit_cast<uint32_t>(static_cast<float>(random.below(6'280'001) - 3'140'000) / 1e6F);
    case Pool::kF64: return std::bit_cast<uint64_t>(real);
    case Pool::kF16: return pair_of(sim::kHalf);
    case Pool::kBf16: return pair_of(sim::kBfloat);
    case Pool::kFp8: return random.next();
    case Pool::kInteger:
      return edge ? kIntegerEdges[*edge] : static_cast<int64_t>(random.next()) >> (real < 0 ? 44 : 0);
    case Pool::kCount: return edge ? kCountEdges[*edge] : random.below(70);
  }
  return 0;
}

/// Even threads get edge values, and the first 32 of them cover all, for the outputs that are only sampled.
std::vector<std::byte> scalar_input() {
  Random random(1);
  std::vector<uint64_t> values(size_t{kPools} * kScalarOperands * kScalarThreads);
  for (int pool = 0; pool < kPools; ++pool) {
    for (int thread = 0; thread < kScalarThreads; ++thread) {
      const int pair = thread / 2;
      const std::array<int, kScalarOperands> edges{pair, pair / kEdges + 5 * pair, 3 * (pair / kEdges) + 11 * pair};
      for (int operand = 0; operand < kScalarOperands; ++operand)
        values[scalar_input_index(static_cast<Pool>(pool), operand, thread)] = value_from(
            static_cast<Pool>(pool), thread % 2 == 0 ? std::optional(edges[operand] % kEdges) : std::nullopt, random);
    }
  }
  const auto bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

std::vector<Experiment> scalar_experiment(const std::string& list, std::vector<Output> outputs) {
  constexpr uint32_t kBlockThreads = 256;
  Launch launch = launch_of("scalar.cu", "scalar", kBlockThreads);
  launch.kernel.defines["INSTRUCTIONS"] = list;
  launch.shape.grid[0] = kScalarThreads / kBlockThreads;
  return {{launch, scalar_input(), std::move(outputs)}};
}

constexpr size_t kOutputBytes = kScalarThreads * sizeof(uint64_t);

}  // namespace

#define FMHA_EXACT(name, ...) {name, kOutputBytes},
#define FMHA_BOUNDED(name, text, a, b, c, relative, absolute) \
  {name, kOutputBytes, Tolerance{std::exp2(relative), std::exp2(absolute), sizeof(uint64_t)}},
#define FMHA_EXPERIMENT(list, output) scalar_experiment(#list, {list(output)})

std::vector<Experiment> integer_experiments() { return FMHA_EXPERIMENT(FMHA_INTEGER_INSTRUCTIONS, FMHA_EXACT); }
std::vector<Experiment> float_experiments() { return FMHA_EXPERIMENT(FMHA_FLOAT_INSTRUCTIONS, FMHA_EXACT); }
std::vector<Experiment> conversion_experiments() { return FMHA_EXPERIMENT(FMHA_CONVERSION_INSTRUCTIONS, FMHA_EXACT); }
std::vector<Experiment> approximate_experiments() {
  return FMHA_EXPERIMENT(FMHA_APPROXIMATE_INSTRUCTIONS, FMHA_BOUNDED);
}

}  // namespace fmha::conformance
