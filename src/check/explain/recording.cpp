#include "check/explain/recording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/text.hpp"
#include "sim/isa/mma_loads.hpp"
#include "sim/machine/cluster.hpp"
#include "sim/provenance/last_writer.hpp"

namespace fmha::explaining {
namespace {

using Place = sim::MmaMatrix::Place;

std::string short_text(const sim::ptx::SourceLine& source) {
  return fmt::format("{}:{}", source.file.substr(source.file.find_last_of('/') + 1), source.line);
}

Where where_of(const sim::Cluster& cluster, sim::Actor actor) {
  return {&cluster.grid.program, actor.pc, cluster.ctas[actor.cta_rank].id, actor.warp};
}

Writer as_writer(const sim::Cluster& cluster, const std::optional<sim::LastWrite>& write) {
  return write ? Writer{where_of(cluster, write->actor), write->type} : Writer{};
}

/// `cta` holds the operand's rows from `first_row` on.
Writer writer_of_element(const sim::Warp& warp, const sim::Cta& cta, const sim::MmaMatrix& matrix, int first_row,
                         sim::MatrixCorner at) {
  const int bits = std::max(matrix.type.bits / matrix.type.count, 8 / matrix.type.count);
  if (matrix.place == Place::kTmem)
    return as_writer(warp.cluster,
                     sim::last_tmem_write(cta, (matrix.tmem.lane + at.row) % sim::TensorMemory::kLanes,
                                          (matrix.tmem.column + at.k * bits / 32) % sim::TensorMemory::kColumns));
  if (matrix.place == Place::kShared) {
    const uint32_t address = sim::SharedMatrix::of(matrix.descriptor, matrix.mn_major)
                                 .chunk_address(matrix.first_row + at.row - first_row, at.k, bits);
    return cta.shared.contains(address, 1) ? as_writer(warp.cluster, sim::last_shared_write(cta, address)) : Writer{};
  }
  const size_t last = matrix.registers.size() - 1;
  const std::optional<uint32_t> pc = sim::maker_of_operand(warp, matrix.registers[at.k == 0 ? 0 : last]);
  return pc ? Writer{where_of(warp.cluster, {*pc, warp.cta.rank, warp.index})} : Writer{};
}

/// A pair's B is looked up in the issuing CTA alone: both CTAs run the same lines.
Operand operand_of(const sim::Warp& warp, const sim::MmaValues& values, char letter) {
  const sim::MmaMatrix& matrix = letter == 'A' ? values.a : values.b;
  const bool is_halved = letter == 'B' && warp.instruction().mnemonic.find("cta_group::2") != std::string::npos;
  const int held_rows = is_halved ? values.instruction.value().n() / 2 : matrix.first_row + matrix.values.rows;
  Operand operand{matrix, letter};
  for (int row = 0; row < matrix.values.rows; row += Operand::kRowsPerWriter)
    for (const int k : {0, matrix.values.columns / 2})
      operand.writers.push_back(
          writer_of_element(warp, *values.cta, matrix, (matrix.first_row + row) / held_rows * held_rows, {row, k}));
  return operand;
}

std::vector<WrittenColumns> map_of_tmem(const sim::Warp& warp) {
  std::vector<WrittenColumns> map;
  for (uint32_t column = 0; column < sim::TensorMemory::kColumns; ++column) {
    const std::optional<sim::LastWrite> write = sim::last_tmem_write(warp.cta, 0, column);
    if (!write) continue;
    const Writer writer = as_writer(warp.cluster, write);
    if (!map.empty() && map.back().end == column && map.back().writer.where.value().pc == write->actor.pc)
      ++map.back().end;
    else
      map.push_back({column, column + 1, writer});
  }
  return map;
}

class ClusterRecording final : public sim::Observer {
 public:
  explicit ClusterRecording(std::atomic<int64_t>& bytes) : bytes_(bytes) {}

  bool wants_mma_values(const sim::Warp& warp) const override {
    if (bytes_ > Recording::kMaxBytes) return false;
    // By the time of the event, the MMA itself is the last writer of its D.
    if (warp.instruction().mnemonic.starts_with("tcgen05")) tmem_before_ = map_of_tmem(warp);
    return true;
  }

  void on(const sim::Warp& warp, sim::MmaExecuted event) override {
    if (bytes_ > Recording::kMaxBytes) return;
    const sim::MmaValues& values = event.values;
    const Mma& mma = mmas.emplace_back(Mma{.cta = values.cta->rank,
                                           .where = where_of(warp.cluster, warp.actor()),
                                           .a = operand_of(warp, values, 'A'),
                                           .b = operand_of(warp, values, 'B'),
                                           .d = values.d,
                                           .c = values.adds_c ? values.c : FloatMatrix(),
                                           .tmem_before = tmem_before_});
    size_t bytes = sizeof(Mma) + sizeof(Writer) * (mma.a.writers.size() + mma.b.writers.size());
    for (const FloatMatrix* matrix : {&mma.a.values, &mma.b.values, &mma.c, &mma.d.values})
      bytes += matrix->values.size() * sizeof(float);
    bytes_ += static_cast<int64_t>(bytes);
  }

  void on(const sim::Warp& warp, sim::MemoryRead read) override { extend(reads, warp, read); }
  void on(const sim::Warp& warp, sim::MemoryWrite write) override { extend(writes, warp, write); }

  std::deque<Mma> mmas;
  std::map<uint32_t, Reach> reads;  ///< by pc
  std::map<uint32_t, Reach> writes;

 private:
  static void extend(std::map<uint32_t, Reach>& reaches, const sim::Warp& warp, const sim::MemoryAccess& access) {
    if (access.memory != sim::Memory::kGlobal || access.bytes == 0) return;
    const uint64_t address = access.global_address;
    Reach& reach = reaches[warp.actor().pc];
    if (reach.bytes == 0) reach = {where_of(warp.cluster, warp.actor()), address, address};
    reach.lowest = std::min(reach.lowest, address);
    reach.highest = std::max(reach.highest, address);
    reach.bytes += access.bytes;
  }

  std::atomic<int64_t>& bytes_;
  mutable std::vector<WrittenColumns> tmem_before_;
};

}  // namespace

Site Where::site() const {
  const sim::ptx::SourceLine source = program->line_of(pc);
  const sim::Instruction& instruction = program->instructions[pc];
  return {source.file, source.line, block, warp, instruction.mnemonic, instruction.ptx_line};
}

std::string Where::text() const { return short_text(program->line_of(pc)); }

std::string Where::inlined_lines() const {
  std::vector<std::string> lines;
  for (const sim::ptx::SourceLine& line : program->sources.stack(program->instructions[pc].location))
    if (lines.emplace_back(short_text(line)) == text()) break;
  return lines.size() > 1 ? join(lines, " < ") : "";
}

Lines Operand::rows() const {
  if (type.format == nullptr) return Lines::rows_of(values, {0, 1});
  const float relative = std::ldexp(1.0F, -type.format->mantissa_bits);
  return Lines::rows_of(values, {relative, relative * type.format->smallest_normal()});
}

const Writer& Operand::writer_at(int row, int k) const {
  return writers.at(row / kRowsPerWriter * 2 + 2 * k / values.columns);
}

bool Mma::has_holder_of(const Mma& other) const {
  return cluster == other.cluster && cta == other.cta && is_in_tmem() == other.is_in_tmem() &&
         (is_in_tmem() || where.warp == other.where.warp);
}

bool Mma::overlaps(const Mma& other) const {
  return is_in_tmem() && has_holder_of(other) && d.tmem.lane == other.d.tmem.lane &&
         d.tmem.column < other.d.tmem.column + other.d.values.columns &&
         other.d.tmem.column < d.tmem.column + d.values.columns;
}

Lines Mma::by_rows_of(const Operand& operand, const FloatMatrix& sums) const {
  return &operand == &a ? Lines::rows_of(sums) : Lines::rows_of(sums).transposed();
}

std::unique_ptr<sim::Observer> Recording::observe(const sim::Grid&, uint64_t) {
  return std::make_unique<ClusterRecording>(bytes_);
}

void Recording::collect(const sim::Grid&, uint64_t, std::unique_ptr<sim::Observer> observer) {
  auto& cluster = static_cast<ClusterRecording&>(*observer);
  for (Mma& mma : cluster.mmas) {
    mma.index = mmas.size();
    mma.cluster = clusters_;
    mmas.push_back(std::move(mma));
  }
  ++clusters_;
  for (const auto& [pc, reach] : cluster.reads) reads.push_back(reach);
  for (const auto& [pc, reach] : cluster.writes) writes.push_back(reach);
}

bool Recording::has_read(uint64_t begin, uint64_t end) const {
  return std::ranges::any_of(reads, [&](const Reach& reach) { return reach.meets(begin, end); });
}

std::optional<Where> Recording::writer_of(uint64_t begin, uint64_t end) const {
  const Reach* most = nullptr;
  for (const Reach& reach : writes)
    if (reach.meets(begin, end) && (most == nullptr || reach.bytes > most->bytes)) most = &reach;
  return most != nullptr ? std::optional(most->where) : std::nullopt;
}

}  // namespace fmha::explaining
