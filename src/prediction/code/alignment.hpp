#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <unordered_map>
#include <vector>

#include "prediction/code/flow_graph.hpp"

namespace fmha::prediction {

/// One pass through a block of machine code, and the positions in the PTX path that it stands for.
struct Visit {
  uint32_t first = 0;  ///< instructions
  uint32_t end = 0;
  uint32_t first_position = 0;
  uint32_t last_position = 0;
};

/// The simulator runs PTX, and a card runs what ptxas made of it: unrolled, predicated, hoisted and reordered. This
/// finds the path through the machine code that explains the most of a warp's path through the PTX with the fewest
/// instructions, by a beam search.
class Aligner {
 public:
  explicit Aligner(const MachineCode& code);

  /// `path` has the `PtxInstruction::block` of each block that the warp entered. The result lives as long as this.
  const std::vector<Visit>& align(const std::vector<uint32_t>& path);

 private:
  /// What a block of machine code has of one block of the PTX.
  struct Share {
    uint32_t block;
    int copies;                 ///< more than one where ptxas has unrolled a loop
    std::vector<uint32_t> pcs;  ///< sorted, each as often as it counts
  };
  /// The cheapest ways from one block to all others.
  struct Routes {
    std::vector<float> cost;
    std::vector<uint32_t> previous;
  };
  class Search;

  const Routes& routes_from(uint32_t block);
  void append_route(uint32_t from, uint32_t to, uint32_t position, std::vector<Visit>& visits);

  std::vector<SassBlock> blocks_;
  std::vector<float> costs_;
  std::unordered_map<uint32_t, std::vector<Share>> shares_;  ///< by block of the PTX, in the order of addresses
  std::vector<Routes> routes_;
  std::map<std::vector<uint32_t>, std::vector<Visit>> known_;
};

}  // namespace fmha::prediction
