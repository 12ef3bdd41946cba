// Each register of a warp, each word of shared memory and each cell of tensor memory has one birth: that of the worst
// value in it. Arithmetic looks at the values themselves, so a birth that has outlived its value leads nowhere.
#include "sim/non_finite/value_tracer.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/text.hpp"
#include "sim/isa/mma_elements.hpp"
#include "sim/isa/mma_loads.hpp"
#include "sim/machine/cluster.hpp"
#include "sim/machine/mma_values.hpp"
#include "sim/non_finite/births.hpp"
#include "sim/provenance/cell_record.hpp"
#include "sim/provenance/wording.hpp"

namespace fmha::sim {
namespace {

constexpr uint32_t kTracedWordBytes = sizeof(uint32_t);

Finiteness finiteness_of_word(ValueType type, uint32_t word) { return finiteness_of(type, &word, sizeof word); }

/// Both infinities count alike here.
Birth::Kind kind_of(Finiteness value) {
  return value == Finiteness::kFinite ? Birth::Kind::kNone
         : value == Finiteness::kNan  ? Birth::Kind::kNan
                                      : Birth::Kind::kInfinity;
}

bool may_be_non_finite(uint32_t word) {
  using enum ValueType;
  return std::ranges::any_of(std::array{kBf16, kFp16, kFp8E4m3},
                             [&](ValueType type) { return finiteness_of_word(type, word) != Finiteness::kFinite; });
}

struct WorstElement {
  Birth::Kind kind = Birth::Kind::kNone;
  int row = 0;
  int column = 0;
};

WorstElement worst_element(const FloatMatrix& matrix) {
  auto found = std::ranges::find_if(matrix.values, [](float value) { return std::isnan(value); });
  if (found == matrix.values.end())
    found = std::ranges::find_if(matrix.values, [](float value) { return std::isinf(value); });
  if (found == matrix.values.end()) return {};
  const auto index = static_cast<int>(found - matrix.values.begin());
  return {std::isnan(*found) ? Birth::Kind::kNan : Birth::Kind::kInfinity, index / matrix.columns,
          index % matrix.columns};
}

class ValueTracer final : public Observer, private CellTap {
 public:
  ValueTracer(const Grid& grid, Finiteness wanted, std::optional<Hazard>& found)
      : grid_(grid),
        types_(*grid.program.register_types),
        wanted_(wanted),
        found_(found),
        ctas_(volume(grid.shape.cluster)) {}

  using Observer::on;
  bool wants_mma_values(const Warp&) const override { return !found_; }

  void on(const Warp& warp, MemoryRead read) override {
    if (read.memory != Memory::kGlobal || read.bytes == 0) return;
    incoming_ = loads_[warp.actor().pc] = births_.add(Birth::Kind::kLoaded, warp.actor(), 0, [&](Birth& birth) {
      const std::string place = grid_.memory.name_of(read.global_address);
      birth.how = "from " + place.substr(0, place.rfind('+'));
      birth.advice = "Check its addresses against padding, and that something has written there";
    });
  }

  void on(const Warp& warp, GlobalStoring store) override {
    const Finiteness value = found_ ? Finiteness::kFinite : finiteness_of(warp, store);
    if (value < wanted_) return;
    const BirthId birth = types_[warp.actor().pc].role == InstructionRole::kCopy
                              ? in_shared(warp.cta, store.shared_offset, store.bytes)
                              : of_sources(warp);
    if (birth != 0)
      found_ = births_.hazard(birth, value, warp.actor(), grid_.memory.name_of(store.address), grid_.program);
  }

  void on(const Warp& warp, MmaExecuted mma) override {
    const MmaValues& values = mma.values;
    const Birth::Kind kind = worst_element(values.d.values).kind;
    if (kind == Birth::Kind::kNone) return;
    std::pair worst(worst_element(values.c).kind, of_sums(warp, values));
    for (const MmaMatrix* operand : {&values.a, &values.b})
      if (const WorstElement element = worst_element(operand->values); element.kind > worst.first)
        worst = {element.kind, of_operand(warp, values, *operand, element)};
    result_ = births_.worse(
        result_,
        worst.first >= kind
            ? worst.second
            : births_.add(kind, warp.actor(), worst.second * (worst.first != Birth::Kind::kNone), [&](Birth& birth) {
                birth.how =
                    worst.first == Birth::Kind::kNone ? "from finite operands" : "from an infinity among its operands";
                birth.advice = worst.first == Birth::Kind::kNone
                                   ? "Its sums overflow: check the types and the addresses of its operands"
                                   : "Select 0 in place of that infinity";
              }));
  }

  void on(const Warp& warp, InstructionRetired) override {
    if (found_) return;
    Registers& registers = registers_of(warp);
    const Instruction& instruction = warp.instruction();
    if (warp.active() != 0) follow(warp, registers);
    for (const uint32_t slot : instruction.flow.destinations) registers.words[slot] = warp.registers.words({slot});
    for (const Reg sum : instruction.sums) registers.words[sum.slot] = warp.registers.words(sum);
    incoming_ = result_ = 0;
    stored_.reset();
    tmem_writes_.clear();
  }

 private:
  struct Registers {
    std::vector<BirthId> births;
    std::vector<Lanes<uint32_t>> words;  ///< as they were before the instruction in hand
    BirthId local_memory = 0;
  };

  struct Memories {
    std::vector<BirthId> shared;
    std::vector<BirthId> tmem;
    std::map<uint16_t, Registers> warps;
  };

  Memories& memories_of(const Cta& cta) {
    Memories& memories = ctas_[cta.rank];
    if (!memories.tmem.empty()) return memories;
    memories.shared.resize(cta.cells->shared_bytes() / kTracedWordBytes);
    memories.tmem.resize(size_t{TensorMemory::kLanes} / TensorMemory::kBandLanes * TensorMemory::kColumns);
    for (Cta& each : cta.cluster.ctas) each.cells->tap = this;
    return memories;
  }

  Registers& registers_of(const Warp& warp) {
    Registers& registers = memories_of(warp.cta).warps[warp.index];
    for (auto slot = static_cast<uint32_t>(registers.words.size()); slot < grid_.program.slots; ++slot) {
      registers.words.push_back(warp.registers.words({slot}));
      registers.births.push_back(0);
    }
    return registers;
  }

  std::span<BirthId> shared_words(const Cta& cta, uint32_t offset, uint32_t bytes) {
    return std::span(memories_of(cta).shared)
        .subspan(offset / kTracedWordBytes, std::max(bytes / kTracedWordBytes, 1U));
  }
  std::span<BirthId> tmem_cells(const Cta& cta, TmemAddress corner, uint32_t columns) {
    return std::span(memories_of(cta).tmem)
        .subspan(corner.lane / TensorMemory::kBandLanes * TensorMemory::kColumns + corner.column, columns);
  }

  BirthId worst_of(std::span<const BirthId> all) const {
    BirthId worst = 0;
    for (const BirthId birth : all) worst = births_.worse(worst, birth);
    return worst;
  }
  BirthId in_shared(const Cta& cta, uint32_t offset, uint32_t bytes) {
    return worst_of(shared_words(cta, offset, bytes));
  }
  BirthId in_tmem(const Cta& cta, uint32_t column, uint32_t columns) {
    BirthId worst = 0;
    for (uint32_t lane = 0; lane < TensorMemory::kLanes; lane += TensorMemory::kBandLanes)
      worst = births_.worse(worst, worst_of(tmem_cells(cta, {lane, column}, columns)));
    return worst;
  }
  BirthId in_registers(const Warp& warp, std::span<const Reg> all) {
    const Registers& registers = registers_of(warp);
    BirthId worst = 0;
    for (const Reg reg : all) worst = births_.worse(worst, registers.births[reg.slot]);
    return worst;
  }
  BirthId of_sources(const Warp& warp) {
    const Registers& registers = registers_of(warp);
    BirthId worst = 0;
    for (const uint32_t slot : warp.instruction().flow.sources) worst = births_.worse(worst, registers.births[slot]);
    return worst;
  }

  BirthId of_sums(const Warp& warp, const MmaValues& values) {
    if (values.d.place == MmaMatrix::Place::kTmem)
      return in_tmem(*values.cta, values.d.tmem.column, values.d.values.columns);
    return warp.instruction().lent.empty() ? of_sources(warp) : in_registers(warp, warp.instruction().sums);
  }

  BirthId of_operand(const Warp& warp, const MmaValues& values, const MmaMatrix& operand, WorstElement element) {
    const CellRecord& cells = *values.cta->cells;
    const int bits = stored_bits(operand.type);
    ValueOrigin written;
    BirthId birth = 0;
    if (operand.place == MmaMatrix::Place::kRegisters) {
      written = cells.resolved(types_[warp.actor().pc].origin_of(warp.instruction(), operand.registers.front()));
      birth = in_registers(warp, operand.registers);
    } else if (operand.place == MmaMatrix::Place::kTmem) {
      const uint32_t column = std::min(operand.tmem.column + element.column * bits / 32, TensorMemory::kColumns - 1);
      const Writer& writer = cells.writer(cells.tmem(operand.tmem.lane, column).tag);
      written = {writer.pc, writer.value.type};
      birth = in_tmem(*values.cta, column, 1);
    } else {
      const Cta* cta = values.cta;
      int row = operand.first_row + element.row;
      if (&operand == &values.b && values.instruction &&
          warp.instruction().mnemonic.find("cta_group::2") != std::string::npos) {
        const int half = values.instruction->n() / 2;
        cta = &cta->cluster.ctas[(cta->rank & ~1) + row / half];
        row %= half;
      }
      const int run = 8 * static_cast<int>(CellRecord::kCellBytes) / bits;
      const uint32_t offset = SharedMatrix::of(operand.descriptor, operand.mn_major)
                                  .chunk_address(operand.mn_major ? row / run * run : row,
                                                 operand.mn_major ? element.column : element.column / run * run, bits);
      if (!cta->shared.contains(offset, CellRecord::kCellBytes)) return 0;  // a sparse A is shallower than its values
      const Writer& writer = cta->cells->writer(cta->cells->shared(offset).tag);
      written = {writer.pc, writer.value.type};
      birth = in_shared(*cta, offset, CellRecord::kCellBytes);
    }
    if (written.type == ValueType::kUnknown || written.type == value_type_of(operand.type)) return birth;
    return births_.add(element.kind, warp.actor(), 0, [&](Birth& born) {
      born.how = fmt::format("by reading as {} the bits of an {} from {}", operand.type.name, name_of(written.type),
                             mention(grid_.program, written.pc));
      born.advice = fmt::format("Check the type and the address of its {}", &operand == &values.a ? 'A' : 'B');
    });
  }

  void follow(const Warp& warp, Registers& registers) {
    const Instruction& instruction = warp.instruction();
    const DataFlow& flow = instruction.flow;
    const InstructionTypes& types = types_[warp.actor().pc];
    const bool is_local = instruction.mnemonic.starts_with("ld.local") || instruction.mnemonic.starts_with("st.local");
    if (types.role == InstructionRole::kStore) stores_[warp.actor().pc] = of_sources(warp);
    if (types.role == InstructionRole::kStore && is_local)
      registers.local_memory = births_.worse(registers.local_memory, of_sources(warp));
    for (const std::span<BirthId> cells : tmem_writes_)
      std::ranges::fill(cells,
                        types.role == InstructionRole::kMma ? result_ : births_.worse(incoming_, of_sources(warp)));
    for (const Reg sum : instruction.sums) registers.births[sum.slot] = result_;

    results_.clear();
    for (const uint32_t slot : flow.destinations) {
      BirthId birth = 0;
      if (types.role == InstructionRole::kArithmetic)
        birth = computed(warp, registers, slot);
      else if (types.role == InstructionRole::kLoad || types.role == InstructionRole::kStore)
        birth = is_local ? registers.local_memory : incoming_;
      else
        birth = moved(warp, registers, slot);
      results_.push_back(warp.active() == kAllLanes ? birth : births_.worse(birth, registers.births[slot]));
    }
    for (size_t i = 0; i < results_.size(); ++i) registers.births[flow.destinations[i]] = results_[i];
  }

  /// A move or a select passes on only what it takes.
  BirthId moved(const Warp& warp, const Registers& registers, uint32_t result) {
    const Instruction& instruction = warp.instruction();
    const BirthId any = of_sources(warp);
    if (any == 0) return 0;
    const Lanes<uint32_t>& words = warp.registers.words({result});
    LaneMask suspects = 0;
    for (const int lane : EachLane(warp.active())) suspects |= may_be_non_finite(words[lane]) ? lane_bit(lane) : 0;
    BirthId taken = 0;
    for (const uint32_t slot : instruction.flow.sources)
      for (const int lane : EachLane(suspects))
        if (registers.words[slot][lane] == words[lane]) taken = births_.worse(taken, registers.births[slot]);
    return taken != 0 || suspects == 0 || instruction.mnemonic.starts_with("selp") ? taken : any;
  }

  BirthId computed(const Warp& warp, const Registers& registers, uint32_t result) {
    const InstructionTypes& types = types_[warp.actor().pc];
    const std::vector<uint32_t>& sources = warp.instruction().flow.sources;
    BirthId worst = 0;
    for (const int lane : EachLane(warp.active())) {
      const Birth::Kind kind = kind_of(finiteness_of_word(types.result, warp.registers.words({result})[lane]));
      if (kind == Birth::Kind::kNone) continue;
      std::pair source(Birth::Kind::kNone, BirthId{0});
      for (const uint32_t slot : sources) {
        const Birth::Kind own = kind_of(finiteness_of_word(types.source, registers.words[slot][lane]));
        if (own > source.first) source = {own, registers.births[slot]};
        if (own == source.first && own != Birth::Kind::kNone)
          source.second = births_.worse(source.second, registers.births[slot]);
      }
      worst =
          births_.worse(worst, source.first >= kind ? source.second
                                                    : births_.add(kind, warp.actor(), source.second, [&](Birth& birth) {
                                                        describe_operands(warp, registers, result, lane, birth);
                                                      }));
    }
    return worst;
  }

  void describe_operands(const Warp& warp, const Registers& registers, uint32_t result, int lane, Birth& birth) const {
    const ValueType type = types_[warp.actor().pc].source;
    const DataFlow& flow = warp.instruction().flow;
    const size_t width = flow.destinations.size();  // 2 for `.f32x2`
    std::vector<float> operands;
    std::vector<std::string> texts;
    for (size_t i = result == flow.destinations.front() ? 0 : 1; i < flow.sources.size() && type != ValueType::kUnknown;
         i += width)
      texts.push_back(
          fmt::format("{:.4g}", operands.emplace_back(decode_value(type, &registers.words[flow.sources[i]][lane]))));
    birth.how = fmt::format("in lane {}, as {} of {}", lane, short_name(warp.instruction()),
                            texts.empty() ? "its operand" : join(texts, ", "));
    birth.advice = advice_for(warp.instruction(), operands);
  }

  void on_shared(const Cta& cta, uint32_t offset, uint32_t bytes, Actor actor, bool is_write) override {
    const std::span words = shared_words(cta, offset, bytes);
    if (!is_write) {
      incoming_ = last_read_ = births_.worse(incoming_, worst_of(words));
      return;
    }
    const Warp& warp = cta.cluster.ctas[actor.cta_rank].warps[actor.warp];
    BirthId birth = 0;
    if (types_[actor.pc].role == InstructionRole::kCopy)
      birth = loads_.contains(actor.pc) ? loads_[actor.pc] : last_read_;
    else if (types_[actor.pc].role == InstructionRole::kStore &&
             grid_.program.instructions[actor.pc].mnemonic.starts_with("st.async"))
      birth = stores_[actor.pc];
    else if (types_[actor.pc].role == InstructionRole::kStore)
      birth = stored_ ? *stored_ : stored_.emplace(of_sources(warp));
    std::ranges::fill(words, bytes < kTracedWordBytes ? births_.worse(birth, words.front()) : birth);
  }

  void on_tmem(const Cta& cta, TmemAddress corner, uint32_t columns, bool is_write) override {
    if (is_write)
      tmem_writes_.push_back(tmem_cells(cta, corner, columns));
    else
      incoming_ = births_.worse(incoming_, worst_of(tmem_cells(cta, corner, columns)));
  }

  const Grid& grid_;
  const RegisterTypes& types_;
  const Finiteness wanted_;
  std::optional<Hazard>& found_;
  Births births_;
  std::vector<Memories> ctas_;

  // By pc, for the copies and stores that complete later.
  std::map<uint32_t, BirthId> loads_;
  std::map<uint32_t, BirthId> stores_;
  BirthId last_read_ = 0;

  // Of the instruction in hand.
  BirthId incoming_ = 0;
  BirthId result_ = 0;
  std::optional<BirthId> stored_;
  std::vector<std::span<BirthId>> tmem_writes_;
  std::vector<BirthId> results_;
};

}  // namespace

Finiteness finiteness_of(const Warp& warp, const GlobalStoring& store) {
  const CellRecord& cells = *warp.cta.cells;
  const InstructionTypes& types = cells.types()[warp.actor().pc];
  if (types.role == InstructionRole::kCopy)
    return finiteness_of(cells.writer(cells.shared(store.shared_offset).tag).value.type, store.data, store.bytes);
  if (store.data != nullptr) return finiteness_of(cells.resolved(types.stored).type, store.data, store.bytes);
  Finiteness worst = Finiteness::kFinite;
  for (const uint32_t slot : warp.instruction().flow.sources)
    worst = std::max(worst, finiteness_of_word(types.result, warp.registers.words({slot})[store.lane]));
  return worst;
}

std::unique_ptr<Observer> make_value_tracer(const Grid& grid, Finiteness wanted, std::optional<Hazard>& found) {
  return std::make_unique<ValueTracer>(grid, wanted, found);
}

}  // namespace fmha::sim
