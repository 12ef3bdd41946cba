#include "sim/decode/decoder.hpp"

#include <algorithm>

#include "sim/decode/special_registers.hpp"

namespace fmha::sim {
namespace {

using Kind = ptx::Operand::Kind;

void note_slots(std::vector<uint32_t>& slots, Reg reg) {
  slots.push_back(reg.slot);
  if (reg.wide) slots.push_back(reg.high().slot);
}

Reg exactly_as_wide(Reg reg, const ptx::Operand& operand, const Type& type) {
  if (reg.wide != type.is_wide()) throw Refusal("'{}' is not a {}-bit register", operand.name, type.bits);
  return reg;
}

Reg at_least_as_wide(Reg reg, const ptx::Operand& operand, const Type& type) {
  return type.is_wide() ? exactly_as_wide(reg, operand, type) : reg;
}

}  // namespace

std::span<const ptx::Operand> items_of(const ptx::Operand& operand, size_t count) {
  const auto items = operand.kind == Kind::kVector ? std::span(operand.items) : std::span(&operand, 1);
  if (items.size() != count) throw Refusal("an operand has {} elements where {} are needed", items.size(), count);
  return items;
}

Decoder::Decoder(const ptx::Statement& statement, size_t first_modifier, Frame& names, Program& program,
                 Instruction& result, const ArchSpec& arch)
    : frame(names),
      instruction(result),
      scope(statement.scope),
      statement_(statement),
      program_(program),
      arch_(arch),
      modifiers_(statement.modifiers.begin() + static_cast<ptrdiff_t>(first_modifier), statement.modifiers.end()) {}

void Decoder::require_feature(ArchFeature feature) const {
  if (!(arch_.*feature)) throw Refusal("sm_{} does not have it", arch_.number);
}

bool Decoder::take(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers_, modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

void Decoder::require(std::string_view modifier) { require_one_of({modifier}); }

std::optional<size_t> Decoder::take_one_of(std::initializer_list<std::string_view> choices) {
  for (const std::string_view& choice : choices)
    if (take(choice)) return &choice - choices.begin();
  return std::nullopt;
}

size_t Decoder::require_one_of(std::initializer_list<std::string_view> choices) {
  if (const std::optional<size_t> choice = take_one_of(choices)) return *choice;
  std::string list;
  for (const std::string_view choice : choices) list += fmt::format("{}.{}", list.empty() ? "" : ", ", choice);
  throw Refusal("it is modelled only with {}", list);
}

std::optional<std::string_view> Decoder::take_prefixed(std::string_view prefix) {
  for (const std::string_view modifier : modifiers_)
    if (modifier.starts_with(prefix) && take(modifier)) return modifier.substr(prefix.size());
  return std::nullopt;
}

void Decoder::ignore(std::initializer_list<std::string_view> modifiers) {
  for (const std::string_view modifier : modifiers) take(modifier);
}

Type Decoder::take_type() {
  for (const std::string_view modifier : modifiers_)
    if (const std::optional<Type> type = type_named(modifier); type && take(modifier)) return *type;
  throw Refusal("its type is missing, or is not modelled");
}

Space Decoder::take_space() {
  for (const std::string_view modifier : modifiers_)
    if (const std::optional<Space> space = space_named(modifier); space && take(modifier)) return *space;
  return Space::kGeneric;
}

size_t Decoder::take_vector_length() { return size_t{1} << take_one_of({"v1", "v2", "v4", "v8"}).value_or(0); }

std::optional<Rounding> Decoder::take_rounding() {
  const std::optional<size_t> mode = take_one_of({"rn", "rz", "rm", "rp", "rna"});
  return mode ? std::optional(static_cast<Rounding>(*mode)) : std::nullopt;
}

const ptx::Operand& Decoder::peek() const {
  if (!has_operand()) throw Refusal("it has too few operands");
  return statement_.operands[next_];
}

const ptx::Operand& Decoder::take_operand() {
  const ptx::Operand& operand = peek();
  ++next_;
  return operand;
}

Reg Decoder::resolve(const ptx::Operand& operand, const Type& type) {
  if (operand.kind == Kind::kVector && operand.items.size() == 1) return resolve(operand.items[0], type);
  if (const std::optional<uint64_t> bits = operand.literal_bits(type))
    return frame.storage.constant(type == kPred && *bits != 0 ? 1 : *bits, type.is_wide());
  if (operand.kind != Kind::kName || operand.negated) throw Refusal("an operand is not a .{} value", type.name);

  const ptx::Variable* variable = frame.find_variable(scope, operand.name);
  if (variable != nullptr && variable->space != Space::kRegister)
    return frame.address_of(*variable, operand.value, type.is_wide());
  if (const Storage::Base special = variable == nullptr ? special_register(operand.name) : nullptr)
    return frame.storage.constant(operand.value, type.is_wide(), special);
  return resolve_register(operand, type);
}

Reg Decoder::resolve_register(const ptx::Operand& operand, const Type& type) {
  if (operand.kind == Kind::kVector && operand.items.size() == 1) return resolve_register(operand.items[0], type);
  if (operand.kind != Kind::kName || operand.negated || operand.value != 0)
    throw Refusal("an operand must be a register");
  if (operand.name == "_") return frame.storage.new_register(type.is_wide());
  const ptx::Variable* variable = frame.find_variable(scope, operand.name);
  if (variable == nullptr || variable->space != Space::kRegister)
    throw Refusal("'{}' is neither a declared register nor a modelled special one", operand.name);
  return frame.register_of(*variable, operand.name);
}

Reg Decoder::source(const ptx::Operand& operand, const Type& type) {
  return exactly_as_wide(loose_source(operand, type), operand, type);
}

Reg Decoder::loose_source(const ptx::Operand& operand, const Type& type) {
  const Reg reg = at_least_as_wide(resolve(operand, type), operand, type);
  note_slots(instruction.flow.sources, reg);
  return reg;
}

Reg Decoder::destination(const ptx::Operand& operand, const Type& type) {
  return exactly_as_wide(loose_destination(operand, type), operand, type);
}

Reg Decoder::loose_destination(const ptx::Operand& operand, const Type& type) {
  const Reg reg = at_least_as_wide(resolve_register(operand, type), operand, type);
  note_slots(instruction.flow.destinations, reg);
  return reg;
}

std::pair<Reg, std::optional<Reg>> Decoder::destination_pair(const Type& type) {
  const ptx::Operand& operand = take_operand();
  if (operand.kind != Kind::kPair) return {destination(operand, type), std::nullopt};
  return {destination(operand.items[0], type), destination(operand.items[1], kPred)};
}

std::vector<Reg> Decoder::halves_of(const ptx::Operand& operand, std::vector<uint32_t>& slots) {
  const ptx::Variable* variable = frame.find_variable(scope, operand.name);
  if (variable == nullptr || variable->type != kB128) throw Refusal("an operand must be a .b128 register");
  const Reg low = resolve_register(operand, kB128);
  std::vector halves{low, Reg{low.slot + 2, true}};
  for (const Reg half : halves) note_slots(slots, half);
  return halves;
}

std::vector<Reg> Decoder::sources(const Type& type, size_t count) {
  if (type == kB128) return halves_of(take_operand(), instruction.flow.sources);
  std::vector<Reg> registers;
  for (const ptx::Operand& item : items_of(take_operand(), count)) registers.push_back(loose_source(item, type));
  return registers;
}

std::vector<Reg> Decoder::destinations(const Type& type, size_t count) {
  if (type == kB128) return halves_of(take_operand(), instruction.flow.destinations);
  std::vector<Reg> registers;
  for (const ptx::Operand& item : items_of(take_operand(), count)) registers.push_back(loose_destination(item, type));
  return registers;
}

std::vector<Reg> Decoder::untracked_registers(size_t count) {
  std::vector<Reg> registers;
  for (const ptx::Operand& item : items_of(take_operand(), count))
    registers.push_back(exactly_as_wide(resolve_register(item, kB32), item, kB32));
  instruction.sums = registers;
  return registers;
}

void Decoder::declare_accumulators(const std::vector<Reg>& registers) {
  program_.accumulators.insert(program_.accumulators.end(), registers.begin(), registers.end());
}

Predicate Decoder::predicate(const ptx::Operand& operand) {
  ptx::Operand plain = operand;
  plain.negated = false;
  return {source(plain, kPred), operand.negated};
}

uint64_t Decoder::immediate() {
  const ptx::Operand& operand = take_operand();
  if (operand.kind != Kind::kInteger) throw Refusal("operand {} must be an integer literal", next_);
  return operand.value;
}

Address Decoder::address(const ptx::Operand& operand, Space space) {
  if (operand.kind != Kind::kAddress || operand.items.empty()) throw Refusal("an operand must be an address");
  ptx::Operand base = operand.items[0];
  const uint64_t offset = std::exchange(base.value, 0);
  const ptx::Variable* variable = base.kind == Kind::kName ? frame.find_variable(scope, base.name) : nullptr;
  if (variable != nullptr && variable->space != Space::kRegister && space == Space::kGeneric) space = variable->space;
  return {resolve(base, kB64), offset, space};
}

uint32_t Decoder::label(const ptx::Operand& operand) const {
  return static_cast<uint32_t>(frame.label(scope, operand.name));
}

void Decoder::emit_nothing() {
  modifiers_.clear();
  next_ = statement_.operands.size();
  emit([](Warp&) {});
}

void Decoder::require_all_taken() const {
  if (!modifiers_.empty()) throw Refusal("its .{} is not modelled", modifiers_.front());
  if (has_operand()) throw Refusal("it is not modelled with {} operands", statement_.operands.size());
}

}  // namespace fmha::sim
