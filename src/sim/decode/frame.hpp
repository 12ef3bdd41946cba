#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sim/decode/storage.hpp"

namespace fmha::sim {

/// The names of one function, at one place where it is inlined. Each method throws Refusal for a name it cannot serve.
class Frame {
 public:
  Frame(const ptx::Module& module, const ptx::Function& body, Storage& all)
      : function(body), storage(all), module_(module) {}

  /// Null if nothing has that name in `scope`.
  const ptx::Variable* find_variable(size_t scope, std::string_view name) const;
  /// The index of the statement that a label names.
  size_t label(size_t scope, std::string_view name) const;

  Reg register_of(const ptx::Variable& variable, const std::string& name);
  /// A constant with the address of a variable in memory, plus `offset`.
  Reg address_of(const ptx::Variable& variable, uint64_t offset, bool wide);

  /// A parameter's address is a generic one: a kernel's lie in a window of their own, and a call's in local memory.
  uint64_t parameter_address(const ptx::Variable& variable);
  /// Of each name in a call's list.
  std::vector<uint64_t> parameter_addresses(size_t scope, const ptx::Operand& list);
  void bind_parameter(const ptx::Variable& variable, uint64_t address) { addresses_[&variable] = address; }

  const ptx::Function& function;
  Storage& storage;

 private:
  uint64_t local_address(const ptx::Variable& variable, uint64_t base);

  const ptx::Module& module_;
  std::map<std::pair<const ptx::Variable*, std::string>, Reg> registers_;
  std::map<const ptx::Variable*, uint64_t> addresses_;
};

}  // namespace fmha::sim
