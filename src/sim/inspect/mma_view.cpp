#include "sim/inspect/mma_view.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace fmha::sim {
namespace {

InspectedState decoded(std::string name, uint64_t bits, const std::vector<DescriptorField>& fields) {
  std::vector<std::string> words;
  for (const DescriptorField& field : fields) {
    const std::string meaning = field.meaning.empty() ? std::to_string(field.value) : field.meaning;
    const bool names_itself = meaning.find('=') != std::string::npos;
    words.push_back(names_itself ? meaning : fmt::format("{} = {}", field.name, meaning));
  }
  return {std::move(name), fmt::format("{:#x}: {}", bits, join(words, ", "))};
}

std::string place_of(const MmaMatrix& matrix) {
  if (matrix.place == MmaMatrix::Place::kRegisters) return "registers";
  if (matrix.place == MmaMatrix::Place::kTmem) return fmt::format("tensor memory at column {}", matrix.tmem.column);
  return fmt::format("shared memory at {:#x}, {}-major", matrix.descriptor.start(), matrix.mn_major ? "MN" : "K");
}

void add_below(FloatMatrix& to, const FloatMatrix& more) {
  to.rows += more.rows;
  to.values.insert(to.values.end(), more.values.begin(), more.values.end());
}

void add_beside(FloatMatrix& to, const FloatMatrix& more) {
  FloatMatrix both(to.rows, to.columns + more.columns);
  for (int row = 0; row < both.rows; ++row)
    for (int column = 0; column < both.columns; ++column)
      both.at(row, column) = column < to.columns ? to.at(row, column) : more.at(row, column - to.columns);
  to = std::move(both);
}

MmaValues joined(std::span<const MmaValues> parts) {
  MmaValues all = parts.front();
  for (const MmaValues& part : parts.subspan(1)) {
    const auto add = all.instruction ? add_beside : add_below;
    add_below(all.instruction ? all.b.values : all.a.values, (all.instruction ? part.b : part.a).values);
    add(all.d.values, part.d.values);
    add(all.c, part.c);
  }
  return all;
}

}  // namespace

void view_mma(std::span<const MmaValues> parts, Inspection& inspection) {
  const MmaValues mma = joined(parts);
  if (mma.instruction)
    inspection.descriptors.push_back(decoded("instruction", mma.instruction->bits, mma.instruction->fields()));
  for (const auto& [name, operand] : {std::pair{"A", &mma.a}, {"B", &mma.b}})
    if (operand->place == MmaMatrix::Place::kShared)
      inspection.descriptors.push_back(decoded(name, operand->descriptor.bits, operand->descriptor.fields()));

  std::vector<InspectedMatrix> matrices;
  const auto add = [&](const char* name, std::string_view what, const MmaMatrix& matrix, const FloatMatrix& values) {
    matrices.push_back(inspected_matrix(name, fmt::format("{}, {} in {}", what, matrix.type.name, place_of(matrix)),
                                        values.columns, values.values));
  };
  add("a", "A (M by K)", mma.a, mma.a.values);
  add("b", "B (N by K)", mma.b, mma.b.values);
  if (mma.adds_c) add("c", "D before", mma.d, mma.c);
  add("d", "D after", mma.d, mma.d.values);
  inspection.matrices.insert(inspection.matrices.begin(), matrices.begin(), matrices.end());
}

}  // namespace fmha::sim
