// `mma.sync`, in the m16n8 shapes.
#include "sim/isa/instruction_set.hpp"
#include "sim/isa/mma_product.hpp"
#include "sim/machine/cluster.hpp"

namespace fmha::sim {
namespace {

constexpr int kColumns = 8;

struct Mma {
  int depth = 0;
  bool is_half = false;
  Type type_a;
  Type type_b;
  std::vector<Reg> d;
  std::vector<Reg> a;
  std::vector<Reg> b;
  std::vector<Reg> c;
};

void execute(const Mma& op, Warp& warp) {
  warp.require_all_lanes();
  MmaOperand a(Accumulator::kRows, op.depth);
  MmaOperand b(kColumns, op.depth);
  load_fragments(warp, op.a, op.type_a, a);
  load_fragments(warp, op.b, op.type_b, b);
  multiply_accumulate(warp, a, b, {op.c, op.is_half}, {op.d, op.is_half});

  const int64_t flops = int64_t{2} * Accumulator::kRows * kColumns * op.depth;
  warp.emit(MmaComputed{flops, op.type_a.bits});
  warp.emit(MmaStarted{{warp.clock.time, warp.clock.time + 1}});
}

void decode_mma(Decoder& decoder) {
  decoder.ignore({"sync", "aligned"});
  decoder.require("row");
  decoder.require("col");
  Mma op{.depth = 4 << decoder.require_one_of({"m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32"})};
  const Type result = decoder.take_type();
  op.is_half = result.name == "f16";
  op.type_a = take_mma_type(decoder);
  op.type_b = take_mma_type(decoder);
  const size_t depth_bytes = op.depth * op.type_a.bytes();
  if ((result != kF32 && !op.is_half) || decoder.take_type() != result || op.type_a.bits != op.type_b.bits ||
      (depth_bytes != kDepthBytes && depth_bytes != kDepthBytes / 2))
    throw Refusal("it is not modelled for these types");

  const size_t accumulators = op.is_half ? 2 : 4;
  op.d = decoder.untracked_registers(accumulators);
  op.a = decoder.sources(kB32, depth_bytes / 8);
  op.b = decoder.sources(kB32, depth_bytes / 16);
  op.c = decoder.sources(op.is_half ? kB32 : kF32, accumulators);
  decoder.instruction.collective = Collective{};
  decoder.emit_op(std::move(op));
}

constexpr auto kForms = std::to_array<Form>({{"mma.sync", decode_mma}});

}  // namespace

std::span<const Form> mma_forms() { return kForms; }

}  // namespace fmha::sim
