// `mma.sync`, in the m16n8 shapes.
#include <utility>

#include "sim/isa/instruction_set.hpp"
#include "sim/isa/mma_elements.hpp"
#include "sim/isa/mma_product.hpp"
#include "sim/isa/mma_watch.hpp"
#include "sim/machine/cluster.hpp"

namespace fmha::sim {
namespace {

constexpr int kMmaColumns = 8;

/// Where a block-scaled MMA finds the scales of A or B: some bytes of one register, in some threads of each quad.
struct ScaleOperand {
  Reg data;
  Reg byte_id;
  Reg thread_id;
};

struct Scales {
  const FloatFormat* format = nullptr;
  int per_row = 0;
  ScaleOperand a;
  ScaleOperand b;
};

struct Mma {
  int depth = 0;
  SumType sum_type = SumType::kFloat;
  Type type_a;
  Type type_b;
  std::vector<Reg> d;
  std::vector<Reg> a;
  std::vector<Reg> b;
  std::vector<Reg> c;
};
struct ScaledMma : Mma {
  Scales scales;
};

void emit_work(const Mma& op, Warp& warp) {
  warp.emit(MmaComputed{int64_t{2} * Accumulator::kRows * kMmaColumns * op.depth, stored_bits(op.type_a)});
  warp.emit(MmaStarted{{warp.clock.time, warp.clock.time + 1}});
}

/// D = A B + C, from the slices of A and B along K.
void multiply(const Mma& op, Warp& warp, std::span<const MmaOperand> a, std::span<const MmaOperand> b) {
  const Accumulator c{op.c, op.sum_type};
  const Accumulator d{op.d, op.sum_type};
  const auto compute = [&] {
    for (size_t i = 0; i < a.size(); ++i) multiply_accumulate(warp, a[i], b[i], i == 0 ? c : d, d);
    emit_work(op, warp);
  };
  if (!is_mma_watched(warp)) return compute();
  MmaValues values{.a = in_registers(op.a, op.type_a, a),
                   .b = in_registers(op.b, op.type_b, b),
                   .adds_c = true,
                   .c = read_accumulator(warp, c, kMmaColumns)};
  compute();
  emit_values(warp, std::move(values), d);
}

void execute(const Mma& op, Warp& warp) {
  warp.require_all_lanes();
  if (warp.cluster.grid.sample != nullptr) {
    clear(warp, {op.d});
    return emit_work(op, warp);
  }
  MmaOperand a(Accumulator::kRows, op.depth);
  MmaOperand b(kMmaColumns, op.depth);
  load_fragments(warp, op.a, op.type_a, 'A', a);
  load_fragments(warp, op.b, op.type_b, 'B', b);
  multiply(op, warp, {&a, 1}, {&b, 1});
}

/// Quad i has the scales of row i, and the next thread those of row i + 8.
void scale_rows(const ScaledMma& op, const Warp& warp, const ScaleOperand& from, int first_k, MmaOperand& operand) {
  constexpr int kQuad = 4;
  const int threads = operand.rows / kMmaColumns;
  const auto byte_id = static_cast<uint16_t>(warp.uniform(from.byte_id));
  const auto thread_id = static_cast<uint16_t>(warp.uniform(from.thread_id));
  if (byte_id >= sizeof(uint32_t) || byte_id % op.scales.per_row != 0 || thread_id * threads >= kQuad)
    throw KernelFault(
        HazardKind::kBadDescriptor,
        "{{{}, {}}} selects no scales of {}: the byte must be a multiple of {} below 4, and the thread below {}",
        byte_id, thread_id, threads == 2 ? "A" : "B", op.scales.per_row, kQuad / threads);
  const Taint taint = warp.shadow.taint(from.data);
  for (int row = 0; row < operand.rows; ++row) {
    const int lane = row % kMmaColumns * kQuad + thread_id * threads + row / kMmaColumns;
    for (int k = 0; k < operand.depth; ++k) {
      const int byte = byte_id + (first_k + k) * op.scales.per_row / op.depth;
      operand.at(k, row) *= scale_value(op.scales.format, warp.registers.words(from.data)[lane] >> 8 * byte);
      if (has_lane(byte < 2 ? taint.low : taint.high, lane))
        operand.set_undefined(row, warp.shadow.origin_pc(from.data));
    }
  }
}

void execute(const ScaledMma& op, Warp& warp) {
  constexpr int kDepth = MmaOperand::kMaxDepth;
  warp.require_all_lanes();
  // All slices are read before any is summed, as D may share registers with them.
  std::array a{MmaOperand(Accumulator::kRows, kDepth), MmaOperand(Accumulator::kRows, kDepth)};
  std::array b{MmaOperand(kMmaColumns, kDepth), MmaOperand(kMmaColumns, kDepth)};
  const int slices = op.depth / kDepth;
  for (int i = 0; i < slices; ++i) {
    const auto slice = [&](std::span<const Reg> all) {
      return all.subspan(i * all.size() / slices, all.size() / slices);
    };
    load_fragments(warp, slice(op.a), op.type_a, 'A', a[i]);
    load_fragments(warp, slice(op.b), op.type_b, 'B', b[i]);
    scale_rows(op, warp, op.scales.a, i * kDepth, a[i]);
    scale_rows(op, warp, op.scales.b, i * kDepth, b[i]);
  }
  multiply(op, warp, std::span(a).first(slices), std::span(b).first(slices));
}

ScaleOperand take_scale_operand(Decoder& decoder) {
  const Reg data = decoder.source(kB32);
  const std::vector<Reg> selector = decoder.sources(kB16, 2);
  return {data, selector[0], selector[1]};
}

Scales take_scales(Decoder& decoder, MmaKind kind) {
  const int per_row = take_scales_per_row(decoder, kind);
  const FloatFormat* format = decoder.require_one_of({"ue8m0", "ue4m3"}) == 0 ? &kUe8m0 : &kE4m3;
  return {format, per_row, take_scale_operand(decoder), take_scale_operand(decoder)};
}

void take_types(Decoder& decoder, std::optional<MmaKind> kind, Mma& op) {
  const bool saturates = decoder.take("satfinite");
  op.sum_type = take_sum_type(decoder, saturates);
  op.type_a = take_mma_type(decoder);
  op.type_b = take_mma_type(decoder);
  bool fits = take_sum_type(decoder, saturates) == op.sum_type && stored_bits(op.type_a) == stored_bits(op.type_b);
  for (Type* type : {&op.type_a, &op.type_b}) {
    fits = fits && type->is_float() != is_integer(op.sum_type) && (kind ? type->bits <= 8 : type->bits >= 8);
    if (kind && is_packed(*kind)) fits = std::exchange(*type, kE2m1x2).format == &kE2m1 && fits;
  }
  const int depth_bits = op.depth * stored_bits(op.type_a);
  if (!fits || (depth_bits != 8 * kDepthBytes && (kind || depth_bits != 4 * kDepthBytes)) ||
      (kind && is_block_scaled(*kind) && op.sum_type != SumType::kFloat))
    throw Refusal("it is not modelled for these types");
}

void decode_mma(Decoder& decoder) {
  decoder.ignore({"sync", "aligned"});
  decoder.require("row");
  decoder.require("col");
  Mma op{.depth = 4 << decoder.require_one_of({"m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32", "m16n8k64"})};
  const std::optional<MmaKind> kind = take_mma_kind(decoder);
  if (kind) decoder.require_feature(&ArchSpec::has_scaled_mma_sync);
  take_types(decoder, kind, op);

  const size_t depth_bytes = op.depth * stored_bits(op.type_a) / 8;
  const size_t accumulators = op.sum_type == SumType::kHalfFloat ? 2 : 4;
  op.d = decoder.untracked_registers(accumulators);
  op.a = decoder.sources(kB32, depth_bytes / 8);
  op.b = decoder.sources(kB32, depth_bytes / 16);
  op.c = decoder.sources(op.sum_type == SumType::kFloat ? kF32 : kB32, accumulators);
  decoder.instruction.collective = Collective{};
  if (kind && is_block_scaled(*kind)) return decoder.emit_op(ScaledMma{std::move(op), take_scales(decoder, *kind)});
  decoder.emit_op(std::move(op));
}

constexpr auto kMmaForms = std::to_array<Form>({{"mma.sync", decode_mma}});

}  // namespace

std::span<const Form> mma_forms() { return kMmaForms; }

}  // namespace fmha::sim
