#include "candidates/registry/registry.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "candidates/builtin/candidate.hpp"
#include "candidates/cudnn/candidate.hpp"
#include "candidates/library/candidate.hpp"
#include "candidates/manifest/candidate.hpp"
#include "candidates/python/candidate.hpp"
#include "core/text.hpp"
#include "results/record.hpp"

namespace fmha {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDefaultFunction = "attention";
constexpr std::string_view kAllKernels = "all";

/// The families, then the peer.
std::vector<std::string> builtin_names() {
  std::vector<std::string> names;
  for (const Family& family : families()) names.emplace_back(family.name);
  names.emplace_back(kPeerKernel);
  return names;
}

std::string spelling_of(std::string_view word) { return replace_all(to_lower(word), "_", "-"); }

bool matches(std::string_view glob, std::string_view name) {
  return fnmatch(spelling_of(glob).c_str(), std::string(name).c_str(), 0) == 0;
}

bool is_reserved(const std::string& name) {
  const std::string plain = spelling_of(name);
  return plain == kAutoKernel || plain == kAllKernels || std::ranges::count(builtin_names(), plain) > 0 ||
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

std::shared_ptr<const Candidate> open(const KernelFile& file, double load_timeout_s) {
  if (file.kind == KernelFile::Kind::kManifest) return manifest_candidate(file.text(), file.path);
  if (file.kind == KernelFile::Kind::kLibrary) return library_candidate(file.text(), file.path, load_timeout_s);
  return python_candidate(file.text(), file.path, file.function, load_timeout_s);
}

}  // namespace

Registry::Registry(SourceFiles sources) : sources_(std::make_shared<SourceFiles>(std::move(sources))) {
  for (const Family& family : families()) candidates_.emplace(family.name, builtin_candidate(family, sources_));
  candidates_.emplace(kPeerKernel, cudnn_candidate(std::string(kPeerKernel)));
}

void Registry::add_plugins(std::vector<Product>& products, double load_timeout_s) {
  for (Product& product : products) {
    std::vector<std::string> names;
    for (const std::string& word : product.kernels.words()) {
      if (std::optional<KernelFile> file = KernelFile::parse(word)) {
        names.push_back(add_file(std::move(*file), product.kernels, load_timeout_s));
        continue;
      }
      if (word.find_first_of("./") != std::string::npos)
        product.kernels.fail(
            fmt::format("'{}' is not a manifest (.json), a library (.so) or Python (.py:FUNCTION); "
                        "'fmha-bench new DIR' writes a manifest for a CUDA source",
                        word));
      const std::vector<std::string> added = add_adapters(word, load_timeout_s);
      std::ranges::copy(added.empty() ? std::vector{word} : added, std::back_inserter(names));
    }
    product.kernels.texts = std::move(names);
  }
}

std::string Registry::add_file(KernelFile file, const Setting& origin, double load_timeout_s) {
  if (std::error_code ignored; !fs::is_regular_file(file.path, ignored))
    origin.fail(fmt::format("there is no file {}", file.path));
  if (is_reserved(file.name))
    origin.fail(fmt::format("'{}' is the name of a built-in kernel: choose another", file.name));
  file.path = fs::absolute(file.path).lexically_normal();
  if (file.kind == KernelFile::Kind::kPython && file.function.empty()) file.function = kDefaultFunction;
  std::string name = file.name.empty() ? own_name(file) : file.name;
  if (!candidates_.contains(name)) candidates_.emplace(name, open(file, load_timeout_s));
  if (const std::string& earlier = candidates_.at(name)->request(); earlier != file.text())
    origin.fail(fmt::format("{} and {} would both be called '{}': name them, as in old=FILE,new=FILE", earlier,
                            file.text(), name));
  return name;
}

/// A glob that matches a built-in kernel, as "*" does, brings in no adapter.
std::vector<std::string> Registry::add_adapters(const std::string& word, double load_timeout_s) {
  const auto is_match = [&](std::string_view name) { return matches(word, name); };
  std::vector<std::string> names;
  if (std::ranges::any_of(builtin_names(), is_match)) return names;
  for (const Adapter& adapter : adapters())
    if (is_match(adapter.name))
      candidates_.try_emplace(names.emplace_back(adapter.name), python_candidate(adapter, load_timeout_s));
  return names;
}

std::vector<std::string> Registry::names_matching(const Setting& kernels) const {
  std::vector<std::string> names;
  for (const std::string& word : kernels.words()) {
    if (candidates_.contains(word)) {
      names.push_back(word);
      continue;
    }
    const size_t before = names.size();
    if (spelling_of(word) == kAutoKernel) names.emplace_back(kAutoKernel);
    for (const std::string& name : builtin_names())
      if (spelling_of(word) == kAllKernels || matches(word, name)) names.push_back(name);
    if (names.size() > before) continue;
    std::vector<std::string> known = builtin_names();
    known.insert(known.end(), {std::string(kAutoKernel), std::string(kAllKernels)});
    kernels.fail(fmt::format("no kernel matches '{}'; {}", word, suggest(word, known)));
  }
  return names;
}

std::optional<std::set<std::string>> Registry::tuning_axes_of(const std::string& kernel) const {
  return kernel == kAutoKernel ? family_axes() : candidates_.at(kernel)->tuning_axes().names;
}

void Registry::require_tuning_axis(const std::string& name, const Setting& setting,
                                   const std::vector<Product>& products) const {
  std::set<std::string> known;
  for (const Product& product : products)
    for (const std::string& kernel : names_matching(product.kernels)) {
      // A config with tunings may be run on the peer alone.
      auto axes = kernel == kPeerKernel ? family_axes() : tuning_axes_of(kernel);
      if (!axes) return;
      known.merge(*axes);
    }
  if (known.contains(name)) return;
  setting.fail(fmt::format("no kernel has the tuning axis '{}'; {}", name,
                           known.empty() ? "those named declare none" : suggest(name, {known.begin(), known.end()})));
}

void Registry::require_tuning_axes(const std::vector<Settings>& sources, const std::vector<Product>& products) const {
  std::set<std::string> seen;
  for (const Settings& settings : sources)
    for (const auto& [name, setting] : settings.tuning())
      if (seen.insert(name).second) require_tuning_axis(name, *setting, products);
}

}  // namespace fmha
