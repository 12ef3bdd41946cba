#include "sim/provenance/cell_record.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "core/math.hpp"
#include "sim/machine/cluster.hpp"

namespace fmha::sim {
namespace {

uint16_t bytes_in_cell(uint32_t offset, uint32_t bytes) {
  return static_cast<uint16_t>(((1U << bytes) - 1) << offset % CellRecord::kCellBytes);
}

}  // namespace

CellRecord::CellRecord(const Cta& cta, const Program& program, uint32_t shared_bytes, std::pmr::memory_resource* arena)
    : cta_(cta),
      types_(*program.register_types),
      shared_(ceil_div(shared_bytes, kCellBytes), arena),
      tmem_(arena),
      loaded_(types_.loads()) {}

CellTag CellRecord::tag_for(Actor actor, Memory memory, ValueOrigin value, const TileLayout& layout) {
  CellTag tag{0, static_cast<uint8_t>(actor.warp), static_cast<uint8_t>(actor.cta_rank)};
  for (auto [each, end] = writers_at_.equal_range(actor.pc); each != end; ++each) {
    const Writer& known = writers_[tag.writer = each->second];
    if (known.value.type == value.type && (!layout.is_of_tma() || known.layout == layout)) return tag;
  }
  if (writers_.size() > std::numeric_limits<uint16_t>::max()) return tag;
  tag.writer = static_cast<uint16_t>(writers_.size());
  writers_.push_back({actor.pc, memory, value, layout});
  writers_at_.emplace(actor.pc, tag.writer);
  return tag;
}

void CellRecord::note_unread(CellTag tag, uint32_t place, int64_t count, std::optional<Actor> overwriter) {
  UnreadCells& unread = writers_[tag.writer].unread;
  if (unread.count == 0) unread = {.tag = tag, .overwriter = overwriter};
  unread.count += count;
  unread.first = std::min(unread.first, place);
  unread.last = std::max(unread.last, place);
}

inline void CellRecord::overwrite(uint32_t offset, uint16_t bytes, CellTag tag) {
  SharedCell& cell = shared(offset);
  const uint32_t start = offset / kCellBytes * kCellBytes;
  // Several threads may store one value.
  if (const uint16_t lost = cell.unread & bytes; lost != 0 && (cell.tag.writer != tag.writer || cell.source != 0))
    note_unread(cell.tag, start, std::popcount(lost), actor(tag));
  cell = {.tag = tag, .unread = static_cast<uint16_t>(cell.unread | bytes)};
  Writer& by = writers_[tag.writer];
  by.first = std::min(by.first, start);
  by.last = std::max(by.last, start);
}

void CellRecord::store(uint32_t offset, uint32_t bytes, Actor actor) {
  const int64_t serial = cta_.cluster.step_counter.instructions();
  if (std::exchange(store_serial_, serial) != serial || storer_.pc != actor.pc) {
    storer_ = actor;
    store_tag_ = tag_for(actor, Memory::kShared, resolved(types_[actor.pc].stored));
    store_rows_ = RowPattern(writers_[store_tag_.writer].written == 0);
  }
  if (store_rows_.is_open()) learn_layout(offset);
  writers_[store_tag_.writer].written += bytes;
  overwrite(offset, bytes_in_cell(offset, bytes), store_tag_);
  if (tap != nullptr) tap->on_shared(cta_, offset, bytes, actor, true);
}

/// Threads that change a tile in place need not know its layout, and nor do those that fill it with a constant.
void CellRecord::learn_layout(uint32_t offset) {
  Writer& by = writers_[store_tag_.writer];
  if (shared(offset).was_loaded || by.value.type == ValueType::kUnknown)
    store_rows_ = RowPattern(false);
  else if (const std::optional<TileLayout> layout = store_rows_.add(offset))
    by.layout = *layout;
}

void CellRecord::note_loaded(uint32_t pc, CellTag tag, uint32_t bytes) {
  if (types_[pc].role != InstructionRole::kLoad) return;
  const Writer& by = writer(tag);
  loaded_[types_[pc].load_index] = {by.pc, bytes >= bytes_of(by.value.type) ? by.value.type : ValueType::kUnknown};
}

void CellRecord::load(uint32_t offset, uint32_t bytes, Actor actor) {
  SharedCell& cell = shared(offset);
  const int64_t serial = cta_.cluster.step_counter.instructions();
  if (std::exchange(load_serial_, serial) != serial) note_loaded(actor.pc, cell.tag, bytes);
  cell.unread &= ~bytes_in_cell(offset, bytes);
  cell.was_loaded = true;
  if (tap != nullptr) tap->on_shared(cta_, offset, bytes, actor, false);
}

CellTag CellRecord::begin_copy(Actor actor, ValueType type, const TileLayout& layout) {
  return tag_for(actor, Memory::kShared, {actor.pc, type}, layout);
}

void CellRecord::store_copied(CellTag tag, uint32_t offset, uint8_t box_column, uint64_t global_address) {
  overwrite(offset, bytes_in_cell(0, kCellBytes), tag);
  SharedCell& cell = shared(offset);
  cell.box_column = box_column;
  cell.source = global_address == 0 ? 0 : static_cast<uint32_t>(global_address / kCellBytes) | 1U << 31;
  if (global_address == 0)
    cell.unread = 0;
  else
    writers_[tag.writer].written += kCellBytes;
  if (tap != nullptr) tap->on_shared(cta_, offset, kCellBytes, actor(tag), true);
}

void CellRecord::write_tmem(TmemAddress corner, uint32_t columns, Actor actor) {
  if (tmem_.empty()) tmem_.resize(index_of({TensorMemory::kLanes, 0}));
  const InstructionTypes& types = types_[actor.pc];
  const bool is_mma = types.role == InstructionRole::kMma;
  const CellTag tag =
      tag_for(actor, Memory::kTmem, is_mma ? ValueOrigin{actor.pc, sums_.type} : resolved(types.stored));
  const std::span cells = std::span(tmem_).subspan(index_of(corner), columns);
  if (!is_mma || !sums_.adds_d)
    for (uint32_t i = 0; i < columns; ++i)
      if (cells[i].is_unread) note_unread(cells[i].tag, corner.column + i, 1, actor);
  std::ranges::fill(cells, TmemCell{.tag = tag, .is_unread = true});
  Writer& by = writers_[tag.writer];
  by.written += columns;
  by.first = std::min(by.first, corner.column);
  by.last = std::max(by.last, corner.column + columns - 1);
  if (tap != nullptr) tap->on_tmem(cta_, corner, columns, true);
}

void CellRecord::read_tmem(TmemAddress corner, uint32_t columns, Actor actor) {
  if (tap != nullptr) tap->on_tmem(cta_, corner, columns, false);
  if (tmem_.empty()) return;
  note_loaded(actor.pc, tmem_[index_of(corner)].tag, sizeof(uint32_t));
  for (TmemCell& cell : std::span(tmem_).subspan(index_of(corner), columns)) cell.is_unread = false;
}

void CellRecord::free_tmem(uint32_t first_column, uint32_t columns) {
  for (uint32_t lane = 0; lane < TensorMemory::kLanes && !tmem_.empty(); lane += TensorMemory::kBandLanes) {
    for (uint32_t column = first_column; column < first_column + columns; ++column) {
      const TmemCell cell = std::exchange(tmem_[index_of({lane, column})], {});
      if (cell.is_unread) note_unread(cell.tag, column, 1, std::nullopt);
    }
  }
}

void CellRecord::drop_all() {
  free_tmem(0, TensorMemory::kColumns);
  for (uint32_t offset = 0; offset < shared_bytes(); offset += kCellBytes)
    if (const uint16_t unread = std::exchange(shared(offset).unread, 0); unread != 0)
      note_unread(shared(offset).tag, offset, std::popcount(unread), std::nullopt);
}

}  // namespace fmha::sim
