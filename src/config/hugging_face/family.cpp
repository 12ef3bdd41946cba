#include "config/hugging_face/family.hpp"

#include "config/model.hpp"
#include "core/text.hpp"

namespace fmha::hugging_face {
namespace {

void add_fact(Family& family, const JsonNode& fact) {
  const Setting value = fact.kind == JsonNode::Kind::kObject ? Setting{} : fact.setting();
  if (fact.key == "role")
    family.role =
        static_cast<Role>(value.parse_choice(fact.scalar(), {"decoder", "encoder", "vision", "encoder-decoder"}));
  else if (fact.key == "defaults")
    for (const JsonNode& member : fact.members()) family.defaults.push_back(&member);
  else if (fact.key == "spellings")
    for (const JsonNode& member : fact.members()) family.spellings[member.key] = member.scalar();
  else if (fact.key == "ignored")
    family.ignored.insert(family.ignored.end(), value.texts.begin(), value.texts.end());
  else if (fact.key == "layer_types")
    family.layer_types = value.texts;
  else if (fact.key == "sinks")
    family.sinks = value.texts;
  else if (fact.key == "scale_power")
    family.scale_power = value.parse_number(fact.scalar());
  else if (fact.key == "scale_factor")
    family.scale_factor = value.parse_number(fact.scalar());
  else if (fact.key == "window_kv_factor")
    family.window_kv_factor = fact.integer(1);
  else if (fact.key == "window_sides")
    family.window_sides = fact.integer(1, 2);
  else if (fact.key == "window_own_keys")
    family.window_own_keys = fact.integer(0, 1);
  else if (fact.key == "class_tokens")
    family.class_tokens = fact.integer(0);
  else if (fact.key == "note")
    family.notes.push_back(fact.scalar());
  else if (fact.key == "refusal")
    family.refusal = fact.scalar();
  else if (fact.key != "types")
    fact.fail("unknown key");
}

}  // namespace

const Family* find_family(const std::string& model_type, bool is_vision) {
  static const JsonNode kRules = model_table("families.json");
  static const std::map<std::string, Family> kFamilies = [] {
    std::map<std::string, Family> families;
    for (const JsonNode& rule : kRules.items())
      for (const JsonNode& type : rule.at("types").items())
        for (const JsonNode& fact : rule.members()) add_fact(families[type.scalar()], fact);
    return families;
  }();
  const std::string part = is_vision ? "_vision" : "_text";
  for (const std::string& suffix : {std::string(), part, part + "_model"})
    if (const auto found = kFamilies.find(model_type + suffix); found != kFamilies.end()) return &found->second;
  return nullptr;
}

}  // namespace fmha::hugging_face
