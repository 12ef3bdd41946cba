// `tcgen05.mma`, dense and without CTA scales.
#include <cmath>

#include "sim/isa/instruction_set.hpp"
#include "sim/isa/mma_loads.hpp"
#include "sim/isa/tcgen05.hpp"
#include "sim/isa/tcgen05_product.hpp"
#include "sim/machine/addressing.hpp"

namespace fmha::sim {
namespace {

constexpr int kBand = TensorMemory::kBandLanes;
constexpr int kLanes = TensorMemory::kLanes;
constexpr uint32_t kColumnsOfA = kDepthBytes / 4;

struct TmemMma {
  int cta_group = 1;
  MmaKind kind = MmaKind::kF16;
  bool weight_stationary = false;
  Address d;
  std::optional<Address> a_address;  ///< if A is in tensor memory
  Reg a_descriptor;
  Reg b_descriptor;
  Reg instruction_descriptor;
  std::vector<Reg> kept_lanes;  ///< a word for each quarter of each CTA, or none
  Predicate adds_d;
  float scale = 1;
};

/// Where one CTA's share of D lies (PTX ISA, "Data Path Layout Organization").
struct Layout {
  int rows;
  int n;
  bool is_half_populated;  ///< M = 64 on one CTA: each warp's quarter holds 16 rows

  /// Fewer than 128 rows otherwise repeat down the lanes, each time with the next part of N.
  int parts() const { return is_half_populated ? 1 : kLanes / rows; }
  int columns() const { return n / parts(); }
  int lane_step() const { return is_half_populated ? kWarpSize : kBand; }
  int first_row(int lane) const { return is_half_populated ? lane / kWarpSize * kBand : lane % rows; }
  int first_n(int lane) const { return is_half_populated ? 0 : lane / rows * columns(); }
};

/// One thread's MMA, with its operands read and checked.
class Issue {
 public:
  Issue(const TmemMma& op, Warp& warp, int lane)
      : op_(op),
        warp_(warp),
        lane_(lane),
        ctas_(ctas_of_group(warp, op.cta_group)),
        shape_(checked_descriptor()),
        type_a_(shape_.type_a().value_or(kB16)),
        depth_(kDepthBytes / static_cast<int>(type_a_.bytes())),
        layout_{shape_.m() / op.cta_group, shape_.n(), shape_.m() == 64 && !op.weight_stationary},
        d_(tmem_address(op.d, "D")),
        after_for_a_(warp.tcgen05().view({Tcgen05Order::kCopies})),
        after_for_d_(warp.tcgen05().view({Tcgen05Order::kCopies, Tcgen05Order::kMmas})),
        epoch_(warp.tcgen05().issue(Tcgen05Order::kMmas)) {}

  /// In a pair, each CTA supplies its own rows of A and half of B, and gets all columns of its rows.
  void run() {
    const int b_rows = layout_.n / op_.cta_group;
    std::array b{MmaOperand(b_rows, depth_), MmaOperand(b_rows, depth_)};
    for (size_t i = 0; i < ctas_.size(); ++i) {
      load_shared(*ctas_[i], op_.b_descriptor, shape_.b_is_mn_major(), shape_.type_b().value_or(kB16), b[i]);
      if (shape_.negates()) b[i].negate();
    }
    for (size_t i = 0; i < ctas_.size(); ++i) run_on_cta(i, b);

    const int64_t flops = int64_t{2} * shape_.m() * shape_.n() * depth_;
    warp_.emit(MmaComputed{flops, type_a_.bits});
    warp_.tcgen05().check_pipelined(
        {static_cast<uint32_t>(op_.d.of(warp_, lane_)), static_cast<uint32_t>(layout_.columns()), shape_.m()}, epoch_);
    warp_.tcgen05().occupy(mma_ticks(flops / op_.cta_group) / 2);
  }

 private:
  InstructionDescriptor checked_descriptor() const {
    const InstructionDescriptor shape{warp_.registers.words(op_.instruction_descriptor)[lane_], op_.kind};
    std::optional<std::string> fault = shape.fault(op_.cta_group, op_.weight_stationary);
    if (!fault && op_.a_address && shape.a_is_mn_major()) fault = "an A in tensor memory is always K-major";
    if (fault)
      throw KernelFault(HazardKind::kBadDescriptor, "the instruction descriptor {:#010x}: {}", shape.bits, *fault);
    return shape;
  }

  TmemAddress tmem_address(const Address& operand, std::string_view name) const {
    check_defined(warp_, operand);
    const TmemAddress address = TmemAddress::of(static_cast<uint32_t>(operand.of(warp_, lane_)));
    if (address.lane != 0 && !(layout_.is_half_populated && address.lane == kBand))
      throw KernelFault(HazardKind::kTmemMisuse, "{} starts at lane {}; it must be lane 0, or 16 where M is 64", name,
                        address.lane);
    return address;
  }

  void load_shared(Cta& cta, Reg descriptor, bool mn_major, const Type& type, MmaOperand& operand) const {
    const Access access{&warp_.clock, epoch_, warp_.actor(), Route::kAsyncProxy};
    const SharedMatrix matrix =
        SharedMatrix::of({warp_.registers.get(descriptor, lane_), DescriptorFormat::kTcgen05}, mn_major);
    load_shared_matrix(cta, matrix, type, 0, access, operand);
    cta.note_visit(access);
    warp_.emit(MemoryRead{{Memory::kShared, int64_t{operand.rows} * kDepthBytes}});
  }

  void load_tmem_a(TensorMemory& memory, uint32_t lane, MmaOperand& a) const {
    const TmemAddress address = tmem_address(*op_.a_address, "A");
    if (address.lane != d_.lane)
      throw KernelFault(HazardKind::kTmemMisuse, "A starts at lane {} and D at lane {}", address.lane, d_.lane);
    memory.read({lane, address.column}, kColumnsOfA, {&after_for_a_, epoch_, warp_.actor(), Route::kAsyncCopy});
    a.reset(kBand, depth_);
    load_band(memory, {lane, address.column}, type_a_, warp_.actor().pc, a);
  }

  Accumulation accumulation(size_t cta, uint32_t lane) const {
    const uint32_t kept =
        op_.kept_lanes.empty() ? 0 : warp_.registers.words(op_.kept_lanes[(cta * kLanes + lane) / kWarpSize])[lane_];
    return {has_lane(warp_.registers.lanes_where(op_.adds_d), lane_), op_.scale, shape_.has_half_result(),
            kept >> lane % kWarpSize & 0xffff, warp_.actor().pc};
  }

  void run_on_cta(size_t index, const std::array<MmaOperand, 2>& b) const {
    TensorMemory& memory = ctas_[index]->tensor_memory;
    MmaOperand a(layout_.rows, depth_);
    if (!op_.a_address) load_shared(*ctas_[index], op_.a_descriptor, shape_.a_is_mn_major(), type_a_, a);

    for (int step = 0; step < kLanes; step += layout_.lane_step()) {
      const uint32_t lane = d_.lane + step;
      if (op_.a_address) load_tmem_a(memory, lane, a);
      memory.write({lane, d_.column}, layout_.columns(), {&after_for_d_, epoch_, warp_.actor(), Route::kAsyncCopy});
      const OperandRows rows{a, op_.a_address ? 0 : layout_.first_row(step), kBand};
      const int count = std::min(layout_.columns(), b[0].rows);
      for (int column = 0; column < layout_.columns(); column += count) {
        const int n = layout_.first_n(step) + column;
        multiply_into_band(memory, {lane, d_.column + column}, rows, {b[n / b[0].rows], n % b[0].rows, count},
                           accumulation(index, lane));
      }
    }
  }

  const TmemMma& op_;
  Warp& warp_;
  int lane_;
  std::vector<Cta*> ctas_;
  InstructionDescriptor shape_;
  Type type_a_;
  int depth_;
  Layout layout_;
  TmemAddress d_;
  VectorClock after_for_a_;  ///< an earlier MMA's D is not ordered before a later one's A
  VectorClock after_for_d_;
  Epoch epoch_;
};

void execute(const TmemMma& op, Warp& warp) {
  for (const int lane : EachLane(warp.active())) Issue(op, warp, lane).run();
}

void decode_mma(Decoder& decoder) {
  using Kind = ptx::Operand::Kind;
  TmemMma op{take_cta_group(decoder),
             static_cast<MmaKind>(decoder.require_one_of({"kind::f16", "kind::tf32", "kind::f8f6f4"})),
             decoder.take("ws"), take_tmem_address(decoder)};
  decoder.take_prefixed("collector::");  // a cache of an operand that stays the same
  if (decoder.peek().kind == Kind::kAddress)
    op.a_address = take_tmem_address(decoder);
  else
    op.a_descriptor = decoder.source(kB64);
  op.b_descriptor = decoder.source(kB64);
  op.instruction_descriptor = decoder.source(kB32);
  if (decoder.peek().kind == Kind::kVector) op.kept_lanes = decoder.sources(kB32, op.cta_group * kLanes / kWarpSize);
  op.adds_d = decoder.predicate();
  if (decoder.has_operand() && !op.weight_stationary)
    op.scale = std::ldexp(1.0F, -static_cast<int>(decoder.immediate() % 16));
  decoder.emit_op(std::move(op));
}

constexpr auto kForms = std::to_array<Form>({{"tcgen05.mma", decode_mma, &ArchSpec::has_tensor_memory}});

}  // namespace

std::span<const Form> tcgen05_mma_forms() { return kForms; }

}  // namespace fmha::sim
