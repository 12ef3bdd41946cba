// `wgmma`. A warp computes its 16 rows as it issues; the race checks then hold its operands until the wait.
#include <charconv>
#include <tuple>

#include "sim/isa/instruction_set.hpp"
#include "sim/isa/mma_product.hpp"
#include "sim/isa/mma_watch.hpp"
#include "sim/machine/cluster.hpp"
#include "sim/provenance/operand_checks.hpp"

namespace fmha::sim {
namespace {

struct Wgmma {
  int columns = 0;
  int depth = 0;
  SumType sum_type = SumType::kFloat;
  Type type_a;
  Type type_b;
  std::vector<Reg> d;
  std::vector<Reg> a_registers;  ///< empty if A is in shared memory
  Reg a_descriptor;
  Reg b_descriptor;
  Predicate adds_d;
  bool negates = false;
  bool transposes_a = false;
  bool transposes_b = false;
};

Warpgroup& warpgroup_of(Warp& warp) {
  warp.require_all_lanes();
  const size_t index = warp.index / Warpgroup::kWarps;
  if (index >= warp.cta.warpgroups.size())
    throw KernelFault(HazardKind::kBarrierMisuse,
                      "wgmma needs a warpgroup of four warps, but the block ends after warp {}",
                      warp.cta.warps.size() - 1);
  return warp.cta.warpgroups[index];
}

SharedMatrix matrix_of(const Warp& warp, Reg descriptor, bool mn_major) {
  const uint64_t bits = warp.uniform(descriptor);
  for (const uint64_t other : warp.read<uint64_t>(descriptor))
    if (other != bits)
      throw KernelFault(HazardKind::kBadDescriptor, "the threads of a warp give different matrix descriptors");
  return SharedMatrix::of({bits, DescriptorFormat::kWgmma}, mn_major);
}

/// Compilers may sink a register's last write below the fence, so only a batch with no fence at all is reported.
void check_fenced(const Wgmma& op, Warp& warp, const Warpgroup& group) {
  if (group.fenced_since_commit(warp)) return;
  if (warp.shadow.written_since_fence(op.d) || warp.shadow.written_since_fence(op.a_registers))
    warp.cluster.log.report(HazardKind::kRace, warp.actor(), std::nullopt, [] {
      return "the thread has written registers of this wgmma, and no wgmma.fence comes between";
    });
}

/// A write since another warp read B has been reported as a race already, so only that warp's checks are repeated.
const MmaOperand& load_b(const Wgmma& op, Warp& warp, Warpgroup& group, Access access) {
  const SharedMatrix matrix = matrix_of(warp, op.b_descriptor, op.transposes_b);
  Warpgroup::CommonOperand& b = group.common_operand(access.epoch.count);
  const auto key = std::tuple(access.epoch.count, access.actor.pc, warp.uniform(op.b_descriptor));
  if (std::tie(b.sequence, b.pc, b.descriptor) == key && b.writes_seen.are_all_before(warp.clock)) return b.values;

  std::tie(b.sequence, b.pc, b.descriptor) = key;
  b.writes_seen.clear();
  b.values.reset(op.columns, op.depth);
  access.writes_seen = &b.writes_seen;
  load_shared_matrix(warp.cta, matrix, op.type_b, {}, access, 'B', b.values);
  return b.values;
}

MmaValues values_before(const Wgmma& op, const Warp& warp, const MmaOperand& a, const MmaOperand& b, Accumulator c) {
  const auto descriptor = [&](Reg reg) { return MatrixDescriptor{warp.uniform(reg), DescriptorFormat::kWgmma}; };
  MmaValues values{.a = op.a_registers.empty()
                            ? in_shared_memory(descriptor(op.a_descriptor), op.transposes_a, op.type_a, a)
                            : in_registers(op.a_registers, op.type_a, {&a, 1}),
                   .b = in_shared_memory(descriptor(op.b_descriptor), op.transposes_b, op.type_b, b),
                   .adds_c = !c.registers.empty(),
                   .c = read_accumulator(warp, c, op.columns)};
  values.a.first_row = warp.index % Warpgroup::kWarps * a.rows;
  return values;
}

void execute(const Wgmma& op, Warp& warp) {
  Warpgroup& group = warpgroup_of(warp);
  const int64_t flops = int64_t{2} * Accumulator::kRows * op.columns * op.depth;
  const Access access{&warp.clock, group.issue(warp, mma_ticks(flops)), warp.actor(), Route::kAsyncProxy};
  const int warp_in_group = warp.index % Warpgroup::kWarps;
  const bool adds_d = warp.registers.lanes_where(op.adds_d) != 0;
  if (warp.cluster.grid.sample != nullptr) {
    if (!adds_d) clear(warp, {op.d});
    return warp.emit(MmaComputed{flops, op.type_a.bits});
  }
  warp.cta.operand_checks->begin_wgmma(access.actor, access.epoch, op.d.front(), adds_d);

  MmaOperand a(Accumulator::kRows, op.depth);
  if (op.a_registers.empty())
    load_shared_matrix(warp.cta, matrix_of(warp, op.a_descriptor, op.transposes_a), op.type_a, {warp_in_group * a.rows},
                       access, 'A', a);
  else
    load_fragments(warp, op.a_registers, op.type_a, 'A', a);
  const MmaOperand& b = load_b(op, warp, group, access);
  if (op.negates) a.negate();

  const Accumulator d{op.d, op.sum_type};
  const Accumulator c = adds_d ? d : Accumulator{};
  std::optional<MmaValues> watched;
  if (is_mma_watched(warp)) watched = values_before(op, warp, a, b, c);
  multiply_accumulate(warp, a, b, c, d);
  if (watched) emit_values(warp, std::move(*watched), d);
  check_fenced(op, warp, group);
  warp.shadow.lend(op.d, op.a_registers, access.epoch.count, warp.actor());

  warp.emit(MmaComputed{flops, op.type_a.bits});
  warp.emit(MemoryRead{{Memory::kShared, int64_t{kDepthBytes} * ((op.a_registers.empty() ? a.rows : 0) +
                                                                 (warp_in_group == 0 ? b.rows : 0))}});
}

/// The N of "m64nNkK", whose K must be `depth`.
int take_columns(Decoder& decoder, int depth) {
  const std::string_view shape = decoder.take_prefixed("m64n").value_or("");
  int columns = 0;
  std::from_chars(shape.data(), shape.data() + shape.size(), columns);
  if (shape != fmt::format("{}k{}", columns, depth) || columns <= 0 || columns > MmaOperand::kMaxRows ||
      columns % 8 != 0)
    throw Refusal("its shape must be m64nNk{}, with N a multiple of 8 up to {}", depth, MmaOperand::kMaxRows);
  return columns;
}

void decode_mma_async(Decoder& decoder) {
  if (decoder.take("sp")) throw Refusal("its .sp is not modelled");
  decoder.ignore({"sync", "aligned"});
  Wgmma op{.sum_type = take_sum_type(decoder, decoder.take("satfinite")),
           .type_a = take_mma_type(decoder),
           .type_b = take_mma_type(decoder)};
  if (op.type_a.bits != op.type_b.bits || op.type_a.bits < 8 || op.type_a.is_float() == is_integer(op.sum_type) ||
      op.type_b.is_float() == is_integer(op.sum_type))
    throw Refusal("it is not modelled for these types");
  op.depth = kDepthBytes / static_cast<int>(op.type_a.bytes());
  op.columns = take_columns(decoder, op.depth);

  op.d = decoder.untracked_registers(op.columns / (op.sum_type == SumType::kHalfFloat ? 4 : 2));
  decoder.declare_accumulators(op.d);
  if (decoder.peek().kind == ptx::Operand::Kind::kVector)
    op.a_registers = decoder.sources(kB32, 4);
  else
    op.a_descriptor = decoder.source(kB64);
  op.b_descriptor = decoder.source(kB64);
  op.adds_d = decoder.predicate();
  if (op.type_a.is_float()) {
    const uint64_t scale_a = decoder.immediate();
    op.negates = scale_a != decoder.immediate();
  }
  if (op.type_a.bits == 16) {
    op.transposes_a = op.a_registers.empty() && decoder.immediate() != 0;
    op.transposes_b = decoder.immediate() != 0;
  }
  decoder.instruction.collective = Collective{};
  decoder.instruction.lent = op.d;
  decoder.instruction.lent.insert(decoder.instruction.lent.end(), op.a_registers.begin(), op.a_registers.end());
  decoder.emit_op(std::move(op));
}

template <class Body>
void emit_for_warpgroup(Decoder& decoder, Body body) {
  decoder.ignore({"sync", "aligned"});
  decoder.instruction.collective = Collective{};
  decoder.emit([body](Warp& warp) { return body(warpgroup_of(warp), warp); });
}

void decode_wgmma_fence(Decoder& decoder) {
  emit_for_warpgroup(decoder, [](Warpgroup& group, Warp& warp) {
    group.fence(warp);
    warp.shadow.fence();
  });
}

void decode_wgmma_commit(Decoder& decoder) {
  emit_for_warpgroup(decoder, [](Warpgroup& group, Warp& warp) { group.commit(warp); });
}

void decode_wgmma_wait(Decoder& decoder) {
  emit_for_warpgroup(decoder, [pending = decoder.immediate()](Warpgroup& group, Warp& warp) {
    warp.cta.operand_checks->end_wgmma_chains(warp.index);
    return group.try_wait(warp, pending) ? Step::kNext : Step::kStay;
  });
}

constexpr auto kWgmmaForms = std::to_array<Form>({
    {"wgmma.mma_async", decode_mma_async, &ArchSpec::has_wgmma},
    {"wgmma.fence", decode_wgmma_fence, &ArchSpec::has_wgmma},
    {"wgmma.commit_group", decode_wgmma_commit, &ArchSpec::has_wgmma},
    {"wgmma.wait_group", decode_wgmma_wait, &ArchSpec::has_wgmma},
});

}  // namespace

std::span<const Form> wgmma_forms() { return kWgmmaForms; }

}  // namespace fmha::sim
