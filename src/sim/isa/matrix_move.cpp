// `ldmatrix`, `stmatrix` and `movmatrix`, on 8x8 matrices of 16-bit elements. Lane l holds two neighbours in row l / 4.
#include "sim/isa/instruction_set.hpp"
#include "sim/isa/memory_access.hpp"

namespace fmha::sim {
namespace {

constexpr int kSide = 8;
constexpr uint32_t kRowBytes = 16;

struct Matrix {
  std::array<uint16_t, kSide * kSide> elements;
  uint64_t undefined = 0;  ///< a bit for each element
  uint32_t origin_pc = 0;

  Matrix transposed() const {
    Matrix result{.origin_pc = origin_pc};
    for (int row = 0; row < kSide; ++row)
      for (int column = 0; column < kSide; ++column)
        result.elements[column * kSide + row] = elements[row * kSide + column];
    for (uint64_t bits = undefined; bits != 0; bits &= bits - 1) {
      const int index = std::countr_zero(bits);
      result.undefined |= uint64_t{1} << (index % kSide * kSide + index / kSide);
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
    for (const int column : EachLane(undefined >> row * kSide & 0xff)) result.bytes |= 3U << 2 * column;
    return result;
  }
};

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

  uint32_t row_offset(Warp& warp, size_t matrix, int row) const {
    const uint64_t at = address.of(warp, static_cast<int>(matrix) * kSide + row);
    return locate_shared(warp, address.space, at, kRowBytes, kRowBytes).offset;
  }
};
struct LoadMatrix : MatrixTransfer {};
struct StoreMatrix : MatrixTransfer {};

void execute(const LoadMatrix& op, Warp& warp) {
  warp.require_all_lanes();
  const Access access = warp.access();
  std::array<Matrix, 4> loaded;  // a destination may be the address register
  for (size_t i = 0; i < op.matrices.size(); ++i) {
    for (int row = 0; row < kSide; ++row) {
      const Undefined undefined =
          warp.cta.shared.load(op.row_offset(warp, i, row), &loaded[i].elements[row * kSide], kRowBytes, access);
      for (const int byte : EachLane(undefined.bytes)) loaded[i].undefined |= uint64_t{1} << (row * kSide + byte / 2);
      if (undefined.bytes != 0) loaded[i].origin_pc = undefined.origin_pc;
    }
  }
  for (size_t i = 0; i < op.matrices.size(); ++i) {
    if (op.transposes) loaded[i] = loaded[i].transposed();
    write_matrix(warp, op.matrices[i], loaded[i]);
    warp.shadow.mark(op.matrices[i], loaded[i].taint(), loaded[i].origin_pc);
    warp.emit(MemoryRead{{Memory::kShared, sizeof(Matrix::elements)}});
  }
}

void execute(const StoreMatrix& op, Warp& warp) {
  warp.require_all_lanes();
  for (size_t i = 0; i < op.matrices.size(); ++i) {
    Matrix matrix = read_matrix(warp, op.matrices[i]);
    if (op.transposes) matrix = matrix.transposed();
    for (int row = 0; row < kSide; ++row)
      warp.cta.shared.store(op.row_offset(warp, i, row), &matrix.elements[row * kSide], kRowBytes, warp.access(),
                            matrix.undefined_in(row));
    warp.emit(MemoryWrite{{Memory::kShared, sizeof(Matrix::elements)}});
  }
}

void take_shape(Decoder& decoder) {
  decoder.ignore({"sync", "aligned"});
  decoder.require("m8n8");
  decoder.require("b16");
  decoder.instruction.collective = Collective{};
}

size_t take_count(Decoder& decoder) { return size_t{1} << decoder.require_one_of({"x1", "x2", "x4"}); }

void decode_ldmatrix(Decoder& decoder) {
  take_shape(decoder);
  LoadMatrix op{{.transposes = decoder.take("trans"), .matrices = decoder.destinations(kB32, take_count(decoder))}};
  op.address = decoder.address(decoder.take_space());
  decoder.emit_op(std::move(op));
}

void decode_stmatrix(Decoder& decoder) {
  take_shape(decoder);
  decoder.emit_op(StoreMatrix{
      {decoder.take("trans"), decoder.address(decoder.take_space()), decoder.sources(kB32, take_count(decoder))}});
}

void decode_movmatrix(Decoder& decoder) {
  take_shape(decoder);
  decoder.require("trans");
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

constexpr auto kForms = std::to_array<Form>({
    {"ldmatrix", decode_ldmatrix},
    {"stmatrix", decode_stmatrix, &ArchSpec::has_sm90_ptx},
    {"movmatrix", decode_movmatrix},
});

}  // namespace

std::span<const Form> matrix_move_forms() { return kForms; }

}  // namespace fmha::sim
