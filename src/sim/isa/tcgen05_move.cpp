// `tcgen05.ld` and `tcgen05.st`.
#include <algorithm>
#include <cstring>
#include <functional>

#include "sim/isa/floating.hpp"
#include "sim/isa/instruction_set.hpp"
#include "sim/isa/tcgen05.hpp"
#include "sim/machine/addressing.hpp"

namespace fmha::sim {
namespace {

enum class Shape : uint8_t { k32x32b, k16x64b, k16x128b, k16x256b, k16x32bx2 };

struct TmemTransfer {
  Shape shape;
  bool packs = false;  ///< a register's halves are the low halves of two columns
  Address address;
  uint32_t second_half_column = 0;  ///< of `.16x32bx2`
  std::vector<Reg> values;

  uint32_t lanes() const { return shape == Shape::k32x32b ? kWarpSize : TensorMemory::kBandLanes; }
  uint32_t cell_width() const { return packs ? 2 : 1; }
  /// In each run of columns, of which `.16x32bx2` has two.
  uint32_t columns() const {
    const bool one_each = shape == Shape::k32x32b || shape == Shape::k16x32bx2;
    return static_cast<uint32_t>(values.size()) * (one_each ? 1 : 2) * cell_width();
  }

  /// Where register j of thread t lies, from the address.
  TmemAddress offset_of(uint32_t t, uint32_t j) const {
    switch (shape) {
      case Shape::k32x32b: return {t, j * cell_width()};
      case Shape::k16x64b: return {t / 4 + 8 * (t % 2), (2 * j + t / 2 % 2) * cell_width()};
      case Shape::k16x128b: return {t / 4 + 8 * (j % 2), (4 * (j / 2) + t % 4) * cell_width()};
      case Shape::k16x256b: return {t / 4 + 8 * (j / 2 % 2), (8 * (j / 4) + 2 * (t % 4) + j % 2) * cell_width()};
      case Shape::k16x32bx2: return {t % 16, j * cell_width() + t / 16 * second_half_column};
    }
    return {};
  }
};
struct TmemLoad : TmemTransfer {};
struct TmemStore : TmemTransfer {};

/// Checks the warp's lanes, the allocation and races, and returns the address.
TmemAddress begin_transfer(const TmemTransfer& op, Warp& warp, Tcgen05Order::Stream stream) {
  warp.require_all_lanes();
  check_defined(warp, op.address);
  TmemAddress corner = TmemAddress::of(static_cast<uint32_t>(op.address.of(warp, 0)));
  for (int lane = 1; lane < kWarpSize; ++lane)
    if (op.address.of(warp, lane) != op.address.of(warp, 0))
      throw KernelFault(HazardKind::kTmemMisuse,
                        "the threads of a warp give different addresses; all must give that of the warp's first lane");
  const uint32_t own = warp.index % 4 * kWarpSize;
  // The hardware takes the quarter from the warp, so FlashMLA and DeepGEMM leave it out of the address.
  if (corner.lane < kWarpSize && own > 0 && !warp.cluster.grid.options.strict) {
    warp.cluster.log.report({HazardKind::kTmemMisuse, Harm::kTolerated}, warp.actor(), std::nullopt, [&] {
      return fmt::format("this address has lane {}, but warp {} reaches only its own quarter, so it gets lane {}",
                         corner.lane, warp.index, own + corner.lane);
    });
    corner.lane += own;
  }
  if (corner.lane < own || corner.lane + op.lanes() > own + kWarpSize || corner.lane % TensorMemory::kBandLanes != 0)
    throw KernelFault(HazardKind::kTmemMisuse,
                      "this uses lanes {} to {} of tensor memory, but warp {} has only lanes {} to {}", corner.lane,
                      corner.lane + op.lanes() - 1, warp.index, own, own + kWarpSize - 1);

  const VectorClock after = warp.tcgen05().view({Tcgen05Order::kLoads, Tcgen05Order::kStores});
  const Access access{&after, warp.tcgen05().issue(stream), warp.actor(), Route::kAsyncCopy};
  const auto check = stream == Tcgen05Order::kLoads ? &TensorMemory::read : &TensorMemory::write;
  for (uint32_t lane = corner.lane; lane < corner.lane + op.lanes(); lane += TensorMemory::kBandLanes) {
    (warp.cta.tensor_memory.*check)({lane, corner.column}, op.columns(), access);
    if (op.second_half_column != 0)
      (warp.cta.tensor_memory.*check)({lane, corner.column + op.second_half_column}, op.columns(), access);
  }
  return corner;
}

void execute(const TmemLoad& op, Warp& warp) {
  const TmemAddress corner = begin_transfer(op, warp, Tcgen05Order::kLoads);
  TensorMemory& memory = warp.cta.tensor_memory;
  const uint32_t quarter = corner.lane / kWarpSize;
  for (uint32_t j = 0; j < op.values.size(); ++j) {
    Lanes<uint32_t>& words = warp.registers.words(op.values[j]);
    if (op.shape == Shape::k32x32b && !op.packs) {
      const TensorMemory::Column& column = memory.column(corner.column + j);
      std::memcpy(words.data(), &column.cells[corner.lane], sizeof words);
      warp.shadow.mark(op.values[j], column.taints[quarter], column.origin_pc(quarter, warp.actor().pc));
      continue;
    }
    for (uint32_t t = 0; t < kWarpSize; ++t) {
      const TmemAddress at = op.offset_of(t, j);
      const uint32_t lane = corner.lane + at.lane;
      const TensorMemory::Column& low = memory.column(corner.column + at.column);
      const TensorMemory::Column& high = memory.column(corner.column + at.column + op.cell_width() - 1);
      words[t] = op.packs ? (low.cells[lane] & 0xffff) | high.cells[lane] << 16 : low.cells[lane];
      const auto moved = [&](LaneMask lanes) { return (lanes >> lane % kWarpSize & 1) << t; };
      const Taint taint{moved(low.taints[quarter].low),
                        moved(op.packs ? high.taints[quarter].low : low.taints[quarter].high)};
      if (taint.any() != 0) warp.shadow.mark(op.values[j], taint, low.origin_pc(quarter, warp.actor().pc));
    }
  }
  warp.emit(MemoryRead{{Memory::kTmem, std::ssize(op.values) * static_cast<int64_t>(sizeof(Lanes<uint32_t>))}});
}

void execute(const TmemStore& op, Warp& warp) {
  const TmemAddress corner = begin_transfer(op, warp, Tcgen05Order::kStores);
  TensorMemory& memory = warp.cta.tensor_memory;
  const uint32_t quarter = corner.lane / kWarpSize;
  for (uint32_t j = 0; j < op.values.size(); ++j) {
    const Lanes<uint32_t>& words = warp.registers.words(op.values[j]);
    const Taint taint = warp.shadow.taint(op.values[j]);
    const uint32_t origin_pc = warp.shadow.origin_pc(op.values[j]);
    if (op.shape == Shape::k32x32b && !op.packs) {
      TensorMemory::Column& column = memory.column(corner.column + j);
      std::memcpy(&column.cells[corner.lane], words.data(), sizeof words);
      column.set_taint(quarter, kAllLanes, taint, origin_pc);
      continue;
    }
    for (uint32_t t = 0; t < kWarpSize; ++t) {
      const TmemAddress at = op.offset_of(t, j);
      const uint32_t lane = corner.lane + at.lane;
      const auto spread = [&](LaneMask lanes) { return has_lane(lanes, static_cast<int>(t)) ? kAllLanes : 0; };
      const auto put = [&](uint32_t index, uint32_t cell, Taint cell_taint) {
        TensorMemory::Column& column = memory.column(corner.column + at.column + index);
        column.cells[lane] = cell;
        column.set_taint(quarter, LaneMask{1} << lane % kWarpSize, cell_taint, origin_pc);
      };
      // The manual does not say what `.unpack::16b` leaves in the upper halves.
      put(0, op.packs ? words[t] & 0xffff : words[t], {spread(taint.low), op.packs ? kAllLanes : spread(taint.high)});
      if (op.packs) put(1, words[t] >> 16, {spread(taint.high), kAllLanes});
    }
  }
  warp.emit(MemoryWrite{{Memory::kTmem, std::ssize(op.values) * static_cast<int64_t>(sizeof(Lanes<uint32_t>))}});
}

/// The shape, and how many registers move.
std::pair<Shape, size_t> take_tmem_shape(Decoder& decoder) {
  constexpr size_t kMaxRegisters = 128;
  decoder.ignore({"sync", "aligned", "b32"});
  decoder.instruction.collective = Collective{};
  const auto shape = static_cast<Shape>(decoder.require_one_of({"32x32b", "16x64b", "16x128b", "16x256b", "16x32bx2"}));
  const size_t each = shape == Shape::k16x256b ? 4 : shape == Shape::k16x128b ? 2 : 1;
  const size_t count = each << decoder.require_one_of({"x1", "x2", "x4", "x8", "x16", "x32", "x64", "x128"});
  if (count > kMaxRegisters) throw Refusal("it moves at most {} registers", kMaxRegisters);
  return {shape, count};
}

void take_addresses(Decoder& decoder, TmemTransfer& op) {
  op.address = take_tmem_address(decoder);
  if (op.shape == Shape::k16x32bx2) op.second_half_column = static_cast<uint16_t>(decoder.immediate());
}

void decode_tmem_ld(Decoder& decoder) {
  const auto [shape, count] = take_tmem_shape(decoder);
  TmemLoad op{{.shape = shape, .packs = decoder.take("pack::16b"), .values = decoder.destinations(kB32, count)}};
  take_addresses(decoder, op);
  decoder.emit_op(std::move(op));
}

/// `tcgen05.ld.red`: each thread also gets the least or the greatest of what it loaded.
struct ReducingLoad {
  TmemLoad load;
  Reg result;
  std::function<uint32_t(uint32_t, uint32_t)> combine;
};

void execute(const ReducingLoad& op, Warp& warp) {
  execute(op.load, warp);
  Lanes<uint32_t> totals = warp.registers.words(op.load.values.front());
  for (const Reg value : op.load.values) {
    std::ranges::transform(totals, warp.registers.words(value), totals.begin(), std::cref(op.combine));
    warp.shadow.mark(op.result, Taint::whole(warp.shadow.taint(value).any()), warp.shadow.origin_pc(value));
  }
  warp.write(op.result, totals);
}

void decode_ld_red(Decoder& decoder) {
  const auto [shape, count] = take_tmem_shape(decoder);
  if ((shape != Shape::k32x32b && shape != Shape::k16x32bx2) || count == 1)
    throw Refusal("it needs the shape .32x32b or .16x32bx2, and at least .x2");
  ReducingLoad op{{{.shape = shape, .values = decoder.destinations(kB32, count)}}, decoder.destination(kB32)};
  take_addresses(decoder, op.load);
  if (const size_t type = decoder.require_one_of({"f32", "s32", "u32"}); type == 0) {
    op.combine = FloatReduction::take(decoder);
  } else {
    const bool is_max = decoder.require_one_of({"min", "max"}) == 1;
    op.combine = [is_max, sign = type == 1 ? 1U << 31 : 0](uint32_t a, uint32_t b) {
      return ((a ^ sign) < (b ^ sign)) == is_max ? b : a;
    };
  }
  decoder.emit_op(std::move(op));
}

void decode_tmem_st(Decoder& decoder) {
  const auto [shape, count] = take_tmem_shape(decoder);
  TmemStore op{{.shape = shape, .packs = decoder.take("unpack::16b")}};
  take_addresses(decoder, op);
  op.values = decoder.sources(kB32, count);
  decoder.emit_op(std::move(op));
}

constexpr auto kTcgen05MoveForms = std::to_array<Form>({
    {"tcgen05.ld", decode_tmem_ld, &ArchSpec::has_tensor_memory},
    {"tcgen05.st", decode_tmem_st, &ArchSpec::has_tensor_memory},
    {"tcgen05.ld.red", decode_ld_red, &ArchSpec::has_tmem_reduction},
});

}  // namespace

std::span<const Form> tcgen05_move_forms() { return kTcgen05MoveForms; }

}  // namespace fmha::sim
