#include "sim/inspect/memory_view.hpp"

#include <algorithm>
#include <limits>

#include "core/math.hpp"
#include "core/text.hpp"
#include "sim/launch/findings.hpp"
#include "sim/machine/cluster.hpp"
#include "sim/provenance/cell_record.hpp"
#include "sim/provenance/wording.hpp"

namespace fmha::sim {
namespace {

constexpr uint32_t kViewCellBytes = CellRecord::kCellBytes;
constexpr uint32_t kLineBytes = 128;
constexpr uint32_t kAtomBytes = 1024;
constexpr uint32_t kFewestTileRows = 64;

/// Bytes of an unknown type are shown as numbers from 0 to 255.
void add_values(std::vector<float>& values, ValueType type, const void* data, uint32_t bytes) {
  const auto* first = static_cast<const uint8_t*>(data);
  for (uint32_t i = 0; i < bytes; i += std::max(bytes_of(type), 1U))
    values.push_back(type == ValueType::kUnknown ? static_cast<float>(first[i]) : decode_value(type, first + i));
}

void view_barriers(const Cta& cta, Inspection& inspection) {
  for (const Mbarrier* barrier : cta.live_mbarriers())
    inspection.barriers.push_back({"mbarrier " + barrier->name(), barrier->state()});
  for (size_t id = 0; id < cta.barriers.size(); ++id)
    if (std::optional<std::string> state = cta.barriers[id].state(cta))
      inspection.barriers.push_back({fmt::format("named barrier {}", id), std::move(*state)});
}

class TmemView {
 public:
  explicit TmemView(const Cta& cta) : cta_(cta), cells_(*cta.cells), program_(cta.cluster.grid.program) {
    for (uint32_t lane = 0; lane < TensorMemory::kLanes; lane += TensorMemory::kBandLanes) {
      for (uint32_t column = 0; column < TensorMemory::kColumns;) {
        Region region{{lane, column}, TensorMemory::kBandLanes, 0, cells_.tmem(lane, column).tag};
        for (; column < TensorMemory::kColumns && cta.tensor_memory.is_allocated(column) &&
               are_alike(region.tag, cells_.tmem(lane, column).tag);
             ++column)
          ++region.columns;
        if (region.columns == 0)
          ++column;
        else
          add(region);
      }
    }
    std::ranges::stable_sort(regions_, {}, [](const Region& region) { return region.corner.column; });
  }

  void add_to(Inspection& inspection) const {
    for (const Region& region : regions_) {
      TmemRegion& shown = inspection.tmem.emplace_back(
          TmemRegion{region.corner.lane, region.lanes, region.corner.column, region.columns});
      if (!region.tag.is_written()) continue;
      shown.writer = site_of(cells_.actor(region.tag), cta_.cluster.grid, cta_.cluster.index);
      shown.type = name_of(cells_.writer(region.tag).value.type);
      inspection.matrices.push_back(matrix_of(region));
    }
  }

 private:
  struct Region {
    TmemAddress corner;
    uint32_t lanes;
    uint32_t columns;
    CellTag tag;
  };

  bool are_alike(CellTag a, CellTag b) const {
    if (a.writer == b.writer || !a.is_written() || !b.is_written()) return a.writer == b.writer;
    return cells_.writer(a).value.type == cells_.writer(b).value.type &&
           on_one_line(program_, cells_.writer(a).pc, cells_.writer(b).pc);
  }

  void add(const Region& region) {
    const auto above = std::ranges::find_if(regions_, [&](const Region& other) {
      return other.corner.column == region.corner.column && other.columns == region.columns &&
             other.corner.lane + other.lanes == region.corner.lane && are_alike(other.tag, region.tag);
    });
    if (above != regions_.end())
      above->lanes += region.lanes;
    else
      regions_.push_back(region);
  }

  InspectedMatrix matrix_of(const Region& region) const {
    const Writer& writer = cells_.writer(region.tag);
    const TmemAddress corner = region.corner;
    std::vector<float> values;
    for (uint32_t lane = corner.lane; lane < corner.lane + region.lanes; ++lane)
      for (uint32_t column = corner.column; column < corner.column + region.columns; ++column)
        add_values(values, writer.shown_type(), &cta_.tensor_memory.column(column).cells[lane], sizeof(uint32_t));
    const auto columns = std::ssize(values) / region.lanes;
    return inspected_matrix(
        fmt::format("tmem.{}{}", corner.column, corner.lane == 0 ? "" : fmt::format(".lane{}", corner.lane)),
        fmt::format("columns {} to {}, {} from {}", corner.column, corner.column + region.columns - 1,
                    writer.shown_type() == ValueType::kUnknown ? "bytes" : name_of(writer.shown_type()),
                    mention(program_, writer.pc)),
        columns, std::move(values));
  }

  const Cta& cta_;
  const CellRecord& cells_;
  const Program& program_;
  std::vector<Region> regions_;
};

/// Cuts shared memory into tiles. The boxes of TMA that continue each other's rows are put side by side.
class SharedView {
 public:
  explicit SharedView(const Cta& cta) : cta_(cta), cells_(*cta.cells), program_(cta.cluster.grid.program) {}

  void add_to(Inspection& inspection) const {
    for (uint32_t offset = 0; offset < cells_.shared_bytes();) {
      const uint32_t end = holds_data(offset) ? end_of_run(offset) : offset;
      if (end - offset < kViewCellBytes * 2) {
        offset += kViewCellBytes;
        continue;
      }
      const Tile tile = first_tile(offset, end);
      inspection.matrices.push_back(matrix_of(tile));
      offset += tile.bytes();
    }
  }

 private:
  struct Tile {
    uint32_t start;
    TileLayout layout;
    uint32_t rows;
    uint32_t panels = 1;

    uint32_t bytes() const { return rows * panels * layout.pitch_bytes; }
    uint32_t offset(uint32_t row, uint32_t byte) const {
      return layout.swizzle(start + row * layout.pitch_bytes + byte);
    }
  };

  const Writer& writer_at(uint32_t offset) const { return cells_.writer(cells_.shared(offset).tag); }
  bool holds_data(uint32_t offset) const {
    return cells_.shared(offset).tag.is_written() &&
           cells_.types()[writer_at(offset).pc].role != InstructionRole::kOther;
  }

  /// Several lines may store one tile, and a box that is narrower than its swizzle leaves gaps.
  uint32_t end_of_run(uint32_t start) const {
    const Writer& first = writer_at(start);
    uint32_t end = start;
    for (uint32_t offset = start; offset < cells_.shared_bytes() && offset < end + kLineBytes;
         offset += kViewCellBytes) {
      if (!cells_.shared(offset).tag.is_written()) continue;
      const Writer& writer = writer_at(offset);
      const bool has_lines = program_.instructions[first.pc].location != ptx::SourceMap::kNowhere;
      if (!holds_data(offset) || writer.shown_type() != first.shown_type() ||
          writer.layout.tensor != first.layout.tensor ||
          (offset % kAtomBytes == 0 && has_lines && !first.layout.is_of_tma() &&
           !on_one_line(program_, first.pc, writer.pc)))
        break;
      end = offset + kViewCellBytes;
    }
    return end;
  }

  Tile first_tile(uint32_t start, uint32_t end) const {
    const Writer& writer = writer_at(start);
    TileLayout layout = writer.layout.is_known() ? writer.layout : writer.read_layout;
    if (!layout.is_known() || (layout.swizzle_bytes != TileLayout::kNoSwizzle && start % layout.pitch_bytes != 0) ||
        end - start < layout.pitch_bytes)
      layout = {std::min(end - start, kLineBytes)};
    const uint32_t room = (cells_.shared_bytes() - start) / layout.pitch_bytes;
    Tile tile{start, layout, std::min(ceil_div(end - start, layout.pitch_bytes), room)};
    if (!layout.is_of_tma()) return tile;

    const auto continues = [&](uint32_t row, uint32_t panels) {
      const uint32_t first = cells_.shared(tile.offset(0, 0)).source;
      return row < tile.rows && first != 0 &&
             cells_.shared(tile.offset(row, 0)).source == first + panels * layout.pitch_bytes / kViewCellBytes;
    };
    for (uint32_t rows = RowPattern::kRows; rows < tile.rows && !continues(1, 1); rows += RowPattern::kRows) {
      uint32_t panels = 1;
      while ((panels + 1) * rows <= tile.rows && continues(panels * rows, panels)) ++panels;
      if (panels > 1) return {start, layout, rows, panels};
    }
    tile.rows = std::min(tile.rows, round_up(kFewestTileRows, layout.box_rows));
    return tile;
  }

  InspectedMatrix matrix_of(const Tile& tile) const {
    const Writer& writer = writer_at(tile.start);
    const ValueType type = writer.shown_type();
    std::vector<float> values;
    for (uint32_t row = 0; row < tile.rows; ++row) {
      for (uint32_t panel = 0; panel < tile.panels; ++panel) {
        for (uint32_t byte = 0; byte < tile.layout.pitch_bytes; byte += kViewCellBytes) {
          const uint32_t offset = tile.offset(panel * tile.rows + row, byte);
          std::array<std::byte, kViewCellBytes> cell;
          cell.fill(kPoison);
          for (uint32_t i = 0; i < kViewCellBytes && cta_.shared.contains(offset + i, 1); ++i)
            cell[i] = *cta_.shared.at(offset + i);
          add_values(values, type, cell.data(), kViewCellBytes);
        }
      }
    }
    const bool is_unswizzled = tile.layout.swizzle_bytes != TileLayout::kNoSwizzle;
    const auto columns = std::ssize(values) / tile.rows;
    return inspected_matrix(
        fmt::format("shared.{:#x}", tile.start),
        fmt::format("{} from {}, {}", type == ValueType::kUnknown ? "bytes" : name_of(type),
                    mention(program_, writer.pc),
                    is_unswizzled ? "with " + tile.layout.swizzle_name() + " undone" : "as it lies"),
        columns, std::move(values));
  }

  const Cta& cta_;
  const CellRecord& cells_;
  const Program& program_;
};

}  // namespace

void view_memories(const Cta& cta, Inspection& inspection) {
  view_barriers(cta, inspection);
  TmemView(cta).add_to(inspection);
  SharedView(cta).add_to(inspection);
}

}  // namespace fmha::sim
