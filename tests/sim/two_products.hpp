#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/number_format.hpp"
#include "sim/bench.hpp"
#include "sim/planted.hpp"

namespace fmha {

/// A run of faults/tmem_flow.cu or faults/shared_flow.cu, whose sums are exact.
class TwoProducts {
 public:
  static constexpr int kSide = 128;

  static float x(int row, int column) {
    return static_cast<float>((row * row + 3 * column + row * column / 7) % 5 - 2);
  }
  static float score(int row, int key) {
    float sum = 0;
    for (int i = 0; i < 64; ++i) sum += x(row, i) * x(key, i);
    return sum;
  }

  TwoProducts(const std::string& kernel, const std::string& fault, SimOptions options = {},
              TensorMapShape::Swizzle of_input = TensorMapShape::Swizzle::k128B)
      : is_blackwell_(kernel == "tmem_flow"),
        bench_(with_arch(std::move(options)), std::as_bytes(std::span<const uint16_t>(input())), kSide * kSide * 4) {
    using enum TensorMapShape::Swizzle;
    static std::map<std::string, CompiledKernel> known;
    CompiledKernel& compiled = known[kernel + " " + fault];
    if (compiled.ptx.empty()) compiled = compile({path_of(kernel), kernel, {{"FAULT", fault}}}, arch());

    const TensorMapShape in{
        .sizes = {kSide, kSide}, .strides_bytes = {kSide * 2}, .box = {64, 64}, .swizzle = of_input};
    const TensorMapShape out{TensorMapShape::Element::kFp32, {32, 64}, {32 * 4}, {32, 64}, {}, k128B};
    std::vector maps{Argument::of(bench_.device->encode(in, bench_.in))};
    if (!is_blackwell_) maps.push_back(Argument::of(bench_.device->encode(out, bench_.out)));
    outcome = bench_.run(compiled, {.block = {128, 1, 1}}, maps);
  }

  bool is_right() const {
    const int columns = is_blackwell_ ? kSide : 32;
    std::vector<float> expected(static_cast<size_t>(is_blackwell_ ? kSide : 64) * columns);
    for (int row = 0; row < std::ssize(expected) / columns; ++row) {
      for (int key = 0; key < 64; ++key) {
        const float weight = score(row, key);
        for (int column = 0; column < columns; ++column) expected[row * columns + column] += weight * x(key, column);
      }
    }
    return bench_.output<float>(expected.size()) == expected;
  }

  Outcome outcome;

 private:
  static std::vector<uint16_t> input() {
    std::vector<uint16_t> values(static_cast<size_t>(kSide) * kSide);
    for (int i = 0; i < std::ssize(values); ++i) values[i] = encode(x(i / kSide, i % kSide), DType::kBf16);
    return values;
  }
  int arch() const { return is_blackwell_ ? 100 : 90; }
  SimOptions with_arch(SimOptions options) const {
    options.arch = arch();
    return options;
  }

  bool is_blackwell_;
  SimBench bench_;
};

}  // namespace fmha
