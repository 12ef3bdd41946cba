// `tcgen05.cp` and `tcgen05.shift`, which the tensor core runs in order with its MMAs.
#include <algorithm>

#include "sim/isa/instruction_set.hpp"
#include "sim/isa/mma_elements.hpp"
#include "sim/isa/mma_loads.hpp"
#include "sim/isa/tcgen05.hpp"

namespace fmha::sim {
namespace {

/// Checks a write of some columns in every lane of the group's CTAs, and then calls `body(Cta&, Epoch)` for each.
template <class Body>
void write_columns(Warp& warp, int cta_group, uint32_t column, uint32_t row_bytes, const Body& body) {
  const VectorClock after = warp.tcgen05().view({Tcgen05Order::kMmas, Tcgen05Order::kCopies});
  const Epoch epoch = warp.tcgen05().issue(Tcgen05Order::kCopies);
  for (Cta* cta : ctas_of_group(warp, cta_group)) {
    for (uint32_t band = 0; band < TensorMemory::kLanes; band += TensorMemory::kBandLanes)
      cta->tensor_memory.write({band, column}, row_bytes / 4, {&after, epoch, warp.actor(), Route::kAsyncCopy});
    body(*cta, epoch);
  }
  warp.tcgen05().occupy(row_bytes);
}

uint32_t first_column(const Address& address, const Warp& warp, int lane) {
  const TmemAddress corner = TmemAddress::of(static_cast<uint32_t>(address.of(warp, lane)));
  if (corner.lane != 0)
    throw KernelFault(HazardKind::kTmemMisuse, "this writes to all lanes, so its address needs lane 0, not {}",
                      corner.lane);
  return corner.column;
}

struct TmemCopy {
  int cta_group = 1;
  uint32_t rows = 0;
  uint32_t row_bytes = 0;
  bool pairs_neighbours = false;  ///< `.warpx2::01_23`
  int element_bits = 8;           ///< 4 or 6 where it spreads such elements over bytes
  Address to;
  Reg descriptor;

  uint32_t row_of(uint32_t lane) const {
    return pairs_neighbours ? lane / 64 * kWarpSize + lane % kWarpSize : lane % rows;
  }
};

using ChunkWords = std::array<uint32_t, ShadowMemory::kChunkBytes / 4>;

ChunkWords decompressed(const ChunkWords& packed, int element_bits) {
  std::array<uint8_t, ShadowMemory::kChunkBytes> bytes;
  for (int i = 0; i < std::ssize(bytes); ++i)
    bytes[i] = static_cast<uint8_t>(packed_field(packed.data(), i, element_bits) << shift_in_byte(element_bits));
  return std::bit_cast<ChunkWords>(bytes);
}

void copy_rows(const TmemCopy& op, Cta& cta, const SharedMatrix& matrix, uint32_t start, const Access& access) {
  for (uint32_t lane = 0; lane < TensorMemory::kLanes; ++lane) {
    for (uint32_t byte = 0; byte < op.row_bytes; byte += ShadowMemory::kChunkBytes) {
      ChunkWords words{};
      const uint32_t address = matrix.chunk_address(op.row_of(lane), byte, 8);
      cta.shared.require(address, ShadowMemory::kChunkBytes, ShadowMemory::kChunkBytes);
      Undefined undefined =
          cta.shared.load(address, words.data(), ShadowMemory::kChunkBytes * op.element_bits / 8, access);
      if (op.element_bits < 8) {
        words = decompressed(words, op.element_bits);
        undefined.bytes = undefined.bytes != 0 ? ~0U : 0;
      }
      for (uint32_t i = 0; i < words.size(); ++i) {
        TensorMemory::Column& column = cta.tensor_memory.column(start + byte / 4 + i);
        column.cells[lane] = words[i];
        const auto lanes_if = [&](uint32_t half) {
          return (undefined.bytes >> (4 * i + 2 * half) & 3) != 0 ? kAllLanes : 0;
        };
        column.set_taint(lane / kWarpSize, LaneMask{1} << lane % kWarpSize, {lanes_if(0), lanes_if(1)},
                         undefined.origin_pc);
      }
    }
  }
}

void execute(const TmemCopy& op, Warp& warp) {
  for (const int lane : EachLane(warp.active())) {
    const uint32_t column = first_column(op.to, warp, lane);
    const SharedMatrix matrix =
        SharedMatrix::of({warp.registers.get(op.descriptor, lane), DescriptorFormat::kTcgen05}, false);
    write_columns(warp, op.cta_group, column, op.row_bytes, [&](Cta& cta, Epoch epoch) {
      copy_rows(op, cta, matrix, column, {&warp.clock, epoch, warp.actor(), Route::kAsyncProxy});
      warp.emit(MemoryRead{{Memory::kShared, int64_t{op.rows} * op.row_bytes}});
    });
  }
}

void decode_cp(Decoder& decoder) {
  const size_t shape = decoder.require_one_of({"128x256b", "128x128b", "64x128b", "32x128b"});
  TmemCopy op{take_cta_group(decoder), std::array<uint32_t, 4>{128, 128, 64, 32}[shape], shape == 0 ? 32U : 16U};
  if (op.rows == 64) op.pairs_neighbours = decoder.require_one_of({"warpx2::02_13", "warpx2::01_23"}) == 1;
  if (op.rows == 32) decoder.require("warpx4");
  op.element_bits = take_packed_source_bits(decoder);
  op.to = take_tmem_address(decoder);
  op.descriptor = decoder.source(kB64);
  decoder.emit_op(op);
}

void decode_shift(Decoder& decoder) {
  decoder.require("down");
  decoder.emit([cta_group = take_cta_group(decoder), address = take_tmem_address(decoder)](Warp& warp) {
    for (const int lane : EachLane(warp.active())) shift_rows_down(warp, cta_group, first_column(address, warp, lane));
  });
}

constexpr auto kTcgen05CopyForms = std::to_array<Form>({
    {"tcgen05.cp", decode_cp, &ArchSpec::has_tensor_memory},
    {"tcgen05.shift", decode_shift, &ArchSpec::has_tensor_memory},
});

}  // namespace

std::span<const Form> tcgen05_copy_forms() { return kTcgen05CopyForms; }

void shift_rows_down(Warp& warp, int cta_group, uint32_t column) {
  write_columns(warp, cta_group, column, kDepthBytes, [&](Cta& cta, Epoch) {
    const auto shifted = [](LaneMask lanes) { return lanes >> 1 | (lanes & lane_bit(kWarpSize - 1)); };
    for (uint32_t i = 0; i < kDepthBytes / 4; ++i) {
      TensorMemory::Column& cells = cta.tensor_memory.column(column + i);
      for (uint32_t lane = 0; lane < TensorMemory::kLanes; lane += kWarpSize)
        std::ranges::copy(std::span(cells.cells).subspan(lane + 1, kWarpSize - 1), &cells.cells[lane]);
      for (Taint& taint : cells.taints) taint = {shifted(taint.low), shifted(taint.high)};
    }
  });
}

}  // namespace fmha::sim
