#include "sim/ptx/syntax.hpp"

#include <bit>

namespace fmha::sim::ptx {

std::optional<uint64_t> Operand::literal_bits(const Type& type) const {
  if (kind != Kind::kInteger && kind != Kind::kFloat32 && kind != Kind::kFloat64) return std::nullopt;
  if (!type.is_float()) return value;
  if (kind == Kind::kInteger) return value == 0 ? std::optional(value) : std::nullopt;

  if (type == kF32 && kind == Kind::kFloat64)
    return std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(value)));
  if (type == kF64 && kind == Kind::kFloat32)
    return std::bit_cast<uint64_t>(static_cast<double>(std::bit_cast<float>(static_cast<uint32_t>(value))));
  return type == kF32 || type == kF64 ? std::optional(value) : std::nullopt;
}

std::string Statement::mnemonic() const {
  std::string text = opcode;
  for (const std::string& modifier : modifiers) text.append(".").append(modifier);
  return text;
}

}  // namespace fmha::sim::ptx
