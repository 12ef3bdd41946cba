#include "prediction/code/cubin.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>

#include "core/error.hpp"

namespace fmha::prediction {
namespace {

class Reader {
 public:
  explicit Reader(std::string_view bytes, uint64_t offset = 0) : bytes_(bytes) { skip(offset); }

  std::string_view skip(uint64_t count) {
    if (count > bytes_.size()) throw InputError("the cubin is damaged");
    const std::string_view skipped = bytes_.substr(0, count);
    bytes_.remove_prefix(count);
    return skipped;
  }
  template <class T>
  T take() {
    T value;
    std::memcpy(&value, skip(sizeof value).data(), sizeof value);
    return value;
  }
  /// DWARF's LEB128. The result wraps, so a negative one can be added as it is.
  uint64_t take_varying(bool is_signed = false) {
    uint64_t value = 0;
    for (int shift = 0; shift < 57; shift += 7) {
      const auto byte = take<uint8_t>();
      value |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return is_signed && (byte & 0x40) != 0 ? value | ~uint64_t{0} << (shift + 7) : value;
    }
    throw InputError("the cubin is damaged");
  }
  size_t left() const { return bytes_.size(); }

 private:
  std::string_view bytes_;
};

class Sections {
 public:
  explicit Sections(std::string_view file) : file_(file) {
    const auto header = Reader(file).take<Elf64_Ehdr>();
    Reader table(file, header.e_shoff);
    for (int i = 0; i < header.e_shnum; ++i) headers_.push_back(table.take<Elf64_Shdr>());
    if (header.e_shstrndx >= headers_.size()) throw InputError("the cubin is damaged");
    names_ = bytes_of(headers_[header.e_shstrndx]);
  }

  const Elf64_Shdr* find(std::string_view name) const {
    const auto found = std::ranges::find_if(headers_, [&](const Elf64_Shdr& section) {
      const std::string_view rest = names_.substr(std::min<size_t>(section.sh_name, names_.size()));
      return rest.substr(0, rest.find('\0')) == name;
    });
    return found != headers_.end() ? &*found : nullptr;
  }
  std::string_view bytes_of(const Elf64_Shdr& section) const {
    return Reader(file_, section.sh_offset).skip(section.sh_size);
  }
  /// Empty if there is none.
  std::string_view bytes_of(std::string_view name) const {
    const Elf64_Shdr* section = find(name);
    return section != nullptr ? bytes_of(*section) : std::string_view();
  }

 private:
  std::string_view file_;
  std::vector<Elf64_Shdr> headers_;
  std::string_view names_;
};

int register_count(std::string_view attributes, uint32_t symbol) {
  constexpr uint8_t kHasLength = 4, kRegisterCount = 0x2f;
  for (Reader reader(attributes); reader.left() > 0;) {
    const auto format = reader.take<uint8_t>();
    const auto attribute = reader.take<uint8_t>();
    const auto length = reader.take<uint16_t>();
    if (format != kHasLength) continue;
    Reader value(reader.skip(length));
    if (attribute == kRegisterCount && value.take<uint32_t>() == symbol) return value.take<int32_t>();
  }
  return 0;
}

/// Each function's rows of the line table begin by setting an address, which is relocated to its symbol.
std::optional<uint64_t> start_of_rows(const Sections& sections, uint32_t symbol) {
  for (const size_t addend_bytes : {sizeof(int64_t), size_t{0}}) {
    Reader reader(sections.bytes_of(addend_bytes > 0 ? ".rela.nv_debug_line_sass" : ".rel.nv_debug_line_sass"));
    for (; reader.left() > 0; reader.skip(addend_bytes))
      if (const auto relocation = reader.take<Elf64_Rel>(); ELF64_R_SYM(relocation.r_info) == symbol)
        return relocation.r_offset + sizeof(uint64_t);
  }
  return std::nullopt;
}

/// DWARF 2, section 6.2. ptxas writes this table as it does the source's, but with the lines of the PTX.
std::vector<int> run_line_program(std::string_view table, uint64_t start, size_t instructions) {
  enum Opcode : uint8_t { kExtended, kCopy, kAdvancePc, kAdvanceLine, kSetFile, kSetColumn, kAddPc = 8, kFixedPc };
  constexpr size_t kLengthsAndVersionBytes = 10;
  constexpr uint8_t kEndSequence = 1;
  Reader header(table, kLengthsAndVersionBytes);
  const uint64_t unit = header.take<uint8_t>();
  header.skip(1);
  const auto line_base = int64_t{header.take<int8_t>()};
  const int line_range = std::max<int>(1, header.take<uint8_t>());
  const int opcode_base = header.take<uint8_t>();

  std::vector<int> lines;
  uint64_t address = 0, line = 1;
  int last_row = 0;
  const auto add_row = [&] {
    lines.resize(std::max<size_t>(lines.size(), std::min<uint64_t>(address / kInstructionBytes, instructions)),
                 last_row);
    last_row = static_cast<int>(line);
  };
  for (Reader reader(table, start); reader.left() > 0;) {
    const int opcode = reader.take<uint8_t>();
    if (opcode >= opcode_base) {
      address += (opcode - opcode_base) / line_range * unit;
      line += line_base + (opcode - opcode_base) % line_range;
      add_row();
    } else if (opcode == kExtended) {
      if (reader.skip(reader.take_varying()).starts_with(kEndSequence)) break;
    } else if (opcode == kCopy) {
      add_row();
    } else if (opcode == kAdvancePc) {
      address += reader.take_varying() * unit;
    } else if (opcode == kAdvanceLine) {
      line += reader.take_varying(true);
    } else if (opcode == kSetFile || opcode == kSetColumn) {
      reader.take_varying();
    } else if (opcode == kAddPc) {
      address += (255 - opcode_base) / line_range * unit;
    } else if (opcode == kFixedPc) {
      address += reader.take<uint16_t>();
    }
  }
  lines.resize(instructions, last_row);
  return lines;
}

}  // namespace

CubinKernel read_kernel(std::string_view cubin, std::string_view entry) {
  constexpr uint32_t kSymbolBits = 0xff'ffff;
  const Sections sections(cubin);
  const Elf64_Shdr* text = sections.find(".text." + std::string(entry));
  if (text == nullptr || text->sh_size < kInstructionBytes) throw InputError("the cubin has no kernel '{}'", entry);
  const uint32_t symbol = text->sh_info & kSymbolBits;
  CubinKernel kernel{.code = sections.bytes_of(*text),
                     .registers = register_count(sections.bytes_of(".nv.info"), symbol)};
  if (const std::optional<uint64_t> start = start_of_rows(sections, symbol))
    kernel.ptx_lines =
        run_line_program(sections.bytes_of(".nv_debug_line_sass"), *start, kernel.code.size() / kInstructionBytes);
  return kernel;
}

}  // namespace fmha::prediction
