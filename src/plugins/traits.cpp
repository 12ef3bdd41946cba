#include "plugins/traits.hpp"

#include <algorithm>
#include <array>

#include "core/text.hpp"
#include "run/declarations.hpp"

namespace fmha {
namespace {

struct FeatureWord {
  const char* word;
  bool (*is_in)(const Problem&);
};

/// A new field of Problem needs a line here, so that plug-ins written before it are not handed it.
constexpr std::array<FeatureWord, 16> kFeatures{{
    {"bf16", [](const Problem& p) { return p.dtype == DType::kBf16; }},
    {"fp16", [](const Problem& p) { return p.dtype == DType::kFp16; }},
    {"fp8", [](const Problem& p) { return p.dtype == DType::kFp8; }},
    {"gqa", [](const Problem& p) { return p.kv_heads != p.heads; }},
    {"hdv", [](const Problem& p) { return p.hdv != p.hd; }},
    {"causal", [](const Problem& p) { return p.mask == Mask::kCausal; }},
    {"causal-top-left", [](const Problem& p) { return p.mask == Mask::kCausalTopLeft; }},
    {"window", [](const Problem& p) { return p.window.has_value(); }},
    {"softcap", [](const Problem& p) { return p.softcap.has_value(); }},
    {"sinks", [](const Problem& p) { return p.sinks; }},
    {"transposed-v", [](const Problem& p) { return p.v_layout == VLayout::kTransposed; }},
    {"ragged", [](const Problem& p) { return p.is_ragged(); }},
    {"paged", [](const Problem& p) { return p.is_paged(); }},
    {"fp8-cache", [](const Problem& p) { return p.fp8_cache; }},
    {"shared-kv", [](const Problem& p) { return p.shared_kv; }},
    {"topk", [](const Problem& p) { return p.has_lists(); }},
}};

std::vector<JsonNode> one_or_many(const JsonNode& node) {
  return node.kind == JsonNode::Kind::kList ? node.items() : std::vector{node};
}

std::set<std::string> read_features(const JsonNode* list) {
  std::vector<std::string> known(kFeatures.size());
  std::ranges::transform(kFeatures, known.begin(), &FeatureWord::word);
  std::set<std::string> words;
  if (list != nullptr)
    for (const JsonNode& item : one_or_many(*list))
      for (const std::string& word : item.setting().words())
        words.insert(known[item.setting().parse_choice(word, known)]);
  if (!words.contains("fp16") && !words.contains("fp8")) words.insert("bf16");
  return words;
}

/// A default, a list of the values whose first is the default, or an object with both.
Traits::Axis read_axis(const JsonNode& node) {
  if (node.key != replace_all(plain_name(node.key), "-", "_") || node.key.empty())
    node.fail("write the name of a tuning axis in lower case, with underscores");
  if (node.kind == JsonNode::Kind::kScalar) return {node};
  const bool is_object = node.kind == JsonNode::Kind::kObject;
  if (is_object) node.allow_only({"default", "values"});
  const JsonNode& values = is_object ? node.at("values") : node;
  if (values.items().empty()) values.fail("the list of values is empty");
  Traits::Axis axis{is_object ? node.at("default") : values.items().front()};
  for (const JsonNode& value : values.items()) axis.values.push_back(value.integer(0));
  return axis;
}

std::string read_order(const JsonNode& node, std::string_view tensor) {
  std::string order = to_lower(node.scalar());
  if (!std::ranges::is_permutation(order, dimensions_of(tensor)))
    node.fail(fmt::format("expected the letters of '{}' in some order, outermost first", dimensions_of(tensor)));
  return order;
}

Layouts read_layouts(const JsonNode& node) {
  Layouts layouts;
  if (node.kind == JsonNode::Kind::kScalar) {
    for (const char* tensor : {"q", "k", "v", "o"}) layouts[tensor] = read_order(node, tensor);
    return layouts;
  }
  node.allow_only({"q", "k", "v", "o", "lse"});
  for (const JsonNode& member : node.members()) layouts[member.key] = read_order(member, member.key);
  return layouts;
}

LseBase read_lse(const JsonNode& node) {
  if (node.scalar() == "false") return LseBase::kNone;
  return static_cast<LseBase>(node.setting().parse_choice(node.scalar(), {"e", "2", "none"}));
}

}  // namespace

std::vector<std::string> Traits::keys() {
  return {"supports", "requires", "let", "tuning", "layouts", "lse", "declare", "hazards"};
}

Traits Traits::read(const JsonNode& object) {
  Traits traits{.supports = read_features(object.find("supports"))};
  if (const JsonNode* node = object.find("requires")) traits.conditions = one_or_many(*node);
  if (const JsonNode* node = object.find("let")) traits.definitions = node->members();
  if (const JsonNode* node = object.find("tuning"))
    for (const JsonNode& axis : node->members()) traits.tuning[axis.key] = read_axis(axis);
  if (const JsonNode* node = object.find("layouts")) traits.layouts = read_layouts(*node);
  if (const JsonNode* node = object.find("lse")) traits.lse = read_lse(*node);
  if (const JsonNode* node = object.find("declare"); node != nullptr && !node->setting().texts.empty())
    traits.declares = declarations_of(node->setting());
  if (const JsonNode* node = object.find("hazards"))
    traits.is_lenient = node->setting().parse_choice(node->scalar(), {"strict", "lenient"}) == 1;
  return traits;
}

std::set<std::string> Traits::tuning_axes() const {
  std::set<std::string> names;
  for (const auto& [name, axis] : tuning) names.insert(name);
  return names;
}

std::vector<std::string> feature_words_of(const Problem& problem) {
  std::vector<std::string> words;
  for (const FeatureWord& feature : kFeatures)
    if (feature.is_in(problem)) words.emplace_back(feature.word);
  return words;
}

OrUnsupported<Fit> fit(const Traits& traits, const Problem& problem, const Tuning& requested,
                       const DeviceSpec& device) {
  std::vector<std::string> lacking = feature_words_of(problem);
  std::erase_if(lacking, [&](const std::string& word) { return traits.supports.contains(word); });
  if (!lacking.empty()) return unsupported("it does not declare that it supports {}", join(lacking, ", "));
  for (const auto& [name, value] : requested)
    if (!traits.tuning.contains(name)) return unsupported("it has no tuning axis '{}'", name);

  const std::vector<Operand> operands = plugin_operands(problem, traits.layouts);
  Fit fit{.operands = operands, .scope = Scope(problem, operands, device)};
  std::map<std::string, JsonNode> chosen;
  for (const auto& [name, axis] : traits.tuning) {
    JsonNode& expression = chosen[name] = axis.fallback;
    if (is_literal(expression.scalar())) expression.text = std::to_string(expression.integer(0));
    if (const auto asked = requested.find(name); asked != requested.end()) {
      if (!axis.values.empty() && std::ranges::count(axis.values, asked->second) == 0)
        return unsupported("it takes a {} of {}, not {}", name, comma_list(axis.values), asked->second);
      expression.text = std::to_string(asked->second);
    }
    fit.scope.define(name, expression);
  }
  for (const JsonNode& definition : traits.definitions) fit.scope.define(definition.key, definition);
  for (const JsonNode& condition : traits.conditions)
    if (!fit.scope.holds(condition)) return unsupported("it requires {}", condition.text);
  for (const auto& [name, expression] : chosen) fit.tuning[name] = fit.scope.integer(expression);
  return fit;
}

}  // namespace fmha
