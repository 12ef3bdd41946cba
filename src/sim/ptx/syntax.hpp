#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sim/ptx/source_map.hpp"
#include "sim/ptx/types.hpp"

/// PTX as written. Nothing here knows what an instruction means.
namespace fmha::sim::ptx {

template <class T>
using ByName = std::map<std::string, T, std::less<>>;

struct Operand {
  enum class Kind : uint8_t {
    kName,     ///< `%r1`, `!%p`, `table+8`
    kInteger,  ///< `value`
    kFloat32,  ///< `value` holds the bits
    kFloat64,
    kAddress,  ///< `[items...]`
    kVector,   ///< `{items...}`
    kList,     ///< `(items...)`
    kPair,     ///< `a|b`
  };

  Kind kind = Kind::kInteger;
  std::string name;
  uint64_t value = 0;  ///< for a name, the offset added to it
  bool negated = false;
  std::vector<Operand> items;

  /// A literal as a value of `type`; nothing if it is no literal, or cannot be one of that type.
  std::optional<uint64_t> literal_bits(const Type& type) const;
};

struct Statement {
  std::string opcode;                  ///< "ld"
  std::vector<std::string> modifiers;  ///< "global", "u32"
  std::vector<Operand> operands;
  std::optional<Operand> guard;
  size_t scope = 0;
  int ptx_line = 0;
  SourceMap::Id location = SourceMap::kNowhere;

  /// "ld.global.u32"
  std::string mnemonic() const;
};

struct Variable {
  std::string name;
  Space space = Space::kRegister;
  Type type;
  uint64_t elements = 1;  ///< 0 for `name[]`
  uint32_t alignment = 1;
  uint64_t range = 0;  ///< `%r<range>` declares %r0 and up
  std::vector<Operand> initializer;

  uint64_t bytes() const { return elements * type.bytes(); }
};

/// The names declared between a pair of braces.
struct Scope {
  std::optional<size_t> parent;
  ByName<Variable> variables;
  ByName<size_t> labels;  ///< the index of the statement that follows
};

struct Function {
  std::string name;
  bool is_entry = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  ByName<std::vector<uint64_t>> directives;  ///< "maxntid", "reqnctapercluster", ...
  std::vector<Scope> scopes;
  std::vector<Statement> statements;
};

struct Module {
  std::string target;          ///< "sm_90a"
  ByName<Variable> variables;  ///< global, constant and shared
  ByName<Function> functions;  ///< those with a body
  SourceMap sources;
};

}  // namespace fmha::sim::ptx
