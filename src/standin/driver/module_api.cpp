// Modules and libraries, and finding kernels and variables in them.
#include <algorithm>

#include "core/file.hpp"
#include "core/text.hpp"
#include "standin/driver/card.hpp"

using namespace fmha;
using namespace fmha::driver;

namespace {

template <class Handle>
CUresult load_image(Handle* module, const void* image) {
  return call([&](Card& card) { card.modules.add(module, std::make_shared<Module>(card, image)); });
}

template <class Handle>
CUresult load_file(Handle* module, const char* path) {
  try {
    return load_image(module, read_file(&required(path)).c_str());
  } catch (const Error& error) {
    return fmhaFail(CUDA_ERROR_FILE_NOT_FOUND, error.what());
  }
}

CUresult unload(const void* module) {
  return call_always([&](Card& card) {
    for (const auto& [name, kernel] : card.modules.at(module)->handles) card.kernels.remove(kernel);
    card.modules.remove(module);
  });
}

template <class Handle>
Handle kernel_named(Card& card, const void* module_handle, const std::string& name) {
  const std::shared_ptr<Module>& module = card.modules.at(module_handle);
  if (!module->handles.contains(name)) {
    // The names in a fat binary of machine code are not known, so such a kernel is refused only when it is launched.
    const std::vector<std::string> names = module->kernel_names();
    if ((module->has_ptx() || !names.empty()) && std::ranges::count(names, name) == 0)
      throw DriverError(CUDA_ERROR_NOT_FOUND, "the module has no kernel '{}'; {}", name, suggest(name, names));
    card.kernels.add(&module->handles[name], std::make_shared<Kernel>(card, module, name));
  }
  return static_cast<Handle>(const_cast<void*>(module->handles.at(name)));
}

template <class Handle>
CUresult find_kernel(Handle* kernel, const void* module, const char* name) {
  return call([&](Card& card) { give(kernel, kernel_named<Handle>(card, module, &required(name))); });
}

template <class Handle>
CUresult list_kernels(Handle* kernels, unsigned room, const void* module) {
  return call([&](Card& card) {
    const std::vector<std::string> names = card.modules.at(module)->kernel_names();
    for (size_t i = 0; i < std::min<size_t>(room, names.size()); ++i)
      give(kernels + i, kernel_named<Handle>(card, module, names[i]));
  });
}

CUresult count_kernels(unsigned* count, const void* module) {
  return call([&](Card& card) { give(count, card.modules.at(module)->kernel_names().size()); });
}

CUresult find_variable(CUdeviceptr* address, size_t* bytes, const void* module, const char* name) {
  return call([&](Card& card) {
    const sim::GlobalAddresses& globals = card.modules.at(module)->loaded().globals;
    const auto found = globals.find(&required(name));
    if (found == globals.end()) throw DriverError(CUDA_ERROR_NOT_FOUND, "the PTX has no variable '{}'", name);
    offer(address, found->second);
    offer(bytes, card.device().memory().bytes_from(found->second));
  });
}

template <class Handle>
CUresult module_of(Handle* module, const void* kernel) {
  return call([&](Card& card) { give(module, reinterpret_cast<Handle>(&card.kernels.at(kernel)->module())); });
}

CUresult name_of_kernel(const char** name, const void* kernel) {
  return call([&](Card& card) { give(name, card.kernels.at(kernel)->name().c_str()); });
}

}  // namespace

extern "C" {

CUresult cuModuleLoad(CUmodule* module, const char* path) { return load_file(module, path); }
CUresult cuModuleLoadData(CUmodule* module, const void* image) { return load_image(module, image); }
CUresult cuModuleLoadFatBinary(CUmodule* module, const void* image) { return load_image(module, image); }
CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned, CUjit_option*, void**) {
  return load_image(module, image);
}
CUresult cuModuleUnload(CUmodule module) { return unload(module); }
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return find_kernel(function, module, name);
}
CUresult cuModuleGetFunctionCount(unsigned* count, CUmodule module) { return count_kernels(count, module); }
CUresult cuModuleEnumerateFunctions(CUfunction* functions, unsigned room, CUmodule module) {
  return list_kernels(functions, room, module);
}
CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* bytes, CUmodule module, const char* name) {
  return find_variable(address, bytes, module, name);
}
CUresult cuModuleGetLoadingMode(CUmoduleLoadingMode* mode) {
  return call([&](Card&) { give(mode, CU_MODULE_LAZY_LOADING); });
}
CUresult cuFuncGetModule(CUmodule* module, CUfunction function) { return module_of(module, function); }
CUresult cuFuncGetName(const char** name, CUfunction function) { return name_of_kernel(name, function); }

CUresult cuLibraryLoadData(CUlibrary* library, const void* image, CUjit_option*, void**, unsigned, CUlibraryOption*,
                           void**, unsigned) {
  return load_image(library, image);
}
CUresult cuLibraryLoadFromFile(CUlibrary* library, const char* path, CUjit_option*, void**, unsigned, CUlibraryOption*,
                               void**, unsigned) {
  return load_file(library, path);
}
CUresult cuLibraryUnload(CUlibrary library) { return unload(library); }
CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  return find_kernel(kernel, library, name);
}
CUresult cuLibraryGetKernelCount(unsigned* count, CUlibrary library) { return count_kernels(count, library); }
CUresult cuLibraryEnumerateKernels(CUkernel* kernels, unsigned room, CUlibrary library) {
  return list_kernels(kernels, room, library);
}
CUresult cuLibraryGetGlobal(CUdeviceptr* address, size_t* bytes, CUlibrary library, const char* name) {
  return find_variable(address, bytes, library, name);
}
CUresult cuLibraryGetModule(CUmodule* module, CUlibrary library) {
  return call([&](Card& card) { give(module, reinterpret_cast<CUmodule>(card.modules.at(library).get())); });
}
CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  return call([&](Card& card) { give(function, reinterpret_cast<CUfunction>(card.kernels.at(kernel).get())); });
}
CUresult cuKernelGetLibrary(CUlibrary* library, CUkernel kernel) { return module_of(library, kernel); }
CUresult cuKernelGetName(const char** name, CUkernel kernel) { return name_of_kernel(name, kernel); }

}  // extern "C"
