#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sim/provenance/cell_record.hpp"
#include "sim/provenance/unread_cells.hpp"

namespace fmha::sim {

struct SharedMatrix;

/// An operand that a descriptor names.
struct SharedOperand {
  char name;  ///< 'A' or 'B'
  const SharedMatrix& matrix;
  const Type& type;
  int first_row;
  int rows;
  int depth;
  std::span<const uint32_t> cells;  ///< their offsets, along the rows and then along the depth
};

/// What a `tcgen05.mma` uses of one CTA's tensor memory.
struct TmemOperands {
  TmemAddress d;
  uint32_t columns = 0;
  ValueType sum_type = ValueType::kUnknown;
  bool adds_d = false;
  std::optional<uint32_t> a_column;
  uint32_t a_columns = 0;
  Type type_a;
};

/// Holds what the MMAs and copies of one CTA read against how it was written.
class OperandChecks {
 public:
  explicit OperandChecks(Cta& cta);

  /// Before the operands are read. A chain is the MMAs that add to one accumulator with nothing else in between.
  void begin_wgmma(Actor actor, Epoch epoch, Reg d, bool adds_d);
  void end_wgmma_chains(uint16_t warp);
  void begin_tmem_mma(Actor actor, const TmemOperands& operands);

  void read_shared(Actor actor, const SharedOperand& operand);
  void read_registers(const Warp& warp, char name, std::span<const Reg> registers, const Type& type);
  /// The eight rows of an `ldmatrix`.
  void read_matrix_rows(Actor actor, std::span<const uint32_t> offsets);
  /// A cell that TMA stores, from a box of this layout.
  void read_for_store(Actor actor, uint32_t offset, const TileLayout& layout);

  /// At the CTA's exit.
  void report_unread();

 private:
  struct Accumulator {
    uint32_t columns = 0;
    uint16_t chain = 0;
    Actor last_mma;
    std::optional<Actor> overwriter;  ///< another MMA, since `last_mma`, before anything had read the sums
    uint32_t overwriter_column = 0;
    uint32_t overwriter_columns = 0;
  };

  void check_cell(Actor actor, const SharedOperand& operand, uint32_t offset);
  void check_rows(Actor actor, const SharedOperand& operand);
  void check_tmem(Actor actor, char name, TmemAddress corner, uint32_t columns, const Type& type);
  void follow_accumulator(Actor actor, const TmemOperands& operands);
  void note_stray(const StrayRead& stray);

  Cta& cta_;
  CellRecord& cells_;
  std::map<std::pair<uint16_t, uint32_t>, uint16_t> wgmma_chains_;     ///< by warp and first register
  std::map<std::pair<uint32_t, uint32_t>, Accumulator> accumulators_;  ///< by lane and first column
  uint16_t tmem_mmas_ = 0;
  uint32_t mma_ = 0;  ///< the one in hand: its chain in the upper half, and its own number in the lower
  std::vector<StrayRead> strays_;
};

}  // namespace fmha::sim
