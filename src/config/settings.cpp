#include "config/settings.hpp"

#include <algorithm>
#include <ranges>

#include <fmt/core.h>

#include "core/console.hpp"
#include "core/text.hpp"
#include "core/timing.hpp"

namespace fmha {
namespace {

constexpr int64_t kKeysPerKvTile = 128;

void insert_once(SettingMap& map, const std::string& name, const Setting& setting) {
  const auto [earlier, is_new] = map.emplace(name, std::make_shared<Setting>(setting));
  if (!is_new) setting.fail(fmt::format("'{}' is also set by {}: keep one", name, earlier->second->origin));
}

/// "16,384" is a list, as "64,128" is. Where it would be a round size as one number, the user may have meant that.
void note_thousands(const Setting& setting) {
  constexpr size_t kGroupDigits = 3;
  for (const std::string& text : setting.texts) {
    const std::vector<std::string> groups = split(trim(text), ',');
    const std::string digits = join(groups, "");
    if (groups.size() < 2 || groups.size() > 3 || groups[0].empty() || groups[0].size() > kGroupDigits ||
        digits.find_first_not_of("0123456789") != std::string::npos ||
        std::ranges::any_of(groups | std::views::drop(1),
                            [](const std::string& group) { return group.size() != kGroupDigits || group[0] == '0'; }))
      continue;
    if (const int64_t size = std::stoll(digits); size % (size < 16'000 ? 256 : 1024) == 0)
      note_once(fmt::format("{}: '{}' is a list of {} values; for the one number, write {}", setting.origin, text,
                            groups.size(), digits));
  }
}

Setting keys_of_tiles(const Setting& tiles) {
  Setting sk{tiles.origin};
  for (const int64_t count : tiles.integers()) sk.texts.push_back(std::to_string(count * kKeysPerKvTile));
  return sk;
}

Setting masks_of_switch(const Setting& causal) {
  Setting mask{causal.origin};
  for (const std::string& word : causal.words()) mask.texts.emplace_back(causal.parse_switch(word) ? "causal" : "none");
  return mask;
}

}  // namespace

void Settings::add(const Key& key, const Setting& setting) {
  if (key.value_name == "LIST") note_thousands(setting);
  if (key.name == "kv-tiles") {
    insert_once(values_, "sk", keys_of_tiles(setting));
  } else if (key.name == "seqlen") {
    insert_once(values_, "sk", setting);
    insert_once(values_, "sq", {setting.origin, {"sk"}});
  } else if (key.name == "causal") {
    insert_once(values_, "mask", masks_of_switch(setting));
  } else if (key.name == "load") {
    for (const std::string& text : setting.texts)
      insert_once(values_, enum_named<Duty>(to_lower(text)) ? "duty" : "load", {setting.origin, {text}});
  } else if (key.name == "tuning") {
    for (const std::string& text : setting.texts) {
      const std::vector<std::string> sides = split(text, '=');
      if (sides.size() != 2) setting.fail(fmt::format("'{}' is not NAME=LIST, such as stages=2,3", text));
      add_tuning(sides[0], {fmt::format("{} {}", setting.origin, sides[0]), {sides[1]}});
    }
  } else if (has_own_flag(key.name)) {
    add_tuning(key.name, setting);
  } else {
    insert_once(values_, key.name, setting);
  }
}

void Settings::add_tuning(std::string_view name, const Setting& setting) {
  insert_once(tuning_, replace_all(plain_name(name), "-", "_"), setting);
}

Settings Settings::overridden_by(const Settings& other) const {
  Settings merged = other;
  merged.values_.insert(values_.begin(), values_.end());
  merged.tuning_.insert(tuning_.begin(), tuning_.end());
  return merged;
}

const Setting* Settings::find(std::string_view name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? nullptr : found->second.get();
}

size_t Settings::bytes() const {
  size_t total = 0;
  for (const SettingMap* map : {&values_, &tuning_})
    for (const auto& [name, setting] : *map)
      for (const std::string& text : setting->texts) total += text.size() + 1;
  return total;
}

}  // namespace fmha
