#include "probes/probe.hpp"

#include <array>
#include <utility>

#include "candidates/builtin/attention_arguments.hpp"
#include "candidates/builtin/panel_maps.hpp"
#include "candidates/builtin/sm100_pipeline.hpp"
#include "core/random.hpp"

namespace fmha {
namespace {

using abi::kUmmaKeys;
using abi::kUmmaRows;
using abi::Stage;

constexpr int kPipelineKvTiles = 3;  // enough to reuse a stage, and both phases of each barrier

Values draw(ProbeData data, int rows, int columns, Random random) {
  // Sums of 256 products of -1, 0 and 1 are still exact in bf16.
  if (data != ProbeData::kGauss) return {rows, columns, [&](int, int) { return random.below(3) - 1; }};
  Tensor tensor(DType::kBf16, {rows, columns});
  fill_normal(tensor, 1, random);
  return {rows, columns, [&](int i, int j) { return tensor.at(i, j); }};
}

TensorMapRef scores_map(uint64_t keys) {
  const uint64_t row_bytes = keys * sizeof(float);
  return {{"scores"},
          {.element = TensorMapShape::Element::kFp32,
           .sizes = {keys, kUmmaRows, 1, 1},
           .strides_bytes = {row_bytes, kUmmaRows * row_bytes, kUmmaRows * row_bytes},
           .box = {abi::ProbeLayout::kScoresPanelColumns, kUmmaRows, 1, 1},
           .swizzle = TensorMapShape::Swizzle::k128B}};
}

Probe whole(std::string_view name, std::string_view summary, std::string_view kernel, Problem problem) {
  problem.sq = kUmmaRows;
  problem.sk = kPipelineKvTiles * kUmmaKeys - 5;
  return {.name = name, .summary = summary, .whole_kernel = kernel, .problem = std::move(problem)};
}

}  // namespace

std::span<const Probe> probes() {
  using enum ProbeData;
  static const std::vector<Probe> all{
      {"qk", "Q K^T alone, with TMA in and out", {{Stage::kQk, 64}, {Stage::kQk, 128}}},
      {"handoff",
       "Q K^T through the barriers from the MMA warp to the softmax warps",
       {{Stage::kHandoff, 128, kPipelineKvTiles}}},
      {"tmem-layout",
       "where S, P and O lie in tensor memory, and which thread gets which cell",
       {{Stage::kTwoMma, 128}},
       {kScoreCodes, kGauss}},
      {"two-mma", "both MMAs on a given P, with no pipeline", {{Stage::kTwoMma, 64}, {Stage::kTwoMma, 128}}},
      {"pipeline", "both MMAs on a given P, through the barriers", {{Stage::kPipeline, 128, kPipelineKvTiles}}},
      {"identity-softmax",
       "(Q K^T) V with P packed in tensor memory; then with V read from K's buffer",
       {{Stage::kIdentitySoftmax, 128}, {Stage::kSharedKv, 128}}},
      {"smem-p",
       "P from tensor memory through swizzled shared memory, at hd 256",
       {{Stage::kSharedP, 256}},
       {kRowCodes, kColumnCodes, kIntegers, kGauss}},
      whole("softmax", "the whole of sm100-6warp, under the usual check", "sm100-6warp", {.hd = 128, .hdv = 128}),
      whole("fp8", "the same in fp8", "sm100-6warp", {.hd = 128, .hdv = 128, .dtype = DType::kFp8}),
      whole("fp8-half-atom", "the same with a V of 192 columns, which end in the middle of a swizzle atom",
            "sm100-6warp", {.hd = 128, .hdv = 192, .dtype = DType::kFp8}),
      whole("block-scales", "the same on block-scaled MMAs: sm100-mxfp8", "sm100-mxfp8",
            {.hd = 128, .hdv = 128, .dtype = DType::kFp8, .mxfp8 = true}),
      whole("wrapped-map", "sm100-prefill on a small paged cache, whose tensor maps reach far past it", "sm100-prefill",
            {.hd = 64, .hdv = 64, .page_size = 16}),
      {"ws", "both MMAs as .ws, from one thread; P V has an N of 256", {{Stage::kFolded, 256}}},
      {"ws-narrow", "the same with an N of 128, and of 64", {{Stage::kFolded, 128}, {Stage::kFolded, 64}}},
      {"ws-two-warps", "the same with an N of 256, while two warps issue at once", {{Stage::kFoldedTwoWarps, 256}}},
  };
  return all;
}

ProbeInputs make_inputs(const ProbeKernel& kernel, ProbeData data) {
  const int keys = kernel.kv_tiles * kUmmaKeys;
  const Random random(1);
  ProbeInputs inputs{.q = draw(data, kUmmaRows, kernel.hd, random.fork('q')),
                     .k = draw(data, keys, kernel.hd, random.fork('k')),
                     .v = draw(data, keys, kernel.hd, random.fork('v')),
                     .probs = draw(data, kUmmaRows, keys, random.fork('p'))};
  if (data == ProbeData::kRowCodes || data == ProbeData::kColumnCodes) {
    inputs.probs = {kUmmaRows, keys, [&](int i, int j) { return 1 + (data == ProbeData::kRowCodes ? i : j); }};
    inputs.v = {keys, kernel.hd, [&](int i, int j) { return i == j % keys; }};
  }
  if (data == ProbeData::kScoreCodes) {
    inputs.q = {kUmmaRows, kernel.hd, [](int i, int j) { return j == 0 ? i : j == 1; }};
    inputs.k = {keys, kernel.hd, [](int i, int j) { return j == 0 ? kUmmaKeys : j == 1 ? i : 0; }};
  }
  return inputs;
}

Plan plan_probe(const ProbeKernel& kernel) {
  using Params = abi::ProbeParams;
  const Problem problem{.sq = kUmmaRows, .sk = int64_t{kernel.kv_tiles} * kUmmaKeys, .hd = kernel.hd, .hdv = kernel.hd};
  const abi::ProbeLayout layout{.pipeline = {.operands = operands_of(problem),
                                             .stages = kernel.kv_tiles > 1 ? 2 : 1,
                                             .p_in_shared = kernel.stage >= Stage::kSharedP},
                                .stage = kernel.stage};
  Argument argument = Argument::of(Params{.kv_tiles = kernel.kv_tiles});
  argument.patches = {
      {offsetof(Params, q), query_map(problem, 1, kUmmaRows)}, {offsetof(Params, k), key_map(problem, kUmmaKeys)},
      {offsetof(Params, v), value_map(problem, kUmmaKeys)},    {offsetof(Params, scores_map), scores_map(problem.sk)},
      address_patch(offsetof(Params, probs), "probs"),         address_patch(offsetof(Params, scores), "scores"),
      address_patch(offsetof(Params, output), "output"),       address_patch(offsetof(Params, columns), "columns")};
  Tuning defines = tuning_of(layout.pipeline);
  defines["stage"] = static_cast<int>(kernel.stage);
  return {.launches = {{.kernel = {"probes/stage.cu", "probe", kernel_defines(problem, defines)},
                        .shape = line_shape(1, abi::PipelineLayout::kThreads, 1, layout.shared_bytes()),
                        .arguments = {std::move(argument)}}}};
}

std::string describe(const ProbeKernel& kernel, ProbeData data) {
  constexpr std::array kDataNames{"integers", "N(0,1)", "row codes", "column codes", "score codes"};
  return fmt::format("hd {}, sk {}{}, {}", kernel.hd, kernel.kv_tiles * kUmmaKeys,
                     kernel.stage == Stage::kSharedKv ? ", V is K" : "", kDataNames.at(static_cast<size_t>(data)));
}

}  // namespace fmha
