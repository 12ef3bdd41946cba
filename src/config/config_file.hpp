#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/settings.hpp"

namespace fmha {

struct Config {
  Settings shared;
  std::vector<Settings> cases;
  bool is_builtin = false;

  /// The settings of each cross product, with `flags` on top. A config with no cases is one.
  std::vector<Settings> products(const Settings& flags) const;
  /// The Hugging Face configs that those read.
  std::vector<std::string> model_files(const Settings& flags) const;
};

/// Paths in the text are relative to the folder of `source`. Throws InputError.
Config parse_config(std::string_view bytes, const std::string& source);

/// A file, or else one of the built-in configs by name: "smoke".
Config read_config(const std::string& path_or_name);

struct BuiltinConfig {
  std::string name;
  std::string summary;
  std::string text;
};

std::vector<BuiltinConfig> builtin_configs();

}  // namespace fmha
