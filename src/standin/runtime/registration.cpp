// What nvcc's host code calls to register its kernels and variables. Their modules are loaded on first use.
#include <map>
#include <mutex>

#include "standin/runtime/runtime.hpp"

namespace fmha::cudart {
namespace {

/// The device code of one source file.
struct Binary {
  const void* image = nullptr;
  CUlibrary library = nullptr;
};

struct Symbol {
  Binary* binary = nullptr;
  const char* name = nullptr;
};

struct Registry {
  std::mutex mutex;
  std::map<const void*, Symbol> symbols;  ///< by their addresses on the host
};

/// Never destroyed: libraries unregister from their own static destructors.
Registry& registry() {
  static Registry& made = *new Registry;
  return made;
}

void add_symbol(void** binary, const void* host, const char* name) {
  const std::scoped_lock lock(registry().mutex);
  registry().symbols[host] = {reinterpret_cast<Binary*>(binary), name};
}

/// Calls `find(library, name)` for a registered symbol, and `otherwise()` for any other address.
template <class Find, class Otherwise>
CUresult with_symbol(const void* host, const Find& find, const Otherwise& otherwise) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().symbols.find(host);
  if (found == registry().symbols.end()) return otherwise();
  const auto [binary, name] = found->second;
  const CUresult result = binary->library != nullptr ? CUDA_SUCCESS
                                                     : cuLibraryLoadData(&binary->library, binary->image, nullptr,
                                                                         nullptr, 0, nullptr, nullptr, 0);
  return result == CUDA_SUCCESS ? find(binary->library, name) : result;
}

}  // namespace

CUresult find_function(CUfunction* function, const void* kernel) {
  return with_symbol(
      kernel,
      [&](CUlibrary library, const char* name) {
        return cuLibraryGetKernel(reinterpret_cast<CUkernel*>(function), library, name);
      },
      [&] { return cuKernelGetFunction(function, static_cast<CUkernel>(const_cast<void*>(kernel))); });
}

CUresult find_variable(CUdeviceptr* address, size_t* bytes, const void* symbol) {
  return with_symbol(
      symbol, [&](CUlibrary library, const char* name) { return cuLibraryGetGlobal(address, bytes, library, name); },
      [] { return fmhaFail(static_cast<CUresult>(cudaErrorInvalidSymbol), "that is no device variable"); });
}

}  // namespace fmha::cudart

using namespace fmha::cudart;

extern "C" {

void** __cudaRegisterFatBinary(void* wrapper) {
  fmhaExpectImage(wrapper);
  return reinterpret_cast<void**>(new Binary{wrapper});
}
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
char __cudaInitModule(void**) { return 1; }

void __cudaRegisterFunction(void** binary, const char* host, char*, const char* name, int, uint3*, uint3*, dim3*, dim3*,
                            int*) {
  add_symbol(binary, host, name);
}
void __cudaRegisterVar(void** binary, char* host, char*, const char* name, int, size_t, int, int) {
  add_symbol(binary, host, name);
}

}  // extern "C"
