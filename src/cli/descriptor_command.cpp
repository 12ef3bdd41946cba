#include <charconv>

#include "cli/command.hpp"
#include "core/console.hpp"
#include "core/error.hpp"
#include "core/text.hpp"
#include "sim/descriptors.hpp"

namespace fmha {
namespace {

uint64_t parse_bits(const std::string& word) {
  std::string digits = replace_all(replace_all(word, "'", ""), "_", "");
  const bool is_hex = digits.starts_with("0x") || digits.starts_with("0X");
  if (is_hex) digits.erase(0, 2);
  uint64_t bits = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), bits, is_hex ? 16 : 10);
  if (error != std::errc() || end != digits.data() + digits.size())
    throw InputError("'{}' is not a descriptor: give up to 64 bits, in decimal or after 0x", printable(word));
  return bits;
}

Exit show(std::string_view title, const std::vector<sim::DescriptorField>& fields,
          const std::optional<std::string>& fault) {
  print(fmt::format("{}\n", title));
  for (const sim::DescriptorField& field : fields) {
    const std::string bits = field.bits == 1 ? std::to_string(field.first_bit)
                                             : fmt::format("{}-{}", field.first_bit, field.first_bit + field.bits - 1);
    print(fmt::format("  {:<7}{:<24}{:<8}{}\n", bits, field.name, field.value, field.meaning));
  }
  if (fault) print(fmt::format("Not usable: {}\n", *fault));
  return fault ? Exit::kFailed : Exit::kPassed;
}

size_t choice(const Arguments& arguments, std::string_view flag, const std::vector<std::string>& words, size_t usual) {
  const Setting* setting = arguments.find(flag);
  return setting != nullptr ? setting->parse_choice(setting->only(), words) : usual;
}

Exit decode_descriptor(const Arguments& arguments) {
  enum Format : uint8_t { kTcgen05, kWgmma, kInstruction };
  const uint64_t bits = parse_bits(arguments.operands.front());
  const size_t format =
      choice(arguments, "as", {"tcgen05", "wgmma", "instruction"}, bits >> 32 ? kTcgen05 : kInstruction);
  if (format != kInstruction) {
    const sim::MatrixDescriptor matrix{
        bits, format == kWgmma ? sim::DescriptorFormat::kWgmma : sim::DescriptorFormat::kTcgen05};
    return show(fmt::format("{} matrix descriptor", format == kWgmma ? "wgmma" : "tcgen05"), matrix.fields(),
                matrix.fault());
  }
  if (bits >> 32) throw InputError("an instruction descriptor has 32 bits, and {:#x} has more", bits);
  const sim::InstructionDescriptor instruction{
      static_cast<uint32_t>(bits),
      static_cast<sim::MmaKind>(choice(arguments, "kind", {sim::kMmaKindNames.begin(), sim::kMmaKindNames.end()}, 0))};
  const int cta_group = 1 + static_cast<int>(choice(arguments, "cta-group", {"1", "2"}, 0));
  return show("tcgen05.mma instruction descriptor", instruction.fields(), instruction.fault(cta_group));
}

}  // namespace

Command descriptor_command() {
  return {.name = "decode-descriptor",
          .summary = "Print the fields of a matrix or instruction descriptor; exit 1 if it cannot be used",
          .operands = "VALUE",
          .min_operands = 1,
          .max_operands = 1,
          .flags = {{"as", "FORMAT", "tcgen05, wgmma, instruction [by the value's width]", "Descriptor"},
                    {"kind", "KIND", "The instruction's kind: f16, tf32, f8f6f4, i8, mxf8f6f4, mxf4, mxf4nvf4 [f16]",
                     "Descriptor"},
                    {"cta-group", "N", "The instruction's cta_group: 1, 2 [1]", "Descriptor"}},
          .examples =
              "  fmha-bench decode-descriptor 0x4000404004000040\n"
              "  fmha-bench decode-descriptor 0x08210490",
          .run = decode_descriptor};
}

}  // namespace fmha
