#pragma once

#include <cstdint>
#include <span>

#include "sim/provenance/cell_record.hpp"

/// Right kernels leave cells unread too: tiles that a mask skips, padding, a last prefetch. So those count only beside
/// an MMA whose reads are odd in a way that would explain them.
namespace fmha::sim {

struct StrayRead {
  enum class Kind : uint8_t {
    kWrongType,  ///< or cells that nothing wrote
    kRepeat,     ///< what an earlier MMA of its chain has read
    kSkipsRows,  ///< of a tile
  };

  Kind kind;
  Actor mma;
  char operand;
  Memory memory;
  ValueType type;  ///< as it reads them
  CellTag tag;     ///< of what it read
  uint32_t place;  ///< an offset or a column
};

void report_unread_cells(Cta& cta, std::span<const StrayRead> strays);

}  // namespace fmha::sim
