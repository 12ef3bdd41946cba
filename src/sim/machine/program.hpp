#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sim/hazards/register_shadow.hpp"
#include "sim/machine/lanes.hpp"
#include "sim/ptx/names.hpp"
#include "sim/ptx/source_map.hpp"

namespace fmha::sim {

class RegisterTypes;
class Warp;

/// Whether the step loop goes on to the next instruction, or the handler has moved the threads or put them to sleep.
enum class Step : uint8_t { kNext, kStay };

/// What an instruction does, with its operands decoded.
class Operation {
 public:
  virtual ~Operation() = default;
  virtual Step execute(Warp& warp) const = 0;
};

/// Instructions of one family meet even if diverged threads reach different copies of them.
enum class Meeting : uint8_t { kSameInstruction, kWarpBarrier, kCtaBarrier, kClusterArrive, kClusterWait };

/// The threads that an instruction waits for.
struct Collective {
  std::optional<Reg> members;  ///< the whole warp if absent
  Meeting meeting = Meeting::kSameInstruction;
  std::optional<Reg> barrier_id;  ///< of a named barrier
};

inline constexpr uint32_t kNoPc = ~uint32_t{0};

struct Instruction {
  std::unique_ptr<Operation> operation;
  std::optional<Predicate> guard;
  std::optional<Collective> collective;
  bool is_ordered = false;  ///< among clusters: it runs only when its cluster has the turn
  DataFlow flow;
  std::vector<Reg> sums;  ///< the result of an MMA, which `flow` leaves out
  std::vector<Reg> lent;  ///< to an asynchronous MMA, which still uses them after this instruction

  std::vector<uint32_t> targets;  ///< of a branch; kNoPc for an exit
  bool falls_through = true;      ///< when it is not skipped by its guard
  uint32_t join_pc = kNoPc;       ///< where threads that diverge here meet again

  std::string mnemonic;
  int ptx_line = 0;
  ptx::SourceMap::Id location = ptx::SourceMap::kNowhere;
};

/// A slot that a warp fills as it starts: a literal, an address, or a special register that does not change.
struct Constant {
  Reg reg;
  uint64_t value = 0;
  uint64_t (*base)(const Warp&, int lane) = nullptr;  ///< added to `value`
};

/// A named range of shared or parameter memory.
struct Symbol {
  std::string name;
  uint32_t offset = 0;
  uint32_t bytes = 0;
};

/// A kernel, decoded, with every call inlined. It ends in an exit.
struct Program {
  std::string entry;
  std::string ptx_path;                    ///< empty unless the user gave the PTX as a file
  std::shared_ptr<const std::string> ptx;  ///< of its whole module
  std::string cubin;                       ///< empty unless it came with the PTX
  std::vector<Instruction> instructions;
  ptx::SourceMap sources;
  std::shared_ptr<const RegisterTypes> register_types;

  uint32_t slots = 0;
  std::vector<Constant> constants;
  std::vector<Reg> accumulators;  ///< undefined at first; compilers pass other unwritten registers around freely

  std::vector<Symbol> parameters;
  std::vector<Symbol> shared_symbols;  ///< by offset; the dynamic array comes last
  uint32_t static_shared_bytes = 0;
  uint32_t dynamic_shared_offset = 0;
  uint32_t local_bytes = 0;

  std::vector<uint64_t> required_block;  ///< the launch directives; empty where the kernel has none
  std::vector<uint64_t> required_cluster;
  uint64_t max_threads = 0;
  bool grid_counts_clusters = false;  ///< `.blocksareclusters`, from `__block_size__`
  bool has_ordered_instructions = false;
  int registers_at_launch = 0;      ///< for each thread, which `setmaxnreg` redistributes
  bool honours_setmaxnreg = false;  ///< ptxas drops it unless the directives fix that count

  ptx::SourceLine ptx_line_of(uint32_t pc) const {
    return {ptx_path.empty() ? ptx::source_name(entry) + ".ptx" : ptx_path, instructions[pc].ptx_line};
  }
  /// The line of the source to show for an instruction, or else that of the PTX.
  ptx::SourceLine line_of(uint32_t pc) const {
    return sources.kernel_line(instructions[pc].location).value_or(ptx_line_of(pc));
  }
};

}  // namespace fmha::sim
