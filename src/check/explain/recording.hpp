#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "check/explain/lines.hpp"
#include "core/finding.hpp"
#include "device/device.hpp"
#include "sim/observers/watcher.hpp"

namespace fmha::sim {
struct Program;
}  // namespace fmha::sim

namespace fmha::explaining {

/// An instruction, and a warp that executed it. The device that has the program must outlive it.
struct Where {
  const sim::Program* program = nullptr;
  uint32_t pc = 0;
  Dim3 block{};
  int warp = 0;

  Site site() const;
  /// "mine.py:120"
  std::string text() const;
  /// "stages.cuh:49 < pipeline.cuh:98": the lines that were inlined into that one. Empty if there are none.
  std::string inlined_lines() const;
};

/// What last wrote some cells, or computed a register.
struct Writer {
  std::optional<Where> where;  ///< absent if nothing did
  std::string_view type;       ///< empty if it is not known
};

/// The columns [first, end) of tensor memory.
struct WrittenColumns {
  uint32_t first = 0;
  uint32_t end = 0;
  Writer writer;
};

struct Operand : sim::MmaMatrix {
  static constexpr int kRowsPerWriter = 8;

  char letter = 'A';
  std::vector<Writer> writers;  ///< for each 8 rows, those of the two halves of the depth

  /// Its rows, each of which runs along the sum.
  Lines rows() const;
  const Writer& writer_at(int row, int k) const;
};

/// D = A Bᵀ + C
struct Mma {
  size_t index = 0;    ///< in the recording
  size_t cluster = 0;  ///< counted through all launches
  int cta = 0;         ///< the rank of the CTA that holds D
  Where where;
  Operand a;
  Operand b;
  sim::MmaMatrix d;
  FloatMatrix c;                            ///< empty unless it is added
  std::vector<WrittenColumns> tmem_before;  ///< of a `tcgen05.mma`

  bool is_in_tmem() const { return d.place == sim::MmaMatrix::Place::kTmem; }
  /// Whether both results lie in the registers of one warp, or in the tensor memory of one CTA.
  bool has_holder_of(const Mma& other) const;
  /// Whether both results share some columns of tensor memory.
  bool overlaps(const Mma& other) const;
  const Operand& partner_of(const Operand& operand) const { return &operand == &a ? b : a; }
  /// C or D, with a line for each row of `operand`.
  Lines by_rows_of(const Operand& operand, const FloatMatrix& sums) const;
};

/// The addresses between which one instruction read or wrote global memory.
struct Reach {
  Where where;
  uint64_t lowest = 0;
  uint64_t highest = 0;
  int64_t bytes = 0;

  bool meets(uint64_t begin, uint64_t end) const { return lowest < end && highest >= begin; }
};

/// Keeps the MMAs of the launches that it watches, cluster after cluster.
class Recording final : public sim::Watcher {
 public:
  /// About 600 pairs of tiles of 128 by 128.
  static constexpr int64_t kMaxBytes = int64_t{3} << 29;

  std::unique_ptr<sim::Observer> observe(const sim::Grid& grid, uint64_t cluster_index) override;
  void collect(const sim::Grid& grid, uint64_t cluster_index, std::unique_ptr<sim::Observer> observer) override;

  /// If so, MMAs are missing.
  bool is_too_large() const { return bytes_ > kMaxBytes; }
  bool has_read(uint64_t begin, uint64_t end) const;
  /// The instruction that wrote most of that range.
  std::optional<Where> writer_of(uint64_t begin, uint64_t end) const;

  std::deque<Mma> mmas;
  std::vector<Reach> reads;
  std::vector<Reach> writes;

 private:
  std::atomic<int64_t> bytes_ = 0;
  size_t clusters_ = 0;
};

}  // namespace fmha::explaining
