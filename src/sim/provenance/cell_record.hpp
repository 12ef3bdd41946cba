#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "sim/machine/events.hpp"
#include "sim/machine/tensor_memory.hpp"
#include "sim/provenance/register_types.hpp"
#include "sim/provenance/tile_layout.hpp"

namespace fmha::sim {

class Cta;

/// Who wrote a cell last.
struct CellTag {
  uint16_t writer = 0;  ///< its index in the record
  uint8_t warp = 0;
  uint8_t cta_rank = 0;

  bool is_written() const { return writer != 0; }
  bool operator==(const CellTag&) const = default;
};

/// 16 bytes of shared memory.
struct SharedCell {
  CellTag tag;
  uint16_t unread = 0;      ///< a bit for each byte that nothing has read since it was written
  uint8_t box_column = 0;   ///< under TMA: its place in its row of the box, in cells
  bool was_loaded = false;  ///< by a thread, since it was written
  uint32_t source = 0;      ///< under TMA: its address in global memory, in cells, or 0 for padding
  uint32_t last_mma = 0;    ///< to read it: see `OperandChecks`
};

/// One column of one band of tensor memory.
struct TmemCell {
  CellTag tag;
  uint16_t last_chain = 0;  ///< of the MMAs that read it as A
  bool is_unread = false;
};

/// What an instruction wrote and nothing read.
struct UnreadCells {
  int64_t count = 0;              ///< bytes of shared memory, or cells of tensor memory
  uint32_t first = ~uint32_t{0};  ///< offsets or columns
  uint32_t last = 0;
  CellTag tag;
  std::optional<Actor> overwriter;
};

/// An instruction, with one type and layout of what it writes.
struct Writer {
  uint32_t pc = 0;
  Memory memory = Memory::kShared;
  ValueOrigin value;
  TileLayout layout;
  int64_t written = 0;  ///< in the units of `unread`
  uint32_t first = ~uint32_t{0};
  uint32_t last = 0;
  UnreadCells unread;
  ValueType read_type = ValueType::kUnknown;  ///< as an MMA has taken its cells
  TileLayout read_layout;

  ValueType shown_type() const { return value.type != ValueType::kUnknown ? value.type : read_type; }
};

/// Sees each access by threads and copies. Only a replay has one.
class CellTap {
 public:
  virtual ~CellTap() = default;
  virtual void on_shared(const Cta& cta, uint32_t offset, uint32_t bytes, Actor actor, bool is_write) = 0;
  virtual void on_tmem(const Cta& cta, TmemAddress corner, uint32_t columns, bool is_write) = 0;
};

/// For each cell of one CTA's shared and tensor memory: who wrote it, as what, and whether anything has read it since.
class CellRecord {
 public:
  static constexpr uint32_t kCellBytes = ShadowMemory::kChunkBytes;

  CellRecord(const Cta& cta, const Program& program, uint32_t shared_bytes, std::pmr::memory_resource* arena);

  /// These take at most one cell.
  void store(uint32_t offset, uint32_t bytes, Actor actor);
  void load(uint32_t offset, uint32_t bytes, Actor actor);
  /// A bulk copy takes one tag, and then stores whole cells. `global_address` is 0 for padding.
  CellTag begin_copy(Actor actor, ValueType type, const TileLayout& layout);
  void store_copied(CellTag tag, uint32_t offset, uint8_t box_column, uint64_t global_address);

  /// These take some columns of one band.
  void write_tmem(TmemAddress corner, uint32_t columns, Actor actor);
  void read_tmem(TmemAddress corner, uint32_t columns, Actor actor);
  void free_tmem(uint32_t first_column, uint32_t columns);
  /// For the writes of the MMA that follow. One that adds to D reads it too.
  void set_sums(ValueType type, bool adds_d) { sums_ = {type, adds_d}; }

  /// At the CTA's exit: whatever has not been read never will be.
  void drop_all();

  SharedCell& shared(uint32_t offset) { return shared_[offset / kCellBytes]; }
  const SharedCell& shared(uint32_t offset) const { return shared_[offset / kCellBytes]; }
  uint32_t shared_bytes() const { return static_cast<uint32_t>(shared_.size()) * kCellBytes; }
  TmemCell tmem(uint32_t lane, uint32_t column) const {
    return tmem_.empty() || column >= TensorMemory::kColumns ? TmemCell{} : tmem_[index_of({lane, column})];
  }
  /// Empty while nothing has been written.
  std::span<TmemCell> tmem_band(TmemAddress corner, uint32_t columns) {
    return tmem_.empty() ? std::span<TmemCell>() : std::span(tmem_).subspan(index_of(corner), columns);
  }
  const Writer& writer(CellTag tag) const { return writers_[tag.writer]; }
  void note_use(CellTag tag, ValueType type, const TileLayout& layout = {}) {
    writers_[tag.writer].read_type = type;
    writers_[tag.writer].read_layout = layout;
  }
  std::span<const Writer> writers() const { return writers_; }
  Actor actor(CellTag tag) const { return {writer(tag).pc, tag.cta_rank, tag.warp}; }
  const RegisterTypes& types() const { return types_; }
  /// Gives a loaded value the type, and the maker, that its cell had.
  ValueOrigin resolved(ValueOrigin origin) const {
    return origin.is_loaded ? loaded_[types_[origin.pc].load_index] : origin;
  }

  CellTap* tap = nullptr;

 private:
  struct Sums {
    ValueType type = ValueType::kUnknown;
    bool adds_d = false;
  };

  static size_t index_of(TmemAddress at) {
    return size_t{at.lane} / TensorMemory::kBandLanes * TensorMemory::kColumns + at.column;
  }
  CellTag tag_for(Actor actor, Memory memory, ValueOrigin value, const TileLayout& layout = {});
  void overwrite(uint32_t offset, uint16_t bytes, CellTag tag);
  void note_unread(CellTag tag, uint32_t place, int64_t count, std::optional<Actor> overwriter);
  void note_loaded(uint32_t pc, CellTag tag, uint32_t bytes);
  void learn_layout(uint32_t offset);

  const Cta& cta_;
  const RegisterTypes& types_;
  std::pmr::vector<SharedCell> shared_;
  std::pmr::vector<TmemCell> tmem_;  ///< empty until the first write
  std::vector<Writer> writers_{1};
  std::unordered_multimap<uint32_t, uint16_t> writers_at_;  ///< by pc
  std::vector<ValueOrigin> loaded_;                         ///< what each load last found
  Sums sums_;

  // The lanes of an instruction come one by one.
  int64_t store_serial_ = -1;
  Actor storer_;
  CellTag store_tag_;
  RowPattern store_rows_;
  int64_t load_serial_ = -1;
};

}  // namespace fmha::sim
