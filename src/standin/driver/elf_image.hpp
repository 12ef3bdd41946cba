#pragma once

#include <elf.h>

#include <cstring>
#include <string_view>

namespace fmha::driver {

/// From an address of any alignment.
template <class T>
T read_at(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

/// The bytes of a cubin, a program or a library.
class ElfImage {
 public:
  explicit ElfImage(const void* bytes) : bytes_(static_cast<const char*>(bytes)), header_(read_at<Elf64_Ehdr>(bytes)) {}

  /// A tool that strips a file may have cut its table of sections off.
  bool has_sections_within(size_t file_bytes) const {
    return header_.e_shstrndx < header_.e_shnum &&
           header_.e_shoff + size_t{header_.e_shnum} * header_.e_shentsize <= file_bytes;
  }

  bool has_section(std::string_view name) const {
    for (size_t i = 0; i < header_.e_shnum; ++i)
      if (text(header_.e_shstrndx, section(i).sh_name) == name) return true;
    return false;
  }

  /// Calls `visit(name, symbol)` for each function that the file defines, unless it was stripped.
  template <class Visit>
  void for_each_function(const Visit& visit) const {
    for (size_t i = 0; i < header_.e_shnum; ++i) {
      const Elf64_Shdr table = section(i);
      for (size_t at = 0; table.sh_type == SHT_SYMTAB && at < table.sh_size; at += sizeof(Elf64_Sym)) {
        const auto symbol = read_at<Elf64_Sym>(bytes_ + table.sh_offset + at);
        if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF)
          visit(text(table.sh_link, symbol.st_name), symbol);
      }
    }
  }

 private:
  Elf64_Shdr section(size_t i) const { return read_at<Elf64_Shdr>(bytes_ + header_.e_shoff + i * header_.e_shentsize); }
  const char* text(size_t table, size_t offset) const { return bytes_ + section(table).sh_offset + offset; }

  const char* bytes_;
  Elf64_Ehdr header_;
};

}  // namespace fmha::driver
