#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "config/keys.hpp"
#include "core/setting.hpp"

namespace fmha {

/// Thousands of cases may share one long list, so copies of the map share their settings.
using SettingMap = std::map<std::string, std::shared_ptr<const Setting>, std::less<>>;

/// What one source says: the flags, a config's shared keys, or one of its cases. Shorthands are spelled out as they
/// are added, so that "kv-tiles" in one source overrides "sk" in another.
class Settings {
 public:
  /// Throws InputError if this source has already set the same thing.
  void add(const Key& key, const Setting& setting);
  void add_tuning(std::string_view name, const Setting& setting);

  /// These settings, except where `other` has its own.
  Settings overridden_by(const Settings& other) const;

  /// By a key's own name. Null if it is not set.
  const Setting* find(std::string_view name) const;
  /// By the tuning parameter's name: "tile_m".
  const SettingMap& tuning() const { return tuning_; }
  /// Of all their texts.
  size_t bytes() const;

 private:
  SettingMap values_;
  SettingMap tuning_;
};

}  // namespace fmha
