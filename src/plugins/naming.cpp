#include "plugins/naming.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "config/kernel_file.hpp"
#include "core/text.hpp"
#include "plugins/library_plugin.hpp"
#include "plugins/manifest_plugin.hpp"
#include "plugins/python_plugin.hpp"
#include "run/lineup.hpp"

namespace fmha {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDefaultFunction = "attention";

bool is_reserved(const std::string& name) {
  const std::string plain = replace_all(to_lower(name), "_", "-");
  return plain == kAutoKernel || plain == "all" || std::ranges::count(builtin_kernels(), plain) > 0 ||
         std::ranges::count(adapters(), plain, &Adapter::name) > 0;
}

/// It holds no folder, so that reports from two checkouts can be compared.
std::string own_name(const KernelFile& file) {
  std::string name = fs::path(file.path).stem();
  if (file.kind == KernelFile::Kind::kManifest) name = name_in_manifest(file.path).value_or(name);
  if (file.kind == KernelFile::Kind::kLibrary) name = name.substr(0, name.find(".so"));
  if (!file.function.empty() && file.function != kDefaultFunction) name += "-" + file.function;
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-'; }, '_');
  return is_reserved(name) || !is_kernel_name(name) ? "my-" + name : name;
}

std::shared_ptr<const Plugin> open(const KernelFile& file, double load_timeout_s) {
  if (file.kind == KernelFile::Kind::kManifest) return manifest_plugin(file.text(), file.path);
  if (file.kind == KernelFile::Kind::kLibrary) return library_plugin(file.text(), file.path, load_timeout_s);
  return python_plugin(file.text(), file.path, file.function, load_timeout_s);
}

class Roster {
 public:
  explicit Roster(double load_timeout_s) : load_timeout_s_(load_timeout_s) {}

  /// The names that a word stands for, or else the word.
  std::vector<std::string> add(const std::string& word, const Setting& origin) {
    if (std::optional<KernelFile> file = KernelFile::parse(word)) return {add_file(std::move(*file), origin)};
    if (word.find_first_of("./") != std::string::npos)
      origin.fail(
          fmt::format("'{}' is not a manifest (.json), a library (.so) or Python (.py:FUNCTION); "
                      "'fmha-bench new DIR' writes a manifest for a CUDA source",
                      word));
    const std::vector<std::string> names = add_adapters(replace_all(to_lower(word), "_", "-"));
    return names.empty() ? std::vector{word} : names;
  }

  Plugins plugins;

 private:
  std::string add_file(KernelFile file, const Setting& origin) {
    if (std::error_code ignored; !fs::is_regular_file(file.path, ignored))
      origin.fail(fmt::format("there is no file {}", file.path));
    if (is_reserved(file.name))
      origin.fail(fmt::format("'{}' is the name of a built-in kernel: choose another", file.name));
    file.path = fs::absolute(file.path).lexically_normal();
    if (file.kind == KernelFile::Kind::kPython && file.function.empty()) file.function = kDefaultFunction;

    std::string name = file.name.empty() ? own_name(file) : file.name;
    if (!plugins.contains(name)) plugins[name] = open(file, load_timeout_s_);
    if (plugins[name]->request() != file.text())
      origin.fail(fmt::format("{} and {} would both be called '{}': name them, as in old=FILE,new=FILE",
                              plugins[name]->request(), file.text(), name));
    return name;
  }

  /// A glob that matches a built-in kernel, as "*" does, brings in no adapter.
  std::vector<std::string> add_adapters(const std::string& pattern) {
    const auto matches = [&](std::string_view name) {
      return fnmatch(pattern.c_str(), std::string(name).c_str(), 0) == 0;
    };
    std::vector<std::string> names;
    if (std::ranges::any_of(builtin_kernels(), matches)) return names;
    for (const Adapter& adapter : adapters())
      if (matches(adapter.name))
        plugins.try_emplace(names.emplace_back(adapter.name), python_plugin(adapter, load_timeout_s_));
    return names;
  }

  double load_timeout_s_;
};

}  // namespace

Plugins take_plugins(std::vector<Product>& products, double load_timeout_s) {
  Roster roster(load_timeout_s);
  for (Product& product : products) {
    std::vector<std::string> names;
    for (const std::string& word : product.kernels.words())
      std::ranges::copy(roster.add(word, product.kernels), std::back_inserter(names));
    product.kernels.texts = std::move(names);
  }
  return roster.plugins;
}

}  // namespace fmha
