#include "conformance/suites/experiments.hpp"

#include <cstring>

#include "core/random.hpp"

namespace fmha::conformance {
namespace {

/// Recordings depend on it.
constexpr uint64_t kSeed = 1;

Argument buffer(const std::string& name) {
  Argument argument = Argument::of(uint64_t{0});
  argument.patches.push_back({0, BufferRef{name}});
  return argument;
}

}  // namespace

Launch launch_of(const std::string& file, const std::string& entry, uint32_t threads) {
  return {.kernel = {"conformance/" + file, entry},
          .shape = {.block = {threads, 1, 1}},
          .arguments = {buffer("in"), buffer("out")}};
}

std::vector<std::byte> random_bytes(size_t count) {
  Random random(kSeed);
  std::vector<std::byte> bytes(count);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random.next());
  return bytes;
}

std::vector<std::byte> random_floats(size_t bytes, const sim::FloatFormat& format, bool whole) {
  constexpr int64_t kSteps = 1 << 24;
  Random random(kSeed);
  const size_t element_bytes = (1 + format.exponent_bits + format.mantissa_bits + format.padding_bits) / 8;
  std::vector<std::byte> data(bytes);
  for (size_t at = 0; at < bytes; at += element_bytes) {
    const double value = whole ? static_cast<double>(random.below(9) - 4)
                               : static_cast<double>(random.below(2 * kSteps) - kSteps) / kSteps;
    const uint32_t bits = format.encode(value) | (random.next() & ((1U << format.padding_bits) - 1));
    std::memcpy(&data[at], &bits, element_bytes);
  }
  return data;
}

}  // namespace fmha::conformance
