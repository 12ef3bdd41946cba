#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "candidates/candidate.hpp"
#include "config/expand.hpp"
#include "config/kernel_file.hpp"

namespace fmha {

/// Every candidate of one command, by name: the built-in families, cuDNN, and the plug-ins that the command names.
class Registry {
 public:
  /// The families are compiled from `sources`.
  explicit Registry(SourceFiles sources = embedded_sources());

  /// Adds the users' files and the adapters among the products' kernels, which from now on go by their names there.
  /// No plug-in's code runs. Throws InputError, or EnvironmentError if Python is needed and missing.
  void add_plugins(std::vector<Product>& products, double load_timeout_s);

  const Candidates& candidates() const { return candidates_; }
  const SourceFiles& sources() const { return *sources_; }

  /// The names that these names and globs stand for. "auto" stays as it is. Throws InputError.
  std::vector<std::string> names_matching(const Setting& kernels) const;

  /// Those that a sweep passes on to this kernel, which may be "auto". Unknown for a plug-in that is broken.
  std::optional<std::set<std::string>> tuning_axes_of(const std::string& kernel) const;
  /// Throws InputError, with the nearest name, if no kernel that the products may run has this tuning axis.
  void require_tuning_axis(const std::string& name, const Setting& setting, const std::vector<Product>& products) const;
  /// The same for each that the sources set.
  void require_tuning_axes(const std::vector<Settings>& sources, const std::vector<Product>& products) const;

 private:
  std::string add_file(KernelFile file, const Setting& origin, double load_timeout_s);
  std::vector<std::string> add_adapters(const std::string& word, double load_timeout_s);

  std::shared_ptr<const SourceFiles> sources_;
  Candidates candidates_;
};

}  // namespace fmha
