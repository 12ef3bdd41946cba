#include "check/explain/phrases.hpp"

#include <fmt/core.h>

#include "core/text.hpp"

namespace fmha::explaining {

std::string listed(std::span<const int> numbers) {
  constexpr size_t kMaxParts = 8;
  constexpr size_t kMinRange = 3;
  std::vector<std::string> parts;
  size_t first = 0;
  while (first < numbers.size() && parts.size() < kMaxParts) {
    size_t end = first + 1;
    const bool is_known = numbers[first] >= 0;
    while (is_known && end < numbers.size() && numbers[end] == numbers[end - 1] + 1) ++end;
    if (end - first < kMinRange) end = first + 1;
    parts.push_back(!is_known         ? "?"
                    : end - first > 1 ? fmt::format("{}-{}", numbers[first], numbers[end - 1])
                                      : std::to_string(numbers[first]));
    first = end;
  }
  if (first < numbers.size()) parts.emplace_back("...");
  return join(parts, ", ");
}

std::string listed_keys(const Attention& attention, std::span<const int> keys) {
  while (keys.size() > 1 && keys.back() < 0) keys = keys.first(keys.size() - 1);
  std::vector<int> tokens;
  for (const int key : keys) tokens.push_back(key < 0 ? key : attention.token_of_key(key));
  return fmt::format("key{} {}", keys.size() > 1 ? "s" : "", listed(tokens));
}

std::string subject(const Mma& mma, const Operand& operand) {
  return fmt::format("The {} operand at {}", operand.letter, mma.where.text());
}

std::string tmem_columns(uint32_t first, uint32_t count) {
  return fmt::format("columns {}-{} of tensor memory", first, first + count - 1);
}

std::string origin_of(const Operand& operand, int row, int k) {
  using enum sim::MmaMatrix::Place;
  const Writer& writer = operand.writer_at(row, k);
  if (operand.place == kRegisters)
    return writer.where ? fmt::format(" Its registers were made at {}.", writer.where->text()) : "";
  const std::string stored = !writer.where ? "where nothing was stored"
                                           : fmt::format("stored{}{} at {}", writer.type.empty() ? "" : " as ",
                                                         writer.type, writer.where->text());
  if (operand.place == kTmem)
    return fmt::format(" The operand is read from {}, {}.",
                       tmem_columns(operand.tmem.column, operand.values.columns * operand.type.bits / 32), stored);
  const sim::MatrixDescriptor& descriptor = operand.descriptor;
  constexpr uint32_t kNoSwizzle = 16;
  return fmt::format(
      " The operand is read from shared memory at {:#x} ({}-major, {} swizzle, leading offset {}, stride {}), {}.",
      descriptor.start(), operand.mn_major ? "MN" : "K",
      descriptor.swizzle_bytes() == kNoSwizzle ? "no" : fmt::format("{}-byte", descriptor.swizzle_bytes()),
      descriptor.leading_bytes(), descriptor.stride_bytes(), stored);
}

}  // namespace fmha::explaining
