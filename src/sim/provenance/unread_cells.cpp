#include "sim/provenance/unread_cells.hpp"

#include <algorithm>

#include "sim/machine/cluster.hpp"
#include "sim/provenance/wording.hpp"

namespace fmha::sim {
namespace {

/// Less than eight rows of one cell is no tile.
constexpr int64_t kSmallestTileBytes = 128;

bool writes_one_tile_with(const Writer& a, const Writer& b, const Program& program) {
  if (a.value.type != b.value.type || a.layout.tensor != b.layout.tensor) return false;
  const bool adjoins = a.first <= b.last + CellRecord::kCellBytes && b.first <= a.last + CellRecord::kCellBytes;
  return on_one_line(program, a.pc, b.pc) || adjoins;
}

bool explains(const StrayRead& stray, const Writer& writer, const Cta& cta) {
  const CellRecord& cells = *cta.cells;
  if (writer.memory != stray.memory || writer.unread.count == 0) return false;
  if (writer.memory == Memory::kShared && writer.unread.count < kSmallestTileBytes) return false;
  if (stray.kind != StrayRead::Kind::kWrongType)
    return writes_one_tile_with(writer, cells.writer(stray.tag), cta.cluster.grid.program);
  if (cells.types()[writer.pc].role == InstructionRole::kMma || &writer == &cells.writer(stray.tag)) return false;
  // An MMA may reach into padding that nothing wrote, but then it reads some of each tile too.
  if (!stray.tag.is_written() && writer.unread.count < writer.written) return false;
  return writer.value.type == stray.type && stray.type != ValueType::kUnknown;
}

std::string place_text(const Cta& cta, Memory memory, uint32_t place) {
  return memory == Memory::kTmem ? fmt::format("column {}", place) : cta.shared.name_of(place);
}

std::string stray_text(const StrayRead& stray, const Cta& cta) {
  const Program& program = cta.cluster.grid.program;
  const std::string mma = mention(program, stray.mma.pc);
  const std::string place = place_text(cta, stray.memory, stray.place);
  switch (stray.kind) {
    case StrayRead::Kind::kWrongType:
      return fmt::format(
          "{} takes its {} from {}, where {}. Give the store and the MMA the same address", mma, stray.operand, place,
          stray.tag.is_written() ? fmt::format("{} left {}", mention(program, cta.cells->writer(stray.tag).pc),
                                               name_of(cta.cells->writer(stray.tag).value.type))
                                 : "nothing was written");
    case StrayRead::Kind::kRepeat:
      return fmt::format(
          "{} takes its {} from {} again, for the same sums. Check that its {} advances by one step of K{}", mma,
          stray.operand, place, stray.memory == Memory::kTmem ? "address" : "descriptor",
          stray.memory == Memory::kTmem ? "" : ", and that it has the tile's major (K or MN)");
    case StrayRead::Kind::kSkipsRows:
      return fmt::format("{} skips rows of its {} after {}. Check the descriptor's stride byte offset", mma,
                         stray.operand, place);
  }
  return "";
}

/// A loop that is unrolled stores one tile with many instructions.
UnreadCells unread_of_line(const Writer& first, const StrayRead& stray, const Cta& cta) {
  UnreadCells all = first.unread;
  for (const Writer& other : cta.cells->writers()) {
    if (!explains(stray, other, cta) || !on_one_line(cta.cluster.grid.program, first.pc, other.pc)) continue;
    all.first = std::min(all.first, other.unread.first);
    all.last = std::max(all.last, other.unread.last);
  }
  return all;
}

}  // namespace

void report_unread_cells(Cta& cta, std::span<const StrayRead> strays) {
  const Program& program = cta.cluster.grid.program;
  cta.cells->drop_all();
  for (const StrayRead& stray : strays) {
    const std::span writers = cta.cells->writers();
    auto writer = writers.begin() + stray.tag.writer;  // of what the MMA did read, which is the likeliest
    if (!explains(stray, *writer, cta))
      writer = std::ranges::find_if(writers, [&](const Writer& each) { return explains(stray, each, cta); });
    if (writer == writers.end()) continue;
    cta.cluster.log.report(
        {HazardKind::kUnread, Harm::kDoubtful}, cta.cells->actor(writer->unread.tag), stray.mma, [&] {
          const UnreadCells unread = unread_of_line(*writer, stray, cta);
          const std::string where = stray.memory == Memory::kTmem
                                        ? fmt::format("in columns {} to {} of tensor memory", unread.first, unread.last)
                                        : fmt::format("between {} and {:#x}", cta.shared.name_of(unread.first),
                                                      unread.last + CellRecord::kCellBytes);
          return fmt::format(
              "this stores {} {} that nothing reads before {}, while {}",
              writer->value.type == ValueType::kUnknown ? "data"
                                                        : fmt::format("{} values", name_of(writer->value.type)),
              where,
              unread.overwriter ? fmt::format("{} overwrites them", mention(program, unread.overwriter->pc))
                                : "the block ends",
              stray_text(stray, cta));
        });
  }
}

}  // namespace fmha::sim
