#include "prediction/code/alignment.hpp"

#include <algorithm>
#include <iterator>
#include <queue>
#include <utility>

namespace fmha::prediction {
namespace {

// A path gains 1 for each PTX instruction that it explains, and more for one that ptxas is slow to move.
constexpr uint32_t kEventWeight = 4;
constexpr float kInstructionCost = 0.02F;
/// So that a few hoisted instructions do not draw the path through a block that never ran, or once more round a loop.
constexpr float kLabelCost = 0.4F;
constexpr float kLeapCost = 15;  ///< of a step that the code does not have, as between the sides of a divergent branch
constexpr size_t kBeamWidth = 16;
constexpr uint32_t kNoBlock = ~uint32_t{0};

/// ptxas gives some instructions, and all between braces, the line of whatever stands before them.
bool has_borrowed_line(Op op, const PtxInstruction& label) {
  return op == Op::kBranch || op == Op::kWgmma || op == Op::kTmemMma || label.branches;
}

/// How often most of these instructions occur, by `pc` and kind.
int usual_count(const std::map<std::pair<uint32_t, Op>, int>& counts) {
  std::vector<int> values;
  for (const auto& [key, count] : counts) values.push_back(count);
  const auto low = values.begin() + (std::ssize(values) - 1) / 3;
  std::ranges::nth_element(values, low);
  return *low;
}

}  // namespace

class Aligner::Search {
 public:
  Search(Aligner& aligner, std::span<const uint32_t> path) : aligner_(aligner), path_(path) {
    nodes_.push_back({.parent = kNoBlock, .block = 0, .is_empty = true});
    beam_.push_back({0, 0});
  }

  std::vector<Visit> run() {
    for (uint32_t position = 0; position < path_.size(); ++position)
      if (const auto shares = aligner_.shares_.find(path_[position]); shares != aligner_.shares_.end())
        advance(position, shares->second);
    keep_best(beam_);
    return unwind(beam_.front().node);
  }

 private:
  struct Node {
    uint32_t parent;
    uint32_t block;
    uint32_t first_position = 0;
    uint32_t last_position = 0;
    bool is_empty = false;
  };
  struct Hypothesis {
    double score;
    uint32_t node;
  };
  struct Arrival {
    double score = 0;
    Node node{};
    std::vector<uint32_t> explained;
    uint32_t index = kNoBlock;  ///< of `node`, once it is kept
  };

  /// Whether the visit can stand for the block at `position` as well.
  bool has_room(const Node& node, const Share& share, uint32_t position) const {
    constexpr uint32_t kLongestVisit = 256;
    if (node.is_empty) return true;
    return position - node.first_position < kLongestVisit &&
           std::count(&path_[node.first_position], &path_[node.last_position] + 1, path_[position]) < share.copies;
  }

  Arrival best_arrival(const Share& share, uint32_t position) {
    Arrival best{.score = -1e30};
    for (const auto& [score, index] : beam_) {
      const Node& node = nodes_[index];
      if (node.block == share.block && has_room(node, share, position)) {
        if (score > best.score)
          best = {score, {node.parent, node.block, node.is_empty ? position : node.first_position, position}};
      } else if (const double after = score - aligner_.routes_from(node.block).cost[share.block]; after > best.score) {
        best = {after, {index, share.block, position, position}};
      }
    }
    best.score += static_cast<double>(share.pcs.size());
    best.explained = share.pcs;
    return best;
  }

  /// A block of the PTX may be spread over several of machine code, each of which adds what the others lacked.
  void continue_from(const Arrival& earlier, const Share& share, uint32_t position, Arrival& best) {
    const double before = earlier.score - aligner_.routes_from(earlier.node.block).cost[share.block];
    if (before + static_cast<double>(share.pcs.size()) <= best.score) return;
    both_.clear();
    std::ranges::set_union(earlier.explained, share.pcs, std::back_inserter(both_));
    const double score = before + static_cast<double>(both_.size() - earlier.explained.size());
    if (score > best.score) best = {score, {earlier.index, share.block, position, position}, both_};
  }

  void advance(uint32_t position, const std::vector<Share>& shares) {
    constexpr size_t kNearestParts = 24;
    arrivals_.clear();
    for (const Share& share : shares) {
      Arrival best = best_arrival(share, position);
      for (const Arrival& earlier : std::span(arrivals_).last(std::min(arrivals_.size(), kNearestParts)))
        continue_from(earlier, share, position, best);
      best.index = static_cast<uint32_t>(nodes_.size());
      nodes_.push_back(best.node);
      arrivals_.push_back(std::move(best));
    }
    // Those that stay as they are leave this position unexplained. The best arrivals go on even behind them: one that
    // has just entered an unrolled loop has paid for all its copies, and has explained only the first.
    std::erase_if(beam_, [&](const Hypothesis& old) {
      return std::ranges::any_of(arrivals_, [&](const Arrival& arrival) {
        return arrival.node.block == nodes_[old.node].block && arrival.score >= old.score;
      });
    });
    keep_best(beam_);
    newest_.clear();
    for (const Arrival& arrival : arrivals_) newest_.push_back({arrival.score, arrival.index});
    keep_best(newest_);
    beam_.insert(beam_.end(), newest_.begin(), newest_.end());
  }

  /// Sorts them, and leaves at most one for each block.
  void keep_best(std::vector<Hypothesis>& all) const {
    std::ranges::sort(all, [](const Hypothesis& a, const Hypothesis& b) {
      return a.score != b.score ? a.score > b.score : a.node < b.node;
    });
    const auto block_of = [&](const Hypothesis& one) { return nodes_[one.node].block; };
    size_t kept = 0;
    for (size_t i = 0; i < all.size() && kept < kBeamWidth; ++i)
      if (std::ranges::count(std::span(all).first(kept), block_of(all[i]), block_of) == 0) all[kept++] = all[i];
    all.resize(kept);
  }

  std::vector<Visit> unwind(uint32_t last) {
    std::vector<Node> chain;
    for (uint32_t index = last; index != kNoBlock; index = nodes_[index].parent) chain.push_back(nodes_[index]);
    std::ranges::reverse(chain);
    std::vector<Visit> visits;
    for (size_t i = 0; i < chain.size(); ++i) {
      if (i > 0) aligner_.append_route(chain[i - 1].block, chain[i].block, chain[i - 1].last_position, visits);
      const SassBlock& block = aligner_.blocks_[chain[i].block];
      visits.push_back({block.first, block.end, chain[i].first_position, chain[i].last_position});
    }
    append_exit(chain.back(), visits);
    return visits;
  }

  void append_exit(const Node& last, std::vector<Visit>& visits) {
    const std::vector<SassBlock>& blocks = aligner_.blocks_;
    if (blocks[last.block].may_exit) return;
    const std::vector<float>& cost = aligner_.routes_from(last.block).cost;
    uint32_t nearest = kNoBlock;
    for (uint32_t block = 0; block < blocks.size(); ++block)
      if (blocks[block].may_exit && (nearest == kNoBlock || cost[block] < cost[nearest])) nearest = block;
    if (nearest == kNoBlock) return;
    aligner_.append_route(last.block, nearest, last.last_position, visits);
    visits.push_back({blocks[nearest].first, blocks[nearest].end, last.last_position, last.last_position});
  }

  Aligner& aligner_;
  std::span<const uint32_t> path_;
  std::vector<Node> nodes_;
  std::vector<Hypothesis> beam_;
  std::vector<Hypothesis> newest_;
  std::vector<Arrival> arrivals_;
  std::vector<uint32_t> both_;
};

Aligner::Aligner(const MachineCode& code) : blocks_(find_blocks(code)), routes_(blocks_.size()) {
  for (uint32_t index = 0; index < blocks_.size(); ++index) {
    const SassBlock& block = blocks_[index];
    std::map<uint32_t, std::map<std::pair<uint32_t, Op>, int>> counts;
    for (const SassInstruction& one : std::span(code.instructions).subspan(block.first, block.end - block.first))
      if (one.pc != kUnknownPc && !has_borrowed_line(one.op, code.ptx[one.pc]))
        ++counts[code.ptx[one.pc].block][{one.pc, one.op}];

    float cost = kInstructionCost * static_cast<float>(block.end - block.first);
    for (const auto& [ptx_block, of_block] : counts) {
      Share share{index, usual_count(of_block)};
      std::map<uint32_t, uint32_t> weights;
      for (const auto& [key, count] : of_block)
        weights[key.first] = std::max(weights[key.first], has_events(key.second) ? kEventWeight : 1);
      for (const auto& [pc, weight] : weights)
        for (uint32_t i = 0; i < weight; ++i) share.pcs.push_back(pc);
      cost += kLabelCost * static_cast<float>(share.copies * std::ssize(weights));
      shares_[ptx_block].push_back(std::move(share));
    }
    costs_.push_back(cost);
  }
}

const std::vector<Visit>& Aligner::align(const std::vector<uint32_t>& path) {
  const auto [known, is_new] = known_.try_emplace(path);
  if (is_new) known->second = Search(*this, path).run();
  return known->second;
}

/// Dijkstra's algorithm. A route's cost includes its last block, and the route from a block to itself is a loop.
const Aligner::Routes& Aligner::routes_from(uint32_t block) {
  Routes& routes = routes_[block];
  if (!routes.cost.empty()) return routes;
  for (const float cost : costs_) routes.cost.push_back(kLeapCost + cost);
  routes.previous.assign(blocks_.size(), kNoBlock);
  using Entry = std::pair<float, uint32_t>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> open;
  const auto relax = [&](uint32_t from, float cost, uint32_t previous) {
    for (const uint32_t next : blocks_[from].successors) {
      if (cost + costs_[next] >= routes.cost[next]) continue;
      routes.cost[next] = cost + costs_[next];
      routes.previous[next] = previous;
      open.emplace(routes.cost[next], next);
    }
  };
  for (relax(block, 0, kNoBlock); !open.empty();) {
    const auto [cost, next] = open.top();
    open.pop();
    if (cost == routes.cost[next]) relax(next, cost, next);
  }
  return routes;
}

/// The blocks strictly between the two.
void Aligner::append_route(uint32_t from, uint32_t to, uint32_t position, std::vector<Visit>& visits) {
  const std::vector<uint32_t>& previous = routes_from(from).previous;
  const auto start = std::ssize(visits);
  for (uint32_t block = previous[to]; block != kNoBlock; block = previous[block])
    visits.push_back({blocks_[block].first, blocks_[block].end, position, position});
  std::reverse(visits.begin() + start, visits.end());
}

}  // namespace fmha::prediction
