// Tensor copies: every swizzle and rank, and boxes that cross each edge of their tensor.
#include <fmt/core.h>

#include <algorithm>
#include <cstddef>

#include "conformance/abi.hpp"
#include "conformance/suites/experiments.hpp"
#include "core/math.hpp"

namespace fmha::conformance {
namespace {

using Shape = TensorMapShape;
using Element = Shape::Element;
using Swizzle = Shape::Swizzle;

constexpr size_t kTensorBytes = 32768;

uint32_t box_bytes(const Shape& shape) {
  uint32_t bytes = shape.element == Element::kU8 ? 1 : shape.element == Element::kFp32 ? 4 : 2;
  for (size_t i = 0; i < shape.box.size(); ++i)
    bytes *= i == 0 || shape.element_strides.empty() ? shape.box[i] : ceil_div(shape.box[i], shape.element_strides[i]);
  return bytes;
}

Experiment copy(const std::string& name, TmaAction action, const Shape& shape, const std::vector<int32_t>& corner,
                uint32_t tile_offset = 0) {
  TmaParams params{};
  std::ranges::copy(corner, params.corner);
  params.rank = static_cast<int32_t>(corner.size());
  params.tile_offset = tile_offset;
  params.box_bytes = box_bytes(shape);
  params.action = action;

  const bool loads = action == TmaAction::kLoad;
  Launch launch = launch_of("tma.cu", "tma", kLogThreads);
  launch.arguments.push_back(Argument::of(params));
  launch.arguments.back().patches.push_back({offsetof(TmaParams, map), TensorMapRef{{loads ? "in" : "out"}, shape}});
  return {launch, random_floats(kTensorBytes, sim::kBfloat, false), {{name, loads ? kTmaTileBytes : kTensorBytes}}};
}

/// 100 columns, of which the last four end inside a chunk, and 40 rows.
Shape matrix(uint32_t box_columns, Swizzle swizzle, Element element = Element::kBf16) {
  return {.element = element, .sizes = {100, 40}, .strides_bytes = {416}, .box = {box_columns, 12}, .swizzle = swizzle};
}

Shape filled_with_nan(Shape shape) {
  shape.fill_with_nan = true;
  return shape;
}

}  // namespace

std::vector<Experiment> tma_experiments() {
  using enum TmaAction;
  const Shape line{.element = Element::kU8, .sizes = {1000}, .box = {256}};
  const Shape cube{.sizes = {64, 6, 5}, .strides_bytes = {1024, 128}, .box = {32, 4, 3}, .swizzle = Swizzle::k64B};
  const Shape rank4{
      .sizes = {64, 9, 3, 2}, .strides_bytes = {384, 128, 4096}, .box = {64, 8, 1, 2}, .swizzle = Swizzle::k128B};
  const Shape rank5{
      .element = Element::kFp32, .sizes = {8, 3, 3, 3, 3}, .strides_bytes = {32, 96, 288, 864}, .box = {4, 2, 2, 2, 2}};
  std::vector<Experiment> experiments{
      copy("load.1d", kLoad, line, {896}),
      copy("load.3d", kLoad, cube, {32, 3, -1}),
      copy("load.4d", kLoad, rank4, {0, 4, 2, 0}),
      copy("load.5d", kLoad, rank5, {4, 1, 2, -1, 1}),
      copy("load.outside", kLoad, matrix(64, Swizzle::k128B), {128, 50}),
      copy("load.nan.bf16", kLoad, filled_with_nan(matrix(64, Swizzle::k128B)), {64, 32}),
      copy("load.nan.fp16", kLoad, filled_with_nan(matrix(64, Swizzle::k128B, Element::kFp16)), {64, 32}),
      copy("load.nan.fp32", kLoad, filled_with_nan(matrix(32, Swizzle::k128B, Element::kFp32)), {80, 32}),
      copy("store.1d", kStore, line, {896}),
      copy("store.3d", kStore, cube, {32, 3, 3}),
      copy("store.5d", kStore, rank5, {4, 1, 2, 0, 1}),
      copy("add.bf16", kAdd, matrix(64, Swizzle::k128B), {64, 32}),
      copy("add.fp32", kAdd, matrix(16, Swizzle::k64B, Element::kFp32), {16, 4}),
  };
  for (const Swizzle swizzle : {Swizzle::kNone, Swizzle::k32B, Swizzle::k64B, Swizzle::k128B}) {
    const int bytes = swizzle == Swizzle::kNone ? 0 : 16 << static_cast<int>(swizzle);
    const Shape shape = matrix(bytes == 0 ? 24 : bytes / 2, swizzle);
    const auto name = [&](std::string_view what) { return fmt::format("{}.swizzle{}", what, bytes); };
    experiments.push_back(copy(name("load"), kLoad, shape, {8, 5}));
    experiments.push_back(copy(name("load.before"), kLoad, shape, {-8, -3}));
    experiments.push_back(copy(name("load.beyond"), kLoad, shape, {88, 33}));
    experiments.push_back(copy(name("load.shifted-tile"), kLoad, shape, {8, 5}, 384));
    experiments.push_back(copy(name("store"), kStore, shape, {8, 5}, 1024));
    experiments.push_back(copy(name("store.beyond"), kStore, shape, {88, 33}));
  }
  return experiments;
}

std::vector<Experiment> odd_box_experiments() {
  Shape strided = matrix(64, Swizzle::k128B);
  strided.element_strides = {1, 5};
  return {copy("load.every-fifth-row", TmaAction::kLoad, strided, {0, 31}),
          copy("load.narrower-than-swizzle", TmaAction::kLoad, matrix(16, Swizzle::k128B), {8, 5}),
          copy("store.narrower-than-swizzle", TmaAction::kStore, matrix(16, Swizzle::k64B), {8, 5})};
}

}  // namespace fmha::conformance
