// `tcgen05.mma`, in all its kinds.
#include <cmath>

#include "core/math.hpp"
#include "sim/isa/instruction_set.hpp"
#include "sim/isa/mma_elements.hpp"
#include "sim/isa/mma_loads.hpp"
#include "sim/isa/mma_watch.hpp"
#include "sim/isa/tcgen05.hpp"
#include "sim/isa/tcgen05_operands.hpp"
#include "sim/isa/tcgen05_product.hpp"
#include "sim/machine/addressing.hpp"
#include "sim/provenance/operand_checks.hpp"

namespace fmha::sim {
namespace {

constexpr int kBandRows = TensorMemory::kBandLanes;
constexpr int kLanes = TensorMemory::kLanes;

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
  std::optional<Address> metadata;  ///< of `.sp`
  std::optional<Reg> column_mask;   ///< of `.ws`
  bool shifts_a = false;
  int scales_per_row = 0;  ///< 0 without `.block_scale`
  Address scales_a;
  Address scales_b;
};

/// Where one CTA's share of D lies (PTX ISA, "Data Path Layout Organization").
struct Layout {
  int rows;
  int n;
  bool is_half_populated;  ///< M = 64 on one CTA: each warp's quarter holds 16 rows

  /// Fewer than 128 rows otherwise repeat down the lanes, each time with the next part of N.
  int parts() const { return is_half_populated ? 1 : kLanes / rows; }
  int columns() const { return n / parts(); }
  int lane_step() const { return is_half_populated ? kWarpSize : kBandRows; }
  int first_row(int lane) const { return is_half_populated ? lane / kWarpSize * kBandRows : lane % rows; }
  int first_n(int lane) const { return is_half_populated ? 0 : lane / rows * columns(); }
};

/// One thread's MMA, with its operands read and checked. It runs as slices of K that an MmaOperand can hold.
class Issue {
 public:
  Issue(const TmemMma& op, Warp& warp, int lane)
      : op_(op),
        warp_(warp),
        lane_(lane),
        ctas_(ctas_of_group(warp, op.cta_group)),
        shape_(checked_descriptor()),
        type_a_(shape_.type_a().value_or(kB16)),
        depth_(std::min(shape_.k(), MmaOperand::kMaxDepth)),
        stored_k_(shape_.k() / (op.metadata ? 2 : 1)),
        layout_{shape_.m() / op.cta_group, shape_.n(), shape_.m() == 64 && !op.weight_stationary},
        d_(tmem_address(op.d, "D")),
        after_for_a_(warp.tcgen05().view({Tcgen05Order::kCopies})),
        after_for_d_(warp.tcgen05().view({Tcgen05Order::kCopies, Tcgen05Order::kMmas})),
        epoch_(warp.tcgen05().issue(Tcgen05Order::kMmas)) {}

  void run() {
    warp_.cluster.grid.sample != nullptr ? clear_d() : multiply();
    const int64_t flops = int64_t{2} * shape_.m() * shape_.n() * stored_k_;
    warp_.emit(
        MmaComputed{flops, stored_bits(type_a_), layout_.columns(), op_.cta_group, shared_bytes(), !op_.a_address});
    warp_.tcgen05().check_pipelined(
        {static_cast<uint32_t>(op_.d.of(warp_, lane_)), static_cast<uint32_t>(layout_.columns()), shape_.m()}, epoch_);
    warp_.tcgen05().occupy(mma_ticks(flops / op_.cta_group) / 2);
    if (op_.shifts_a) shift_rows_down(warp_, op_.cta_group, tmem_address(*op_.a_address, "A").column);
  }

 private:
  /// In a pair, each CTA supplies its own rows of A and half of B, and gets all columns of its rows.
  void multiply() {
    if (is_mma_watched(warp_)) start_watching();
    for (Cta* cta : ctas_) cta->operand_checks->begin_tmem_mma(warp_.actor(), tmem_operands());
    std::array b{MmaOperand(0, 0), MmaOperand(0, 0)};
    for (int k = 0; k < shape_.k(); k += depth_) {
      for (size_t i = 0; i < ctas_.size(); ++i) load_b(*ctas_[i], k, b[i]);
      for (size_t i = 0; i < ctas_.size(); ++i) run_on_cta(i, k, b);
    }
    for (const MmaValues& values : watched_) warp_.emit(MmaExecuted{values});
  }

  void clear_d() {
    if (accumulation(0, d_.lane, 0).adds_d) return;
    for (Cta* cta : ctas_) {
      cta->tensor_memory.write(d_, layout_.columns(), {&after_for_d_, epoch_, warp_.actor(), Route::kAsyncCopy});
      for (int i = 0; i < layout_.columns(); ++i) cta->tensor_memory.column(d_.column + i).cells.fill(0);
    }
  }

  int shared_bytes() const {
    const int elements = layout_.n / op_.cta_group * shape_.k() + (op_.a_address ? 0 : layout_.rows * stored_k_);
    return elements * stored_bits(type_a_) / 8;
  }

  /// What the descriptor says against the instruction's own modifiers.
  std::optional<std::string> mismatch(const InstructionDescriptor& shape) const {
    if (op_.a_address && shape.a_is_mn_major()) return "an A in tensor memory is always K-major";
    if (shape.is_sparse() != op_.metadata.has_value()) return "its sparsity bit must be set for .sp, and only for that";
    if (shape.is_sparse() && !op_.weight_stationary && shape.m() != kLanes * op_.cta_group)
      return "a sparse MMA with 64 rows in a block is not modelled";
    if (op_.shifts_a && shape.m() < kLanes) return ".ashift needs M to be 128 or 256";
    if (shape.has_k96() && !has_fp4_k96()) return "K = 96 needs sm_103";
    if (op_.scales_per_row == 0) return std::nullopt;
    if (&shape.scale_format() != &kUe8m0 && op_.scales_per_row != 4) return "ue4m3 scales need .block16";
    const uint32_t step = shape.has_k96() ? op_.scales_per_row / 2 : op_.scales_per_row;
    if (shape.scale_byte_a() % step != 0 || shape.scale_byte_b() % step != 0)
      return fmt::format("with this size of scales, their ids must be multiples of {}", step);
    return std::nullopt;
  }

  bool has_fp4_k96() const { return warp_.cluster.grid.device.architecture().has_fp4_k96; }

  InstructionDescriptor checked_descriptor() const {
    const InstructionDescriptor shape{warp_.registers.words(op_.instruction_descriptor)[lane_], op_.kind};
    std::optional<std::string> fault = shape.fault(op_.cta_group, op_.weight_stationary);
    if (!fault) fault = mismatch(shape);
    if (fault)
      throw KernelFault(HazardKind::kBadDescriptor, "the instruction descriptor {:#010x}: {}", shape.bits, *fault);
    return shape;
  }

  TmemAddress tmem_address(const Address& operand, std::string_view name) const {
    check_defined(warp_, operand);
    const TmemAddress address = TmemAddress::of(static_cast<uint32_t>(operand.of(warp_, lane_)));
    if (address.lane != 0 && !(layout_.is_half_populated && address.lane == kBandRows))
      throw KernelFault(HazardKind::kTmemMisuse, "{} starts at lane {}; it must be lane 0, or 16 where M is 64", name,
                        address.lane);
    return address;
  }

  TmemOperands tmem_operands() const {
    const SumType sums = shape_.sum_type();
    TmemOperands operands{.d = d_,
                          .columns = static_cast<uint32_t>(layout_.columns()),
                          .sum_type = sums == SumType::kFloat ? ValueType::kFp32 : ValueType::kUnknown,
                          .adds_d = accumulation(0, d_.lane, 0).adds_d,
                          .a_columns = static_cast<uint32_t>(stored_k_ * stored_bits(type_a_) / 32),
                          .type_a = type_a_};
    if (op_.a_address) operands.a_column = tmem_address(*op_.a_address, "A").column;
    return operands;
  }

  BlockScales scales_of(const Address& operand, uint32_t first_byte, int rows) const {
    // CUTLASS leaves the scale's id in the top two bits of its address.
    constexpr uint32_t kAddressBits = 0x3fff'ffff;
    check_defined(warp_, operand);
    const TmemAddress address = TmemAddress::of(static_cast<uint32_t>(operand.of(warp_, lane_)) & kAddressBits);
    if (address.lane != 0)
      throw KernelFault(HazardKind::kTmemMisuse, "the scales start at lane {}; it must be lane 0", address.lane);
    const int block = (shape_.has_k96() ? 64 : shape_.k()) / op_.scales_per_row;
    return {address.column, first_byte, rows, block, &shape_.scale_format()};
  }

  void load_shared(Cta& cta, Reg descriptor, bool mn_major, const Type& type, MatrixCorner corner, char name,
                   MmaOperand& operand) const {
    const Access access{&warp_.clock, epoch_, warp_.actor(), Route::kAsyncProxy};
    const SharedMatrix matrix =
        SharedMatrix::of({warp_.registers.get(descriptor, lane_), DescriptorFormat::kTcgen05}, mn_major);
    if (matrix.swizzles_32_byte_units != (mn_major && op_.kind == MmaKind::kTf32))
      throw KernelFault(HazardKind::kBadDescriptor,
                        "an MN-major tf32 operand, and no other, needs the 128-byte swizzle in units of 32 bytes");
    if (matrix.has_absolute_leading_address && !has_fp4_k96())
      throw KernelFault(HazardKind::kBadDescriptor,
                        "a matrix descriptor with an absolute leading address needs sm_103");
    load_shared_matrix(cta, matrix, type, corner, access, name, operand);
    cta.note_visit(access);
    warp_.emit(MemoryRead{{Memory::kShared, int64_t{operand.rows} * operand.depth * stored_bits(type) / 8}});
  }

  void load_rows_of_b(Cta& cta, MatrixCorner corner, int rows, MmaOperand& b) const {
    b.reset(rows, depth_);
    load_shared(cta, op_.b_descriptor, shape_.b_is_mn_major(), shape_.type_b().value_or(kB16), corner, 'B', b);
  }

  void load_b(Cta& cta, int k, MmaOperand& b) const {
    load_rows_of_b(cta, {0, k}, layout_.n / op_.cta_group, b);
    if (const uint64_t mask = op_.column_mask ? warp_.registers.get(*op_.column_mask, lane_) : 0)
      mask_columns(cta, {mask}, k, b);
    if (shape_.negates()) b.negate();
  }

  void mask_columns(Cta& cta, ColumnMask mask, int k, MmaOperand& b) const {
    if (const std::optional<std::string> fault = mask.fault(shape_.m()))
      throw KernelFault(HazardKind::kBadDescriptor, "the zero-column mask descriptor {:#018x}: {}", mask.bits, *fault);
    if (const int shift = mask.shift(); shift > 0) {
      const MmaOperand unshifted = b;
      MmaOperand rest(0, 0);
      const int rows_in_chunk = shape_.b_is_mn_major() ? 8 * ShadowMemory::kChunkBytes / stored_bits(type_a_) : 1;
      load_rows_of_b(cta, {b.rows, k}, round_up(shift, rows_in_chunk), rest);
      b.undefined_rows.reset();
      b.copy_rows(0, unshifted, shift, b.rows - shift);
      b.copy_rows(b.rows - shift, rest, 0, shift);
    }
    for (int n = 0; n < b.rows; ++n) {
      if (!mask.zeroes(n, shape_.m(), shape_.n())) continue;
      b.undefined_rows.reset(n);
      for (int i = 0; i < b.depth; ++i) b.at(i, n) = 0;
    }
  }

  /// Where the stored elements of A for the slice at `k` start. Those of a sparse A serve two slices.
  int stored_first_k(int k) const { return op_.metadata ? k / 2 / depth_ * depth_ : k; }

  /// A band's rows of A where they need work: they are in tensor memory, sparse or scaled.
  void prepare_a(const BandReader& band, const MmaOperand& shared_a, int first_row, int k, MmaOperand& a) const {
    MmaOperand compressed(kBandRows, shared_a.depth);
    MmaOperand& stored = op_.metadata ? compressed : a;
    a.reset(kBandRows, depth_);
    if (op_.a_address) {
      const TmemAddress address = tmem_address(*op_.a_address, "A");
      if (address.lane != d_.lane)
        throw KernelFault(HazardKind::kTmemMisuse, "A starts at lane {} and D at lane {}", address.lane, d_.lane);
      load_band(band, address.column + stored_first_k(k) * stored_bits(type_a_) / 32, type_a_, stored);
    } else {
      stored.copy_rows(0, shared_a, first_row, kBandRows);
    }
    if (op_.metadata) {
      const uint32_t column = tmem_address(*op_.metadata, "the metadata").column + shape_.sparsity_selector();
      expand_sparse_band(band, {column, stored_bits(type_a_)}, stored, k, a);
    }
    if (op_.scales_per_row > 0)
      scale_rows(band, scales_of(op_.scales_a, shape_.scale_byte_a(), layout_.rows), first_row, k, a);
  }

  Accumulation accumulation(size_t cta, uint32_t lane, int k) const {
    const uint32_t kept =
        op_.kept_lanes.empty() ? 0 : warp_.registers.words(op_.kept_lanes[(cta * kLanes + lane) / kWarpSize])[lane_];
    return {k > 0 || has_lane(warp_.registers.lanes_where(op_.adds_d), lane_), k > 0 ? 1 : op_.scale, shape_.sum_type(),
            kept >> lane % kWarpSize & 0xffff, warp_.actor().pc};
  }

  /// Makes room for the values of each part of each CTA.
  void start_watching() {
    using enum MmaMatrix::Place;
    const auto descriptor = [&](Reg reg) { return MatrixDescriptor{warp_.registers.get(reg, lane_)}; };
    MmaValues values{
        .a = {.place = op_.a_address ? kTmem : kShared,
              .type = type_a_,
              .mn_major = shape_.a_is_mn_major(),
              .values = {layout_.rows, shape_.k()}},
        .b = {.place = kShared,
              .type = shape_.type_b().value_or(kB16),
              .descriptor = descriptor(op_.b_descriptor),
              .mn_major = shape_.b_is_mn_major(),
              .values = {layout_.columns(), shape_.k()}},
        .d = {.place = kTmem, .type = type_of(shape_.sum_type()), .values = {layout_.rows, layout_.columns()}},
        .adds_c = accumulation(0, d_.lane, 0).adds_d,
        .c = {layout_.rows, layout_.columns()},
        .instruction = shape_};
    if (!op_.a_address) values.a.descriptor = descriptor(op_.a_descriptor);
    for (const Cta* cta : ctas_) {
      for (int part = 0; part < layout_.parts(); ++part) {
        values.cta = cta;
        values.b.first_row = part * layout_.columns();
        values.d.tmem = {d_.lane + part * layout_.rows, d_.column};
        if (op_.a_address) values.a.tmem = {values.d.tmem.lane, tmem_address(*op_.a_address, "A").column};
        watched_.push_back(values);
      }
    }
  }

  /// `multiply_into_band`, which also notes what it reads and writes. `step` counts lanes from D's first.
  void multiply_watched(size_t cta, int step, int column, int k, OperandRows a, OperandRows b) {
    TensorMemory& memory = ctas_[cta]->tensor_memory;
    const TmemAddress corner{d_.lane + step, d_.column + column};
    const Accumulation how = accumulation(cta, corner.lane, k);
    MmaValues& values = watched_[cta * layout_.parts() + layout_.first_n(step) / layout_.columns()];
    const int first_row = layout_.first_row(step);
    const auto read_d = [&](float scale, FloatMatrix& to) {
      for (int n = 0; n < b.count; ++n)
        for (int row = 0; row < kBandRows; ++row)
          to.at(first_row + row, column + n) =
              scale * sum_value(memory.column(corner.column + n).cells[corner.lane + row], how.type);
    };
    copy_slice(a.operand, a.first, a.count, {first_row, k}, values.a.values);
    copy_slice(b.operand, b.first, b.count, {column, k}, values.b.values);
    if (k == 0 && how.adds_d) read_d(how.scale, values.c);
    multiply_into_band(memory, corner, a, b, how);
    read_d(1, values.d.values);
  }

  void run_on_cta(size_t index, int k, const std::array<MmaOperand, 2>& b) {
    TensorMemory& memory = ctas_[index]->tensor_memory;
    MmaOperand shared_a(layout_.rows, std::min(stored_k_, depth_));
    if (!op_.a_address)
      load_shared(*ctas_[index], op_.a_descriptor, shape_.a_is_mn_major(), type_a_, {0, stored_first_k(k)}, 'A',
                  shared_a);
    const bool a_is_ready = !op_.a_address && !op_.metadata && op_.scales_per_row == 0;
    MmaOperand band_a(0, 0);
    MmaOperand scaled_b(0, 0);

    for (int step = 0; step < kLanes; step += layout_.lane_step()) {
      const BandReader band{memory, d_.lane + step, {&after_for_a_, epoch_, warp_.actor(), Route::kAsyncCopy}};
      if (!a_is_ready) prepare_a(band, shared_a, layout_.first_row(step), k, band_a);
      if (k == 0)
        memory.write({band.lane, d_.column}, layout_.columns(),
                     {&after_for_d_, epoch_, warp_.actor(), Route::kAsyncCopy});
      const OperandRows a{a_is_ready ? shared_a : band_a, a_is_ready ? layout_.first_row(step) : 0, kBandRows};
      const int count = std::min(layout_.columns(), b[0].rows);
      for (int column = 0; column < layout_.columns(); column += count) {
        const int n = layout_.first_n(step) + column;
        const OperandRows plain_b{b[n / b[0].rows], n % b[0].rows, count};
        if (op_.scales_per_row > 0) {
          scaled_b.reset(count, depth_);
          scaled_b.copy_rows(0, plain_b.operand, plain_b.first, count);
          scale_rows(band, scales_of(op_.scales_b, shape_.scale_byte_b(), layout_.columns()), column, k, scaled_b);
        }
        const OperandRows final_b = op_.scales_per_row > 0 ? OperandRows{scaled_b, 0, count} : plain_b;
        if (watched_.empty())
          multiply_into_band(memory, {band.lane, d_.column + column}, a, final_b, accumulation(index, band.lane, k));
        else
          multiply_watched(index, step, column, k, a, final_b);
      }
    }
  }

  const TmemMma& op_;
  Warp& warp_;
  int lane_;
  std::vector<Cta*> ctas_;
  InstructionDescriptor shape_;
  Type type_a_;
  int depth_;     ///< of a slice
  int stored_k_;  ///< of A
  Layout layout_;
  TmemAddress d_;
  VectorClock after_for_a_;  ///< an earlier MMA's D is not ordered before a later one's A
  VectorClock after_for_d_;
  Epoch epoch_;
  std::vector<MmaValues> watched_;  ///< empty unless an observer wants them
};

void execute(const TmemMma& op, Warp& warp) {
  for (const int lane : EachLane(warp.active())) Issue(op, warp, lane).run();
}

/// What follows the instruction descriptor.
void take_last_operands(Decoder& decoder, TmemMma& op) {
  if (is_block_scaled(op.kind)) {
    op.scales_per_row = take_scales_per_row(decoder, op.kind);
    op.scales_a = take_tmem_address(decoder);
    op.scales_b = take_tmem_address(decoder);
  } else if (decoder.peek().kind == ptx::Operand::Kind::kVector) {
    op.kept_lanes = decoder.sources(kB32, op.cta_group * kLanes / kWarpSize);
  }
  op.adds_d = decoder.predicate();
  if (decoder.has_operand() && op.weight_stationary)
    op.column_mask = decoder.source(kB64);
  else if (decoder.has_operand() && op.kind <= MmaKind::kTf32)
    op.scale = std::ldexp(1.0F, -static_cast<int>(decoder.immediate() % 16));
}

void decode_tcgen05_mma(Decoder& decoder) {
  const std::optional<MmaKind> kind = take_mma_kind(decoder);
  if (!kind) throw Refusal("it needs a .kind");
  if (kind == MmaKind::kI8) decoder.require_feature(&ArchSpec::has_tmem_int8);
  TmemMma op{take_cta_group(decoder), *kind, !is_block_scaled(*kind) && decoder.take("ws"), take_tmem_address(decoder)};
  decoder.take_prefixed("collector::");  // a cache of an operand that stays the same
  if (decoder.peek().kind == ptx::Operand::Kind::kAddress) {
    op.a_address = take_tmem_address(decoder);
    op.shifts_a = decoder.take("ashift");
  } else {
    op.a_descriptor = decoder.source(kB64);
  }
  op.b_descriptor = decoder.source(kB64);
  if (decoder.take("sp")) op.metadata = take_tmem_address(decoder);
  op.instruction_descriptor = decoder.source(kB32);
  take_last_operands(decoder, op);
  decoder.emit_op(std::move(op));
}

constexpr auto kTcgen05MmaForms =
    std::to_array<Form>({{"tcgen05.mma", decode_tcgen05_mma, &ArchSpec::has_tensor_memory}});

}  // namespace

std::span<const Form> tcgen05_mma_forms() { return kTcgen05MmaForms; }

}  // namespace fmha::sim
