#include "standin/driver/code_image.hpp"

#include <charconv>
#include <cstring>
#include <string_view>

#include "core/shared_library.hpp"
#include "standin/driver/elf_image.hpp"
#include "standin/driver/error.hpp"

namespace fmha::driver {
namespace {

constexpr uint32_t kWrapperMagic = 0x4662'43b1;
constexpr uint32_t kFatbinMagic = 0xba55'ed50;
constexpr uint32_t kElfMagic = 0x464c'457f;
constexpr uint8_t kIsKernel = 0x10;  ///< in a symbol's `st_other`
constexpr uint16_t kPtxKind = 1;
constexpr uint64_t kLz4Flag = 0x2000;
constexpr uint64_t kZstdFlag = 0x8000;

/// What a program gives `__cudaRegisterFatBinary`.
struct Wrapper {
  uint32_t magic;
  uint32_t version;
  const char* fatbin;
};

struct FatbinHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t header_bytes;
  uint64_t entries_bytes;
};

struct EntryHeader {
  uint16_t kind;
  uint16_t version;
  uint32_t header_bytes;
  uint64_t padded_bytes;
  uint32_t compressed_bytes;
  uint32_t options_offset;
  uint32_t isa_version;
  uint32_t arch;
  uint64_t name;
  uint64_t flags;
  uint64_t reserved;
  uint64_t expanded_bytes;
};

EmbeddedPtx ptx_of(const EntryHeader& entry, const char* data) {
  using enum EmbeddedPtx::Compression;
  const int arch = static_cast<int>(entry.arch);
  if ((entry.flags & (kLz4Flag | kZstdFlag)) == 0) return {arch, kNone, {data, entry.padded_bytes}};
  return {arch, (entry.flags & kZstdFlag) != 0 ? kZstd : kLz4, {data, entry.compressed_bytes}, entry.expanded_bytes};
}

template <class Function>
Function* expander(const std::string& library_name, const char* symbol) {
  const std::optional<SharedLibrary> library = SharedLibrary::open({library_name});
  if (!library)
    throw EnvironmentError("the program's PTX is compressed: install {}, or build with `nvcc --no-compress`",
                           library_name);
  return library->function<Function>(symbol);
}

std::vector<EmbeddedPtx> ptx_of_fatbin(const char* fatbin) {
  const auto header = read_at<FatbinHeader>(fatbin);
  std::vector<EmbeddedPtx> found;
  const char* entries = fatbin + header.header_bytes;
  for (uint64_t offset = 0; offset + sizeof(EntryHeader) <= header.entries_bytes;) {
    const auto entry = read_at<EntryHeader>(entries + offset);
    const char* data = entries + offset + entry.header_bytes;
    offset += entry.header_bytes + entry.padded_bytes;
    if (entry.header_bytes == 0 || offset > header.entries_bytes) break;
    if (entry.kind == kPtxKind) found.push_back(ptx_of(entry, data));
  }
  return found;
}

EmbeddedPtx plain_ptx(std::string_view text) {
  const size_t target = text.find("sm_", text.find(".target"));
  if (target == std::string_view::npos)
    throw DriverError(CUDA_ERROR_INVALID_IMAGE, "the image is not PTX, a cubin or a fat binary");
  EmbeddedPtx ptx{.stored = text};
  std::from_chars(text.data() + target + 3, text.data() + text.size(), ptx.arch);
  return ptx;
}

/// Text may be shorter than a magic number, none of which has a zero byte.
bool starts_with(const void* image, uint32_t magic) {
  return std::strncmp(static_cast<const char*>(image), reinterpret_cast<const char*>(&magic), sizeof magic) == 0;
}

}  // namespace

std::string EmbeddedPtx::text() const {
  if (compression == Compression::kNone) return {stored.begin(), stored.end()};
  std::string text(text_bytes, '\0');
  const size_t expanded =
      compression == Compression::kZstd
          ? expander<size_t(void*, size_t, const void*, size_t)>("libzstd.so.1", "ZSTD_decompress")(
                text.data(), text.size(), stored.data(), stored.size())
          : expander<int(const char*, char*, int, int)>("liblz4.so.1", "LZ4_decompress_safe")(
                stored.data(), text.data(), static_cast<int>(stored.size()), static_cast<int>(text.size()));
  if (expanded != text_bytes) throw InputError("the program's PTX cannot be expanded: build with `nvcc --no-compress`");
  return text;
}

std::vector<EmbeddedPtx> embedded_ptx(const void* image) {
  const char* bytes = &required(static_cast<const char*>(image));
  if (starts_with(bytes, kWrapperMagic)) bytes = read_at<Wrapper>(bytes).fatbin;
  if (starts_with(bytes, kFatbinMagic)) return ptx_of_fatbin(bytes);
  if (starts_with(bytes, kElfMagic)) return {};
  return {plain_ptx(bytes)};
}

std::vector<std::string> kernels_of_cubin(const void* image) {
  if (!starts_with(image, kElfMagic)) return {};
  std::vector<std::string> names;
  ElfImage(image).for_each_function([&](const char* name, const Elf64_Sym& symbol) {
    if ((symbol.st_other & kIsKernel) != 0) names.emplace_back(name);
  });
  return names;
}

}  // namespace fmha::driver
