// `ldmatrix`, `stmatrix` and `movmatrix`. A register is 8 rows of 16 bytes, and lane l holds 4 bytes of row l / 4.
#include <utility>

#include "sim/isa/instruction_set.hpp"
#include "sim/isa/memory_access.hpp"
#include "sim/isa/mma_elements.hpp"
#include "sim/isa/mma_loads.hpp"
#include "sim/provenance/operand_checks.hpp"

namespace fmha::sim {
namespace {

constexpr int kMatrixSide = 8;
constexpr int kRowBytes = 16;

struct Matrix {
  std::array<uint16_t, kMatrixSide * kMatrixSide> elements;
  uint64_t undefined = 0;  ///< a bit for each element
  uint32_t origin_pc = 0;

  Matrix transposed() const {
    Matrix result{.origin_pc = origin_pc};
    for (int row = 0; row < kMatrixSide; ++row)
      for (int column = 0; column < kMatrixSide; ++column)
        result.elements[column * kMatrixSide + row] = elements[row * kMatrixSide + column];
    for (uint64_t bits = undefined; bits != 0; bits &= bits - 1) {
      const int index = std::countr_zero(bits);
      result.undefined |= uint64_t{1} << (index % kMatrixSide * kMatrixSide + index / kMatrixSide);
    }
    return result;
  }

  std::span<uint8_t> bytes() { return {reinterpret_cast<uint8_t*>(elements.data()), sizeof elements}; }

  void copy_byte(int index, const Matrix& from, int from_index) {
    bytes()[index] = static_cast<uint8_t>(from.elements[from_index / 2] >> from_index % 2 * 8);
    if ((from.undefined >> from_index / 2 & 1) == 0) return;
    undefined |= uint64_t{1} << index / 2;
    origin_pc = from.origin_pc;
  }

  /// The 16 elements of `bits` bits at the start of each row, each in the low bits of a byte.
  Matrix unpacked(int bits) const {
    Matrix result{.origin_pc = origin_pc};
    for (int row = 0; row < kMatrixSide; ++row) {
      for (int i = 0; i < kRowBytes; ++i)
        result.bytes()[row * kRowBytes + i] = packed_field(&elements[row * kMatrixSide], i, bits);
      if ((undefined >> row * kMatrixSide & ((1U << bits) - 1)) != 0)
        result.undefined |= uint64_t{0xff} << row * kMatrixSide;
    }
    return result;
  }

  Taint taint() const {
    Taint taint;
    for (uint64_t bits = undefined; bits != 0; bits &= bits - 1) {
      const int index = std::countr_zero(bits);
      (index % 2 == 0 ? taint.low : taint.high) |= lane_bit(index / 2);
    }
    return taint;
  }

  Undefined undefined_in(int row) const {
    Undefined result{.origin_pc = origin_pc};
    for (const int column : EachLane(undefined >> row * kMatrixSide & 0xff)) result.bytes |= 3U << 2 * column;
    return result;
  }
};

/// `ldmatrix.m16n16.trans`, on the upper and lower halves of a matrix of bytes.
void transpose_bytes(Matrix& upper, Matrix& lower) {
  const std::array from{std::exchange(upper, {}), std::exchange(lower, {})};
  for (int row = 0; row < kRowBytes; ++row)
    for (int column = 0; column < kRowBytes; ++column)
      (row < kMatrixSide ? upper : lower)
          .copy_byte(row % kMatrixSide * kRowBytes + column, from[column / kMatrixSide],
                     column % kMatrixSide * kRowBytes + row);
}

/// `stmatrix.m16n8.trans`. A lane holds a 2x2 tile of bytes, laid out as the accumulators of an MMA are.
Matrix transposed_accumulator(const Matrix& from) {
  Matrix result{};
  for (int row = 0; row < kMatrixSide; ++row)
    for (int column = 0; column < kRowBytes; ++column)
      result.copy_byte(row * kRowBytes + column, from,
                       column % kMatrixSide * kRowBytes + row / 2 * 4 + column / kMatrixSide * 2 + row % 2);
  return result;
}

Matrix read_matrix(const Warp& warp, Reg reg) {
  Matrix matrix{std::bit_cast<decltype(Matrix::elements)>(warp.registers.words(reg)), 0, warp.shadow.origin_pc(reg)};
  const Taint taint = warp.shadow.taint(reg);
  for (const int lane : EachLane(taint.low)) matrix.undefined |= uint64_t{1} << 2 * lane;
  for (const int lane : EachLane(taint.high)) matrix.undefined |= uint64_t{2} << 2 * lane;
  return matrix;
}

void write_matrix(Warp& warp, Reg reg, const Matrix& matrix) {
  warp.registers.words(reg) = std::bit_cast<Lanes<uint32_t>>(matrix.elements);
}

/// Lanes 8i to 8i + 7 give the addresses of the rows of matrix i.
struct MatrixTransfer {
  bool transposes = false;
  Address address;
  std::vector<Reg> matrices;
  int element_bits = 16;

  uint32_t row_offset(Warp& warp, size_t matrix, int row, LaneAccess& rows) const {
    const int lane = static_cast<int>(matrix) * kMatrixSide + row;
    const uint32_t offset = locate_shared(warp, address.space, address.of(warp, lane), kRowBytes, kRowBytes).offset;
    rows.add_shared(lane, warp.cta.rank, offset);
    return offset;
  }
};
struct LoadMatrix : MatrixTransfer {};
struct StoreMatrix : MatrixTransfer {};

void execute(const LoadMatrix& op, Warp& warp) {
  warp.require_all_lanes();
  const Access access = warp.access();
  LaneAccess rows{access.actor.pc, kRowBytes, LaneAccess::Kind::kMatrix};
  std::array<Matrix, 4> loaded;  // a destination may be the address register
  std::array<uint32_t, kMatrixSide> offsets{};
  for (size_t i = 0; i < op.matrices.size(); ++i) {
    for (int row = 0; row < kMatrixSide; ++row) {
      offsets[row] = op.row_offset(warp, i, row, rows);
      const Undefined undefined =
          warp.cta.shared.load(offsets[row], &loaded[i].elements[row * kMatrixSide], kRowBytes, access);
      for (const int byte : EachLane(undefined.bytes))
        loaded[i].undefined |= uint64_t{1} << (row * kMatrixSide + byte / 2);
      if (undefined.bytes != 0) loaded[i].origin_pc = undefined.origin_pc;
    }
  }
  warp.cta.operand_checks->read_matrix_rows(access.actor, offsets);
  warp.lane_shadow.access(rows);
  warp.emit(LanesAccessed{rows});
  for (size_t i = 0; i < op.matrices.size() && op.element_bits < 8; ++i)
    loaded[i] = loaded[i].unpacked(op.element_bits);
  for (size_t i = 0; i < op.matrices.size(); ++i) {
    if (op.transposes && op.element_bits == 16) loaded[i] = loaded[i].transposed();
    if (op.transposes && op.element_bits < 16 && i % 2 == 0) transpose_bytes(loaded[i], loaded[i + 1]);
    write_matrix(warp, op.matrices[i], loaded[i]);
    warp.shadow.mark(op.matrices[i], loaded[i].taint(), loaded[i].origin_pc);
    warp.emit(MemoryRead{{Memory::kShared, sizeof(Matrix::elements)}});
  }
}

void execute(const StoreMatrix& op, Warp& warp) {
  warp.require_all_lanes();
  LaneAccess rows{warp.actor().pc, kRowBytes, LaneAccess::Kind::kMatrix, true};
  for (size_t i = 0; i < op.matrices.size(); ++i) {
    Matrix matrix = read_matrix(warp, op.matrices[i]);
    if (op.transposes) matrix = op.element_bits == 16 ? matrix.transposed() : transposed_accumulator(matrix);
    for (int row = 0; row < kMatrixSide; ++row)
      warp.cta.shared.store(op.row_offset(warp, i, row, rows), &matrix.elements[row * kMatrixSide], kRowBytes,
                            warp.access(), matrix.undefined_in(row));
    warp.emit(MemoryWrite{{Memory::kShared, sizeof(Matrix::elements)}});
  }
  warp.lane_shadow.access(rows);
  warp.emit(LanesAccessed{rows});
}

void take_common_modifiers(Decoder& decoder) {
  decoder.ignore({"sync", "aligned"});
  decoder.instruction.collective = Collective{};
}

size_t take_count(Decoder& decoder) { return size_t{1} << decoder.require_one_of({"x1", "x2", "x4"}); }

void decode_ldmatrix(Decoder& decoder) {
  enum Shape : uint8_t { kM8n8, kM8n16, kM16n16 };
  take_common_modifiers(decoder);
  const size_t shape = decoder.require_one_of({"m8n8", "m8n16", "m16n16"});
  const size_t count = take_count(decoder) * (shape == kM16n16 ? 2 : 1);
  LoadMatrix op{{.transposes = decoder.take("trans"), .matrices = decoder.destinations(kB32, count)}};
  if (shape == kM8n8) {
    decoder.require("b16");
  } else {
    decoder.require_feature(&ArchSpec::has_sm100_ptx);
    op.element_bits = take_packed_source_bits(decoder);
    if (op.element_bits == 8) decoder.require("b8");
    if (op.transposes != (shape == kM16n16) || count > 4)
      throw Refusal("it has .m8n16 without .trans, and up to two of .m16n16 with it");
  }
  op.address = decoder.address(decoder.take_space());
  decoder.emit_op(std::move(op));
}

void decode_stmatrix(Decoder& decoder) {
  take_common_modifiers(decoder);
  const bool has_bytes = decoder.require_one_of({"m8n8", "m16n8"}) == 1;
  decoder.require(has_bytes ? "b8" : "b16");
  if (has_bytes) {
    decoder.require_feature(&ArchSpec::has_sm100_ptx);
    decoder.require("trans");
  }
  decoder.emit_op(StoreMatrix{{has_bytes || decoder.take("trans"), decoder.address(decoder.take_space()),
                               decoder.sources(kB32, take_count(decoder)), has_bytes ? 8 : 16}});
}

void decode_movmatrix(Decoder& decoder) {
  take_common_modifiers(decoder);
  for (const std::string_view modifier : {"m8n8", "b16", "trans"}) decoder.require(modifier);
  const Reg to = decoder.destination(kB32);
  const Reg from = decoder.source(kB32);
  decoder.emit([=](Warp& warp) {
    warp.require_all_lanes();
    write_matrix(warp, to, read_matrix(warp, from).transposed());
  });
  decoder.instruction.flow.rule = [from](const Warp& warp, size_t) {
    return read_matrix(warp, from).transposed().taint();
  };
}

constexpr auto kMatrixMoveForms = std::to_array<Form>({
    {"ldmatrix", decode_ldmatrix},
    {"stmatrix", decode_stmatrix, &ArchSpec::has_sm90_ptx},
    {"movmatrix", decode_movmatrix},
});

}  // namespace

std::span<const Form> matrix_move_forms() { return kMatrixMoveForms; }

}  // namespace fmha::sim
