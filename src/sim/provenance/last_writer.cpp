#include "sim/provenance/last_writer.hpp"

#include "sim/machine/cluster.hpp"
#include "sim/provenance/cell_record.hpp"

namespace fmha::sim {
namespace {

std::optional<LastWrite> last_write_of(const Cta& cta, CellTag tag) {
  if (!tag.is_written()) return std::nullopt;
  const Writer& writer = cta.cells->writer(tag);
  return LastWrite{cta.cells->actor(tag), name_of(writer.value.type),
                   cta.cells->types()[writer.pc].role == InstructionRole::kCopy};
}

}  // namespace

std::optional<LastWrite> last_shared_write(const Cta& cta, uint32_t offset) {
  return last_write_of(cta, cta.cells->shared(offset).tag);
}

std::optional<LastWrite> last_tmem_write(const Cta& cta, uint32_t lane, uint32_t column) {
  return last_write_of(cta, cta.cells->tmem(lane, column).tag);
}

std::optional<uint32_t> maker_of_operand(const Warp& warp, Reg reg) {
  const uint32_t pc = warp.cta.cells->types()[warp.actor().pc].origin_of(warp.instruction(), reg).pc;
  return pc != kNoPc ? std::optional(pc) : std::nullopt;
}

}  // namespace fmha::sim
