// `mma.sync` and `wgmma`: layouts on whole numbers, bit for bit, and rounding on fractions, within a bound.
#include <fmt/core.h>

#include <bit>

#include "conformance/abi.hpp"
#include "conformance/suites/experiments.hpp"

namespace fmha::conformance {
namespace {

using sim::FloatFormat;
using sim::kBfloat;
using sim::kE5m2;
using sim::kHalf;
using sim::kTensorFloat;

/// For sums of magnitude up to 16. Tensor cores align products to the largest and cut off low bits: they keep about 24
/// of a 16-bit sum, and about 13 of an 8-bit one.
constexpr Tolerance kInexactSum{.absolute = 0x1p-18};
constexpr Tolerance kInexactFp8Sum{.absolute = 0x1p-7};

Experiment mma(const std::string& name, MmaForm form, const FloatFormat& format,
               std::optional<Tolerance> tolerance = {}) {
  constexpr size_t kInputWords = 8;
  constexpr size_t kResults = 4;
  Launch launch = launch_of("mma.cu", "mma", kWarpThreads);
  launch.arguments.push_back(Argument::of(form));
  return {launch,
          random_floats(kWarpThreads * kInputWords * 4, format, !tolerance),
          {{name, kWarpThreads * kResults * 4, tolerance}}};
}

/// `swizzle_bytes` is 16 for none.
constexpr uint64_t descriptor(uint64_t start, uint64_t leading, uint64_t stride, uint32_t swizzle_bytes) {
  const uint64_t mode = swizzle_bytes == 16 ? 0 : 8 - std::countr_zero(swizzle_bytes);
  return start / 16 | leading / 16 << 16 | stride / 16 << 32 | mode << 62;
}
static_assert(descriptor(0x400, 0x4000, 1024, 128) == 0x4000'0040'0400'0040);

Experiment wgmma(const std::string& name, const WgmmaParams& params, const FloatFormat& format,
                 std::optional<Tolerance> tolerance = {}) {
  Launch launch = launch_of("wgmma.cu", "wgmma", kWarpgroupThreads);
  launch.arguments.push_back(Argument::of(params));
  return {launch,
          random_floats(kWgmmaTileBytes, format, !tolerance),
          {{name, sizeof(float) * kWarpgroupThreads * kWgmmaAccumulators, tolerance}}};
}

/// The offsets are all different, so that one taken for another shows.
void add_layouts(std::vector<Experiment>& experiments, uint32_t width) {
  using enum WgmmaForm;
  const uint32_t atom = 8 * width;
  const uint32_t last_step = width > 32 ? width - 32 : 0;
  const uint64_t k_major_a = descriptor(1024, 4096, 2 * atom, width);
  const uint64_t k_major_b = descriptor(8192 + last_step, 6144, atom, width);
  const uint64_t mn_major = descriptor(2048, 3 * atom, 2 * atom + 1024, width);
  const auto add = [&](std::string_view name, const WgmmaParams& params, const FloatFormat& format) {
    experiments.push_back(wgmma(fmt::format("{}.swizzle{}", name, width == 16 ? 0 : width), params, format));
  };
  add("bf16.k-major", {k_major_a, k_major_b, kBf16, 1}, kBfloat);
  add("bf16.mn-major-a", {mn_major, k_major_b, kBf16TransposeA, 1}, kBfloat);
  add("bf16.mn-major-b", {k_major_a, mn_major, kBf16TransposeB, 1}, kBfloat);
  add("bf16.registers", {0, mn_major, kBf16FromRegisters, 1}, kBfloat);
  add("bf16.second-row", {k_major_a + width / 16, k_major_b, kBf16, 1}, kBfloat);
  add("f16.mn-major", {mn_major, mn_major + atom / 16, kF16, 1}, kHalf);
  add("tf32", {k_major_a, k_major_b, kTf32, 1}, kTensorFloat);
  add("e4m3", {k_major_a, k_major_b, kE4m3, 1}, sim::kE4m3);
}

/// Every byte is an integer, so these take any bits.
Experiment on_bytes(Experiment experiment) {
  experiment.input = random_bytes(experiment.input.size());
  return experiment;
}

/// Tiles whose swizzle pattern starts some rows of 128 bytes past its usual boundary.
void add_base_offsets(std::vector<Experiment>& experiments, uint32_t width) {
  for (const uint64_t rows : {1, 3, 6}) {
    const auto shifted = [&](uint64_t aligned) { return (aligned + rows * 128 / 16) | rows << 49; };
    const uint64_t k_major = shifted(descriptor(1024, 0, 8 * width, width));
    const uint64_t mn_major = shifted(descriptor(8192, 24 * width, 16 * width + 1024, width));
    experiments.push_back(wgmma(fmt::format("bf16.base-offset{}.swizzle{}", rows, width),
                                {k_major, mn_major, WgmmaForm::kBf16TransposeB, 1}, kBfloat));
  }
}

}  // namespace

std::vector<Experiment> mma_experiments() {
  return {mma("bf16", MmaForm::kBf16, kBfloat),
          mma("f16", MmaForm::kF16, kHalf),
          mma("f16.k8", MmaForm::kF16K8, kHalf),
          mma("f16.accumulator", MmaForm::kF16Accumulator, kHalf),
          mma("tf32", MmaForm::kTf32, kTensorFloat),
          mma("tf32.k4", MmaForm::kTf32K4, kTensorFloat),
          mma("e4m3", MmaForm::kE4m3, sim::kE4m3),
          mma("bf16.inexact", MmaForm::kBf16, kBfloat, kInexactSum),
          mma("f16.inexact", MmaForm::kF16, kHalf, kInexactSum),
          mma("tf32.inexact", MmaForm::kTf32, kTensorFloat, kInexactSum),
          on_bytes(mma("s8.u8", MmaForm::kS8U8, kE5m2)),
          on_bytes(mma("u8.s8.k16", MmaForm::kU8S8K16, kE5m2)),
          on_bytes(mma("s8.satfinite", MmaForm::kS8Saturated, kE5m2))};
}

std::vector<Experiment> wgmma_experiments() {
  constexpr uint64_t kA = descriptor(0, 0, 1024, 128);
  constexpr uint64_t kB = descriptor(8192, 0, 1024, 128);
  std::vector<Experiment> experiments{
      wgmma("bf16.overwrite", {kA, kB, WgmmaForm::kBf16, 0}, kBfloat),
      wgmma("bf16.negated", {kA, kB, WgmmaForm::kBf16NegateB, 1}, kBfloat),
      wgmma("bf16.n24", {kA, kB, WgmmaForm::kBf16Narrow, 1}, kBfloat),
      wgmma("f16.accumulator", {kA, kB, WgmmaForm::kF16Accumulator, 0}, kHalf),
      wgmma("tf32.registers", {0, kB, WgmmaForm::kTf32FromRegisters, 1}, kTensorFloat),
      wgmma("e5m2.registers", {0, kB, WgmmaForm::kE5m2FromRegisters, 1}, kE5m2),
      wgmma("bf16.inexact", {kA, kB, WgmmaForm::kBf16, 1}, kBfloat, kInexactSum),
      wgmma("e4m3.inexact", {kA, kB, WgmmaForm::kE4m3, 1}, sim::kE4m3, kInexactFp8Sum),
  };
  for (const uint32_t width : {16, 32, 64, 128}) add_layouts(experiments, width);
  experiments.push_back(on_bytes(wgmma("s8.u8", {kA, kB, WgmmaForm::kS8U8, 1}, kE5m2)));
  experiments.push_back(
      on_bytes(wgmma("s8.satfinite.registers", {0, kB, WgmmaForm::kS8SaturatedFromRegisters, 1}, kE5m2)));
  for (const uint32_t width : {32, 64, 128}) add_base_offsets(experiments, width);
  return experiments;
}

}  // namespace fmha::conformance
