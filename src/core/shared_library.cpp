#include "core/shared_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include "core/error.hpp"

namespace fmha {

std::optional<SharedLibrary> SharedLibrary::open(const std::vector<std::string>& names,
                                                 const std::vector<std::string>& folders) {
  std::vector<std::string> paths = names;
  for (const std::string& folder : folders)
    for (const std::string& name : names) paths.push_back(fmt::format("{}/{}", folder, name));
  for (const std::string& path : paths)
    if (void* handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL)) return SharedLibrary(handle);
  return std::nullopt;
}

std::string SharedLibrary::path() const {
  link_map* map = nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : "";
}

void* SharedLibrary::address_of(const char* symbol) const {
  if (void* address = dlsym(handle_, symbol)) return address;
  throw EnvironmentError("{} has no {}: install a newer version", path(), symbol);
}

}  // namespace fmha
