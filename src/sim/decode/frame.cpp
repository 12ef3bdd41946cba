#include "sim/decode/frame.hpp"

#include <charconv>

#include "sim/machine/address_map.hpp"

namespace fmha::sim {
namespace {

/// `%r12` may be declared by itself, as `%r<13>`, or as `%r1<3>`.
const ptx::Variable* find_in(const ptx::ByName<ptx::Variable>& variables, std::string_view name) {
  if (const auto exact = variables.find(name); exact != variables.end()) return &exact->second;
  for (size_t digits = name.find_last_not_of("0123456789") + 1; digits < name.size(); ++digits) {
    const auto range = variables.find(std::string(name.substr(0, digits)) + "<>");
    uint64_t index = 0;
    const bool is_number = std::from_chars(name.data() + digits, name.data() + name.size(), index).ec == std::errc{};
    if (range != variables.end() && is_number && index < range->second.range) return &range->second;
  }
  return nullptr;
}

}  // namespace

const ptx::Variable* Frame::find_variable(size_t scope, std::string_view name) const {
  for (std::optional<size_t> index = scope; index; index = function.scopes[*index].parent)
    if (const ptx::Variable* variable = find_in(function.scopes[*index].variables, name)) return variable;
  for (const auto* list : {&function.parameters, &function.results})
    for (const ptx::Variable& parameter : *list)
      if (parameter.name == name) return &parameter;
  return find_in(module_.variables, name);
}

size_t Frame::label(size_t scope, std::string_view name) const {
  for (std::optional<size_t> index = scope; index; index = function.scopes[*index].parent) {
    const auto& labels = function.scopes[*index].labels;
    if (const auto found = labels.find(name); found != labels.end()) return found->second;
  }
  throw Refusal("there is no label '{}'", name);
}

Reg Frame::register_of(const ptx::Variable& variable, const std::string& name) {
  if (variable.elements != 1) throw Refusal("'{}' is a vector register", name);
  const auto [entry, is_new] = registers_.try_emplace({&variable, name});
  if (is_new) entry->second = storage.new_register(variable.type.is_wide());
  if (is_new && variable.type == kB128) storage.new_register(true);  // its upper half follows
  if (variable.type != kB128) storage.note_use(entry->second);
  return entry->second;
}

uint64_t Frame::local_address(const ptx::Variable& variable, uint64_t base) {
  const auto [entry, is_new] = addresses_.try_emplace(&variable);
  if (is_new) entry->second = base + storage.place_local(variable);
  return entry->second;
}

uint64_t Frame::parameter_address(const ptx::Variable& variable) {
  if (variable.space != Space::kParam) throw Refusal("'{}' is not passed in the .param space", variable.name);
  return local_address(variable, address_map::kLocalBase);
}

std::vector<uint64_t> Frame::parameter_addresses(size_t scope, const ptx::Operand& list) {
  std::vector<uint64_t> addresses;
  for (const ptx::Operand& item : list.items) {
    const ptx::Variable* variable = find_variable(scope, item.name);
    if (variable == nullptr) throw Refusal("its arguments must be .param variables");
    addresses.push_back(parameter_address(*variable));
  }
  return addresses;
}

Reg Frame::address_of(const ptx::Variable& variable, uint64_t offset, bool wide) {
  switch (variable.space) {
    case Space::kShared: return storage.address_of_shared(variable, offset, wide);
    case Space::kLocal: return storage.constant(local_address(variable, 0) + offset, wide);
    case Space::kParam: return storage.constant(parameter_address(variable) + offset, wide);
    default: break;
  }
  const auto global = module_.variables.find(variable.name);
  const bool is_global = variable.space == Space::kGlobal || variable.space == Space::kConst;
  if (!is_global || global == module_.variables.end() || &global->second != &variable)
    throw Refusal("'{}' has no address: declare it outside the function", variable.name);
  return storage.constant(storage.address_of_global(variable) + offset, wide);
}

}  // namespace fmha::sim
