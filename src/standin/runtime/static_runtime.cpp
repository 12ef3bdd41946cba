// By default nvcc links NVIDIA's runtime into a program or a library, and that runtime needs private interfaces of
// NVIDIA's driver. So, in memory, each of its entry points is overwritten with a jump to the stand-in's.
#ifdef __x86_64__

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdint>

#include "standin/driver/elf_image.hpp"

namespace fmha::cudart {
namespace {

/// The runtime's functions start on multiples of this, so even the shortest has room for the jump.
constexpr size_t kFunctionAlignment = 16;

void write_jump(uintptr_t from, const void* to) {
  std::array<uint8_t, 12> code{0x48, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xe0};  // mov rax, imm64; jmp rax
  std::memcpy(&code[2], static_cast<const void*>(&to), sizeof to);
  // NOLINTBEGIN(performance-no-int-to-ptr)
  void* const page = reinterpret_cast<void*>(from - from % getpagesize());
  const size_t bytes = from % getpagesize() + code.size();
  if (mprotect(page, bytes, PROT_READ | PROT_WRITE) != 0) return;
  std::memcpy(reinterpret_cast<void*>(from), code.data(), code.size());
  // NOLINTEND(performance-no-int-to-ptr)
  mprotect(page, bytes, PROT_READ | PROT_EXEC);
}

void redirect_entry_points(const driver::ElfImage& image, uintptr_t load_bias) {
  if (!image.has_section(".nvFatBinSegment")) return;
  bool has_runtime = false;
  image.for_each_function([&](const char* name, const Elf64_Sym&) {
    has_runtime = has_runtime || std::strcmp(name, "__cudaRegisterFatBinary") == 0;
  });
  if (!has_runtime) return;
  void* const stand_in = dlopen("libfmha_cudart.so", RTLD_LAZY | RTLD_NOLOAD);
  image.for_each_function([&](const char* name, const Elf64_Sym& symbol) {
    const bool is_of_runtime =
        std::string_view(name).starts_with("cuda") || std::string_view(name).starts_with("__cuda");
    if (!is_of_runtime || (symbol.st_size < kFunctionAlignment && symbol.st_value % kFunctionAlignment != 0)) return;
    if (const void* ours = dlsym(stand_in, name)) write_jump(load_bias + symbol.st_value, ours);
  });
  dlerror();  // a name that was not found must not show in the program's next call
}

void redirect_file(const link_map& object) {
  const int file = open(*object.l_name != '\0' ? object.l_name : "/proc/self/exe", O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  const auto size = static_cast<size_t>(lseek(file, 0, SEEK_END));
  void* const bytes = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  close(file);
  if (bytes == MAP_FAILED) return;
  if (const driver::ElfImage image(bytes); image.has_sections_within(size)) redirect_entry_points(image, object.l_addr);
  munmap(bytes, size);
}

}  // namespace
}  // namespace fmha::cudart

/// Every program and library calls this hook of gprof's just before its constructors, which register its kernels. The
/// C++ library may not have started yet. What cannot be redirected is refused later, by `cuGetExportTable`.
extern "C" void __gmon_start__() {
  Dl_info symbol{};
  link_map* caller = nullptr;
  if (dladdr1(__builtin_return_address(0), &symbol, reinterpret_cast<void**>(&caller), RTLD_DL_LINKMAP) != 0)
    fmha::cudart::redirect_file(*caller);
}

#endif
