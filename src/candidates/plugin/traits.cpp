#include "candidates/plugin/traits.hpp"

#include <algorithm>
#include <array>

#include "candidates/declarations.hpp"
#include "core/text.hpp"

namespace fmha {
namespace {

std::vector<JsonNode> one_or_many(const JsonNode& node) {
  return node.kind == JsonNode::Kind::kList ? node.items() : std::vector{node};
}

Features read_features(const JsonNode* list) {
  const std::vector<std::string> known = Features::all().words();
  Features features;
  if (list != nullptr)
    for (const JsonNode& item : one_or_many(*list))
      for (const std::string& word : item.setting().words())
        features.add(known[item.setting().parse_choice(word, known)]);
  return features;
}

bool has_any_of(const Features& listed, const Features& some) { return !(some - (some - listed)).empty(); }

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

std::string read_order(const JsonNode& node, const TensorKind& tensor) {
  std::string order = to_lower(node.scalar());
  if (!std::ranges::is_permutation(order, tensor.letters))
    node.fail(fmt::format("expected the letters of '{}' in some order, outermost first", tensor.letters));
  return order;
}

/// One order stands for every tensor that has columns.
Layouts read_layouts(const JsonNode& node) {
  Layouts layouts;
  std::vector<std::string> names;
  for (const TensorKind& tensor : backward_pass().tensors) {
    if (tensor.letters.empty()) continue;
    const std::string& name = names.emplace_back(tensor.name);
    if (node.kind == JsonNode::Kind::kScalar && tensor.letters.ends_with('d')) layouts[name] = read_order(node, tensor);
  }
  if (node.kind == JsonNode::Kind::kScalar) return layouts;
  node.allow_only(names);
  for (const JsonNode& member : node.members())
    layouts[member.key] = read_order(member, backward_pass().tensor(member.key));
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
  if (!has_any_of(traits.supports, {"bf16", "fp16", "fp8", "mxfp8"})) {
    traits.takes_plain_caches = !has_any_of(traits.supports, packed_features() + Features{"nvfp4"});
    traits.supports.add("bf16");
  }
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

OrUnsupported<Fit> fit(const Traits& traits, const Problem& problem, const Tuning& requested,
                       const DeviceSpec& device) {
  if (!traits.takes_plain_caches && !problem.has_block_scales())
    return unsupported("it takes only caches with block scales; for plain ones too, add their type to `supports`");
  for (const auto& [name, value] : requested)
    if (!traits.tuning.contains(name)) return unsupported("it has no tuning axis '{}'", name);

  const std::vector<TensorSpec> tensors = tensors_in_layouts(problem, traits.layouts);
  constexpr int64_t kMaxMaskBytes = int64_t{1} << 31;
  if (const auto mask = std::ranges::find(tensors, "mask", &TensorSpec::name);
      mask != tensors.end() && mask->bytes() > kMaxMaskBytes)
    return unsupported("a plug-in gets a byte for each pair of a mask, and this one would be over {}",
                       format_bytes(kMaxMaskBytes));
  Fit fit{.tensors = tensors, .scope = Scope(problem, tensors, device)};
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
