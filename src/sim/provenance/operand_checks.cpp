#include "sim/provenance/operand_checks.hpp"

#include <algorithm>

#include "sim/isa/mma_elements.hpp"
#include "sim/isa/mma_loads.hpp"
#include "sim/machine/cluster.hpp"
#include "sim/provenance/wording.hpp"

namespace fmha::sim {
namespace {

constexpr uint32_t kRowsInGroup = RowPattern::kRows;
constexpr HazardClass kLayoutMismatch{HazardKind::kLayoutMismatch, Harm::kDoubtful};
constexpr HazardClass kTypeMismatch{HazardKind::kTypeMismatch, Harm::kDoubtful};

bool conflicts(ValueType written, const Type& read) {
  if (written == ValueType::kUnknown || written == value_type_of(read)) return false;
  return bytes_of(written) > 1 || read.bits / read.count >= 8;  // 4 and 6 bits may pass through fp8 conversions
}

std::string type_advice(const Writer& writer, const Type& read, const Program& program) {
  const std::string_view written = name_of(writer.value.type);
  if (writer.layout.is_of_tma())
    return fmt::format("Give the MMA the type {}, or the tensor map the type {} if the data has that", written,
                       read.name);
  if ((*program.register_types)[writer.pc].role == InstructionRole::kMma)
    return fmt::format(
        "Those are an accumulator's cells: check the operand's address, and that of the store which should put {} "
        "there",
        read.name);
  if (writer.value.type == ValueType::kFp32)
    return fmt::format("Convert the values to {} and pack them before the store, or check both addresses", read.name);
  return fmt::format("Convert to {} at {}, or give the MMA the type {}", read.name, line_text(program, writer.value.pc),
                     written);
}

std::string written_layout(const Writer& writer, const Program& program) {
  return fmt::format("{} wrote rows of {} bytes there with {}", mention(program, writer.pc), writer.layout.pitch_bytes,
                     writer.layout.swizzle_name());
}

TileLayout layout_of(const SharedMatrix& matrix) {
  return {matrix.swizzle_bytes, matrix.swizzle_bytes, matrix.swizzles_32_byte_units};
}

/// Lanes that are 128 bytes or more apart say nothing against a layout with no swizzle, whose rows are 16 bytes.
bool conflicts(const TileLayout& written, const TileLayout& read) {
  if (!written.is_known() || written.has_swizzle_of(read)) return false;
  return written.is_of_tma() || written.swizzle_bytes != TileLayout::kNoSwizzle ||
         written.pitch_bytes >= read.swizzle_bytes;
}

/// The cells of an operand as lines along its major dimension: rows of a K-major one, and steps of K otherwise.
class OperandLines {
 public:
  OperandLines(const SharedOperand& operand, const CellRecord& cells) : operand_(operand), cells_(cells) {}

  uint32_t count() const { return operand_.matrix.mn_major ? operand_.depth : operand_.rows; }
  uint32_t length() const { return static_cast<uint32_t>(operand_.cells.size()) / count(); }
  uint32_t offset(uint32_t line, uint32_t along) const {
    return operand_.cells[operand_.matrix.mn_major ? line * length() + along : along * count() + line];
  }
  const SharedCell& at(uint32_t line, uint32_t along) const { return cells_.shared(offset(line, along)); }
  /// In global memory, in cells; absent unless TMA has brought both from one tensor.
  std::optional<int64_t> distance(const SharedCell& from, const SharedCell& to) const {
    if (from.source == 0 || to.source == 0 || cells_.writer(from.tag).layout != cells_.writer(to.tag).layout)
      return std::nullopt;
    return int64_t{to.source} - from.source;
  }
  /// Whether the cells lie here as they do in global memory, where an earlier kernel may have arranged them.
  bool is_plain_copy() const {
    const uint32_t first = operand_.cells.front();
    return std::ranges::all_of(operand_.cells, [&](uint32_t cell) {
      const std::optional<int64_t> apart = distance(cells_.shared(first), cells_.shared(cell));
      return !apart || *apart * CellRecord::kCellBytes == int64_t{cell} - first;  // zero fill has no source
    });
  }

 private:
  const SharedOperand& operand_;
  const CellRecord& cells_;
};

/// For a descriptor with the swizzle of the TMA tile that it starts in.
std::optional<std::string> misfit(const SharedOperand& operand, const OperandLines& lines, const TileLayout& tile) {
  const SharedMatrix& matrix = operand.matrix;
  const uint32_t width = matrix.swizzle_bytes;
  const uint32_t group_bytes = (matrix.swizzles_32_byte_units ? kRowsInGroup / 2 : kRowsInGroup) * width;
  if (width == TileLayout::kNoSwizzle) {
    if (tile.pitch_bytes == width || lines.is_plain_copy()) return std::nullopt;
    return "with no swizzle, which takes rows of 16 bytes. Use one swizzle in the tensor map and the descriptor, or "
           "boxes that are 16 bytes wide";
  }
  if (matrix.base_offset % (width / CellRecord::kCellBytes) != 0)
    return fmt::format("with a base offset of {}, which shifts the swizzle's pattern against TMA's. Set it to 0",
                       matrix.base_offset);
  if (lines.count() > kRowsInGroup && matrix.stride_bytes != 0 &&
      (matrix.stride_bytes < group_bytes || matrix.stride_bytes % width != 0))
    return fmt::format(
        "with a stride byte offset of {}, though each group of 8 rows takes {} bytes. Set it to {}, which is {} in the "
        "descriptor's units of 16 bytes",
        matrix.stride_bytes, group_bytes, group_bytes, group_bytes / 16);
  const uint32_t cells_in_row = width / CellRecord::kCellBytes;
  if (!matrix.has_absolute_leading_address &&
      lines.at(0, 0).box_column + std::min(lines.length(), cells_in_row) > cells_in_row)
    return fmt::format(
        "from byte {} of a row, and so runs past the row's end. Check how far the descriptor advances: the next {} "
        "bytes of a row lie in the next box",
        lines.at(0, 0).box_column * CellRecord::kCellBytes, width);
  if (!matrix.mn_major || lines.length() <= cells_in_row) return std::nullopt;

  if (matrix.leading_bytes != 0 && (matrix.leading_bytes < group_bytes || matrix.leading_bytes % width != 0))
    return fmt::format(
        "with a leading byte offset of {}. For an MN-major operand it must be the distance between the boxes that hold "
        "the same rows",
        matrix.leading_bytes);
  // The next box along M or N continues the same rows of the tensor.
  const std::optional<int64_t> row = lines.distance(lines.at(0, 0), lines.at(1, 0));
  const std::optional<int64_t> next_box = lines.distance(lines.at(0, 0), lines.at(0, cells_in_row));
  if (row && next_box && *row > cells_in_row && *next_box != 0 && *next_box % *row == 0 && *next_box / *row > 0 &&
      *next_box / *row * width == matrix.leading_bytes)
    return fmt::format(
        "with a leading byte offset of {} and a stride byte offset of {}, so that it continues a row of the tensor "
        "with the row {} below. "
        "For an MN-major operand the leading offset is the distance between the boxes that hold the same rows, and the "
        "stride is {} for each 8 rows",
        matrix.leading_bytes, matrix.stride_bytes, *next_box / *row, group_bytes);
  return std::nullopt;
}

}  // namespace

OperandChecks::OperandChecks(Cta& cta) : cta_(cta), cells_(*cta.cells) {}

void OperandChecks::begin_wgmma(Actor actor, Epoch epoch, Reg d, bool adds_d) {
  constexpr uint32_t kApart = 0x2f1b;  // keeps the chains of warpgroups that run in step apart
  const auto own = static_cast<uint16_t>(epoch.count + epoch.agent * kApart);
  uint16_t& chain = wgmma_chains_.try_emplace({actor.warp, d.slot}, own).first->second;
  if (!adds_d) chain = own;
  mma_ = uint32_t{chain} << 16 | own;
}

void OperandChecks::end_wgmma_chains(uint16_t warp) {
  std::erase_if(wgmma_chains_, [&](const auto& chain) { return chain.first.first == warp; });
}

void OperandChecks::begin_tmem_mma(Actor actor, const TmemOperands& operands) {
  cells_.set_sums(operands.sum_type, operands.adds_d);
  follow_accumulator(actor, operands);
  if (operands.a_column)
    check_tmem(actor, 'A', {operands.d.lane, *operands.a_column}, operands.a_columns, operands.type_a);
  if (operands.adds_d && operands.sum_type == ValueType::kFp32)
    check_tmem(actor, 'D', operands.d, operands.columns, kF32);
}

void OperandChecks::follow_accumulator(Actor actor, const TmemOperands& operands) {
  const Program& program = cta_.cluster.grid.program;
  const TmemAddress d = operands.d;
  Accumulator& own = accumulators_[{d.lane, d.column}];
  if (operands.adds_d && own.overwriter && own.columns == operands.columns)
    cta_.cluster.log.report({HazardKind::kUnread, Harm::kDoubtful}, own.last_mma, *own.overwriter, [&] {
      return fmt::format(
          "this keeps sums in columns {} to {} of tensor memory, and goes on adding to them after {} has put its own "
          "in columns {} to {}. "
          "Give the two accumulators columns that do not overlap",
          d.column, d.column + own.columns - 1, mention(program, own.overwriter->pc), own.overwriter_column,
          own.overwriter_column + own.overwriter_columns - 1);
    });
  const TmemCell first = cells_.tmem(d.lane, d.column);
  const bool continues =
      operands.adds_d && own.columns > 0 && first.is_unread && cells_.writer(first.tag).pc == own.last_mma.pc;
  ++tmem_mmas_;
  own = {operands.columns, continues ? own.chain : tmem_mmas_, actor};
  mma_ = uint32_t{own.chain} << 16 | tmem_mmas_;
  if (operands.adds_d) return;

  for (auto& [corner, other] : accumulators_) {
    const uint32_t start = std::max(corner.second, d.column);
    const uint32_t end = std::min(corner.second + other.columns, d.column + operands.columns);
    // One accumulator may be started in parts, and then added to as a whole.
    const bool is_part = d.column >= corner.second && d.column + operands.columns <= corner.second + other.columns;
    if (&other == &own || corner.first != d.lane || start >= end || is_part) continue;
    other.overwriter = actor;
    other.overwriter_column = d.column;
    other.overwriter_columns = operands.columns;
    // Unless its sums are still wanted, the columns are just being used in turn.
    const uint32_t untouched = corner.second < d.column ? corner.second : corner.second + other.columns - 1;
    if (!cells_.tmem(d.lane, start).is_unread || !cells_.tmem(d.lane, untouched).is_unread) other.overwriter.reset();
  }
}

/// Lanes after the first band may be padding, which need not hold anything in particular.
void OperandChecks::check_tmem(Actor actor, char name, TmemAddress corner, uint32_t columns, const Type& type) {
  const Program& program = cta_.cluster.grid.program;
  if (corner.column + columns > TensorMemory::kColumns) return;  // the MMA is about to fault
  const std::span<TmemCell> band = cells_.tmem_band(corner, columns);
  const auto chain = static_cast<uint16_t>(mma_ >> 16);
  if (name == 'A' && !band.empty() && std::exchange(band[0].last_chain, chain) == chain)
    note_stray({StrayRead::Kind::kRepeat, actor, name, Memory::kTmem, value_type_of(type), band[0].tag, corner.column});

  std::optional<uint16_t> checked;
  for (const TmemCell& cell : band) {
    if (std::exchange(checked, cell.tag.writer) == cell.tag.writer) continue;
    const Writer& writer = cells_.writer(cell.tag);
    const bool is_wrong = conflicts(writer.value.type, type);
    const uint32_t column = corner.column + static_cast<uint32_t>(&cell - band.data());
    if (name == 'A' && (is_wrong || !cell.tag.is_written()))
      note_stray({StrayRead::Kind::kWrongType, actor, name, Memory::kTmem, value_type_of(type), cell.tag, column});
    cells_.note_use(cell.tag, value_type_of(type));
    if (!is_wrong) continue;
    cta_.cluster.log.report(kTypeMismatch, actor, cells_.actor(cell.tag), [&] {
      const std::string use = name == 'A' ? fmt::format("reads its A as {} from", type.name) : "adds to f32 sums in";
      return fmt::format("this {} column {} of tensor memory, but {} wrote {} there. {}", use, column,
                         mention(program, writer.pc), name_of(writer.value.type),
                         name == 'A' ? type_advice(writer, type, program)
                                     : "Keep the accumulator's columns apart from those of that store");
    });
  }
}

void OperandChecks::read_shared(Actor actor, const SharedOperand& operand) {
  std::optional<uint16_t> checked;
  std::optional<uint32_t> repeated;
  for (const uint32_t offset : operand.cells) {
    SharedCell& cell = cells_.shared(offset);
    if (checked != cell.tag.writer) [[unlikely]] {
      checked = cell.tag.writer;
      check_cell(actor, operand, offset);
    }
    if (const uint32_t change = cell.last_mma ^ mma_; change != 0 && change >> 16 == 0 && !repeated) [[unlikely]]
      repeated = offset;
    cell.last_mma = mma_;
    cell.unread = 0;
  }
  if (repeated && cells_.shared(*repeated).tag.is_written())
    note_stray({StrayRead::Kind::kRepeat, actor, operand.name, Memory::kShared, value_type_of(operand.type),
                cells_.shared(*repeated).tag, *repeated});
  check_rows(actor, operand);
}

/// Rows of M or N past the end of a tile may be anything, as their results can be left out. So only the writer of
/// the first row is held to the operand's type and layout.
void OperandChecks::check_cell(Actor actor, const SharedOperand& operand, uint32_t offset) {
  const Program& program = cta_.cluster.grid.program;
  const CellTag tag = cells_.shared(offset).tag;
  const Writer& writer = cells_.writer(tag);
  const bool has_wrong_type = conflicts(writer.value.type, operand.type);
  if (has_wrong_type || !tag.is_written())
    note_stray(
        {StrayRead::Kind::kWrongType, actor, operand.name, Memory::kShared, value_type_of(operand.type), tag, offset});
  if (offset != operand.cells.front() || operand.first_row != 0) return;
  cells_.note_use(tag, value_type_of(operand.type), layout_of(operand.matrix));

  if (has_wrong_type)
    cta_.cluster.log.report(kTypeMismatch, actor, cells_.actor(tag), [&] {
      return fmt::format("this reads its {} as {} from {}, but {} wrote {} there. {}", operand.name, operand.type.name,
                         cta_.shared.name_of(offset), mention(program, writer.pc), name_of(writer.value.type),
                         type_advice(writer, operand.type, program));
    });
  else if (const TileLayout read = layout_of(operand.matrix); conflicts(writer.layout, read))
    cta_.cluster.log.report(kLayoutMismatch, actor, cells_.actor(tag), [&] {
      return fmt::format("this reads its {} from {} with {}, but {}. {}", operand.name, cta_.shared.name_of(offset),
                         read.swizzle_name(), written_layout(writer, program),
                         writer.layout.is_of_tma() ? "Give the descriptor and the tensor map the same swizzle"
                                                   : "Give the store's addresses and the descriptor the same swizzle");
    });
}

void OperandChecks::check_rows(Actor actor, const SharedOperand& operand) {
  const OperandLines lines(operand, cells_);
  const CellTag tag = lines.at(0, 0).tag;
  const Writer& writer = cells_.writer(tag);
  const SharedMatrix& matrix = operand.matrix;
  if (operand.first_row != 0 || !writer.layout.is_known() || !writer.layout.has_swizzle_of(layout_of(matrix))) return;
  if (matrix.swizzle_bytes != TileLayout::kNoSwizzle && lines.count() > kRowsInGroup &&
      matrix.stride_bytes > kRowsInGroup * matrix.swizzle_bytes)
    note_stray({StrayRead::Kind::kSkipsRows, actor, operand.name, Memory::kShared, value_type_of(operand.type), tag,
                lines.offset(0, 0)});
  if (!writer.layout.is_of_tma()) return;
  if (const std::optional<std::string> how = misfit(operand, lines, writer.layout))
    cta_.cluster.log.report(kLayoutMismatch, actor, cells_.actor(tag), [&] {
      return fmt::format("this reads its {} from {}, where {}. It does so {}", operand.name,
                         cta_.shared.name_of(lines.offset(0, 0)),
                         fmt::format("{} wrote rows of {} bytes with {}", mention(cta_.cluster.grid.program, writer.pc),
                                     writer.layout.pitch_bytes, writer.layout.swizzle_name()),
                         *how);
    });
}

void OperandChecks::read_registers(const Warp& warp, char name, std::span<const Reg> registers, const Type& type) {
  const Actor actor = warp.actor();
  const ValueOrigin origin = cells_.resolved(cells_.types()[actor.pc].origin_of(warp.instruction(), registers.front()));
  if (!conflicts(origin.type, type)) return;
  const Program& program = cta_.cluster.grid.program;
  cta_.cluster.log.report(kTypeMismatch, actor, Actor{origin.pc, actor.cta_rank, actor.warp}, [&] {
    return fmt::format(
        "this reads its {} as {} from registers that hold {} from {}. Convert the values to {}{}, or give the MMA "
        "their type",
        name, type.name, name_of(origin.type), mention(program, origin.pc), type.name,
        type.bits < 32 ? " and pack them" : "");
  });
}

void OperandChecks::read_matrix_rows(Actor actor, std::span<const uint32_t> offsets) {
  const SharedCell& first = cells_.shared(offsets.front());
  const Writer& writer = cells_.writer(first.tag);
  if (!writer.layout.is_of_tma() || cells_.shared(offsets[1]).box_column == first.box_column) return;
  RowPattern rows(true);
  std::optional<TileLayout> read;
  for (const uint32_t offset : offsets) read = rows.add(offset);
  if (!read || read->pitch_bytes != writer.layout.pitch_bytes || read->has_swizzle_of(writer.layout)) return;
  cta_.cluster.log.report(kLayoutMismatch, actor, cells_.actor(first.tag), [&] {
    return fmt::format(
        "this reads a matrix from {} with {}, but {}. Give the lanes' addresses the tensor map's swizzle",
        cta_.shared.name_of(offsets.front()), read->swizzle_name(), written_layout(writer, cta_.cluster.grid.program));
  });
}

void OperandChecks::read_for_store(Actor actor, uint32_t offset, const TileLayout& layout) {
  const CellTag tag = cells_.shared(offset).tag;
  const Writer& writer = cells_.writer(tag);
  if (!layout.is_known() || writer.layout.pitch_bytes != layout.pitch_bytes || writer.layout.has_swizzle_of(layout))
    return;
  cta_.cluster.log.report(kLayoutMismatch, actor, cells_.actor(tag), [&] {
    return fmt::format(
        "this stores a box from {} with {}, but {}. Give those addresses and the tensor map the same swizzle",
        cta_.shared.name_of(offset), layout.swizzle_name(), written_layout(writer, cta_.cluster.grid.program));
  });
}

void OperandChecks::note_stray(const StrayRead& stray) {
  const auto is_same = [&](const StrayRead& known) {
    return known.kind == stray.kind && known.mma.pc == stray.mma.pc && known.operand == stray.operand;
  };
  if (std::ranges::none_of(strays_, is_same)) strays_.push_back(stray);
}

void OperandChecks::report_unread() {
  if (!strays_.empty()) report_unread_cells(cta_, strays_);
}

}  // namespace fmha::sim
