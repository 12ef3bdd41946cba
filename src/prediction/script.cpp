#include "prediction/script.hpp"

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>

namespace fmha::prediction {
namespace {

/// The kind of instruction that begins with this event.
Op op_of(const Event& event) {
  using enum Event::Kind;
  const bool is_barrier = event.via == Event::Via::kCtaBarrier || event.via == Event::Via::kClusterBarrier;
  switch (event.kind) {
    case kAwait: return event.via == Event::Via::kFlag ? Op::kMemory : is_barrier ? Op::kBarrier : Op::kMbarrierWait;
    case kSignal:
      if (event.via == Event::Via::kFlag) return Op::kMemory;
      return is_barrier ? Op::kBarrier : event.via == Event::Via::kTmemMmas ? Op::kTmemCommit : Op::kMbarrier;
    case kBulkLoad:
    case kBulkStore:
    case kRemoteCopy: return Op::kBulkCopy;
    case kTmemMma: return Op::kTmemMma;
    case kTmemLoad:
    case kTmemStore: return Op::kTmemMove;
    default: return Op::kMemory;
  }
}

/// The events of one executed PTX instruction.
struct Group {
  uint32_t first;
  uint32_t count;
  uint32_t position;
  uint32_t pc;
  Op op;
  bool keeps_order;
  bool is_needed;  ///< even if ptxas has merged its instruction into another
  bool is_placed = false;
  bool is_written = false;
};

struct Binding {
  uint32_t visit;
  uint32_t instruction;
  uint32_t group;
};

struct Queue {
  std::vector<uint32_t> groups;
  size_t next = 0;
};

class ScriptWriter {
 public:
  ScriptWriter(const MachineCode& code, std::span<const Visit> visits, std::vector<Event> events)
      : code_(code), visits_(visits), script_{.events = std::move(events)}, op_at_(code.ptx.size()) {
    for (const SassInstruction& instruction : code.instructions)
      if (has_events(instruction.op) && instruction.pc != kUnknownPc) op_at_[instruction.pc] |= bit_of(instruction.op);
    find_groups();
  }

  Script write() && {
    bind();
    auto binding = bindings_.begin();
    for (uint32_t index = 0; index < visits_.size(); ++index) {
      const Visit& visit = visits_[index];
      write_strays([&](uint32_t group) { return groups_[group].position < visit.first_position; });
      uint32_t first = visit.first;
      for (; binding != bindings_.end() && binding->visit == index; ++binding) {
        if (groups_[binding->group].keeps_order) {
          add_step(std::exchange(first, binding->instruction), binding->instruction);
          write_ordered_strays(binding->group);
        }
        add_step(std::exchange(first, binding->instruction + 1), binding->instruction + 1, &groups_[binding->group]);
      }
      add_step(first, visit.end);
    }
    write_strays([](uint32_t) { return true; });
    return std::move(script_);
  }

 private:
  static uint8_t bit_of(Op op) { return 1 << (static_cast<int>(op) - static_cast<int>(Op::kMemory)); }
  /// ptxas loses the line of an instruction that stands between braces, and those are matched by their order.
  bool has_label(const Group& group) const { return (op_at_[group.pc] & bit_of(group.op)) != 0; }

  void find_groups() {
    for (uint32_t i = 0; i < script_.events.size(); ++i) {
      const Event& event = script_.events[i];
      if (!event.continues) groups_.push_back({i, 0, event.position, event.pc, op_of(event), false, false});
      Group& group = groups_.back();
      ++group.count;
      group.keeps_order |= event.keeps_order();
      group.is_needed |= event.kind != Event::Kind::kShared;
    }
    for (uint32_t i = 0; i < groups_.size(); ++i) {
      const Group& group = groups_[i];
      (group.keeps_order ? ordered_ : has_label(group) ? by_pc_[group.pc] : unlabelled_).groups.push_back(i);
    }
  }

  void bind() {
    constexpr uint32_t kHoisting = 2;  // positions by which ptxas may have moved an instruction up
    size_t ahead = 0;
    for (uint32_t index = 0; index < visits_.size(); ++index) {
      const Visit& visit = visits_[index];
      while (ahead < visits_.size() && visits_[ahead].last_position <= visit.last_position) ++ahead;
      // The positions that no visit explains belong to those before them.
      const uint32_t reach = ahead == visits_.size()
                                 ? ~uint32_t{0} - kHoisting
                                 : std::max(visit.last_position + 1, visits_[ahead].first_position) - 1;
      for (uint32_t i = visit.first; i < visit.end; ++i) {
        const SassInstruction& instruction = code_.instructions[i];
        if (!has_events(instruction.op)) continue;
        std::optional<uint32_t> group = take_ordered(instruction, visit, reach + (instruction.is_conditional ? 0 : 1));
        if (!group) group = take_movable(instruction, visit, reach + (instruction.is_conditional ? 0 : kHoisting));
        if (!group) continue;
        groups_[*group].is_placed = true;
        bindings_.push_back({index, i, *group});
      }
    }
  }

  void drop_stale(Queue& queue, const Visit& visit) const {
    constexpr uint32_t kSinking = 4;
    while (queue.next < queue.groups.size() &&
           groups_[queue.groups[queue.next]].position + kSinking < visit.first_position)
      ++queue.next;
  }

  std::optional<uint32_t> take_ordered(const SassInstruction& instruction, const Visit& visit, uint32_t reach) {
    constexpr size_t kLookahead = 4;
    drop_stale(ordered_, visit);
    for (size_t i = ordered_.next; i < std::min(ordered_.groups.size(), ordered_.next + kLookahead); ++i) {
      const Group& group = groups_[ordered_.groups[i]];
      if (group.position > reach) break;
      const bool is_overdue = group.position < visit.first_position;
      if (group.op == instruction.op && (has_label(group) ? group.pc == instruction.pc : group.op != Op::kMemory)) {
        ordered_.next = i + 1;
        return ordered_.groups[i];
      }
      if (!is_overdue && has_label(group)) break;  // its own instruction is still to come
    }
    return std::nullopt;
  }

  std::optional<uint32_t> take_movable(const SassInstruction& instruction, const Visit& visit, uint32_t reach) {
    const auto own = by_pc_.find(instruction.pc);
    Queue& queue = own != by_pc_.end() ? own->second : unlabelled_;
    drop_stale(queue, visit);
    if (queue.next == queue.groups.size()) return std::nullopt;
    const Group& group = groups_[queue.groups[queue.next]];
    return group.op == instruction.op && group.position <= reach ? std::optional(queue.groups[queue.next++])
                                                                 : std::nullopt;
  }

  void add_step(uint32_t first, uint32_t end, Group* group = nullptr) {
    if (first == end) return;
    std::vector<Step>& steps = script_.steps;
    if (steps.empty() || steps.back().end != first || steps.back().events > 0) steps.push_back({.first = first});
    steps.back().end = end;
    if (group == nullptr) return;
    steps.back().first_event = group->first;
    steps.back().events = group->count;
    group->is_written = true;
  }

  void write_stray(Group& group) {
    if (!group.is_placed && !group.is_written && group.is_needed)
      add_step(code_.stand_in(), code_.stand_in() + 1, &group);
  }

  /// Events that found no instruction still happen, or a barrier would never complete.
  void write_strays(const auto& is_due) {
    for (; next_stray_ < groups_.size() && is_due(next_stray_); ++next_stray_) {
      Group& group = groups_[next_stray_];
      if (group.keeps_order && group.is_placed && !group.is_written) break;
      write_stray(group);
    }
  }

  void write_ordered_strays(uint32_t before) {
    write_strays([&](uint32_t group) { return group < before; });
  }

  const MachineCode& code_;
  std::span<const Visit> visits_;
  Script script_;
  std::vector<uint8_t> op_at_;  ///< for each `pc`, a bit for each kind of instruction that has its line
  std::vector<Group> groups_;
  Queue ordered_;
  Queue unlabelled_;
  std::unordered_map<uint32_t, Queue> by_pc_;
  std::vector<Binding> bindings_;
  uint32_t next_stray_ = 0;
};

}  // namespace

Script write_script(const MachineCode& code, std::span<const Visit> visits, std::vector<Event> events) {
  return ScriptWriter(code, visits, std::move(events)).write();
}

}  // namespace fmha::prediction
