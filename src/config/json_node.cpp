#include "config/json_node.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/console.hpp"
#include "core/error.hpp"
#include "core/json_text.hpp"
#include "core/text.hpp"

namespace fmha {
namespace {

using Json = nlohmann::json;

/// Every value below a key holds the path to it.
constexpr size_t kMaxKeyInPath = 120;

bool is_annotation(std::string_view key) {
  return key == "$schema" || key == "$comment" || key == "description" || key == "comment" ||
         key.starts_with("_comment") || key.starts_with("//");
}

JsonNode convert(const Json& json, const std::string& source, const std::string& path) {
  JsonNode node{.origin = path.empty() ? source : fmt::format("{}: {}", source, path)};
  if (json.is_object()) {
    node.kind = JsonNode::Kind::kObject;
    for (auto member = json.begin(); member != json.end(); ++member) {
      if (is_annotation(member.key())) continue;
      node.children.push_back(
          convert(*member, source, (path.empty() ? "" : path + ".") + abbreviated(member.key(), kMaxKeyInPath)));
      node.children.back().key = member.key();
    }
  } else if (json.is_array()) {
    node.kind = JsonNode::Kind::kList;
    for (size_t i = 0; i < json.size(); ++i)
      node.children.push_back(convert(json[i], source, fmt::format("{}[{}]", path, i)));
  } else if (!json.is_null()) {
    node.kind = JsonNode::Kind::kScalar;
    node.text = json.is_string() ? json.get<std::string>() : json.dump();
  }
  return node;
}

}  // namespace

const std::string& JsonNode::scalar() const {
  if (kind != Kind::kScalar) fail("expected a single number or string");
  return text;
}

const std::vector<JsonNode>& JsonNode::items() const {
  if (kind != Kind::kList) fail("expected a list: [...]");
  return children;
}

const std::vector<JsonNode>& JsonNode::members() const {
  if (kind != Kind::kObject) fail("expected an object: {...}");
  return children;
}

Setting JsonNode::setting() const {
  if (kind == Kind::kObject) fail("expected a value or a list of values, not an object");
  if (kind == Kind::kScalar) return {origin, {text}};
  Setting list{origin};
  for (const JsonNode& item : children) list.texts.push_back(item.kind == Kind::kNull ? "auto" : item.scalar());
  return list;
}

const JsonNode* JsonNode::find(std::string_view name) const {
  const auto found = std::ranges::find(members(), name, &JsonNode::key);
  return found == children.end() || found->kind == Kind::kNull ? nullptr : &*found;
}

const JsonNode& JsonNode::at(std::string_view name) const {
  if (const JsonNode* member = find(name)) return *member;
  fail(fmt::format("the key '{}' is missing", name));
}

void JsonNode::allow_only(const std::vector<std::string>& names) const {
  for (const JsonNode& member : members())
    if (std::ranges::find(names, member.key) == names.end()) member.fail("unknown key; " + suggest(member.key, names));
}

void JsonNode::fail(std::string_view why) const { throw InputError("{}: {}", origin, why); }

JsonNode parse_json(std::string_view bytes, const std::string& source) {
  try {
    return convert(Json::parse(plain_json(bytes, source)), source, "");
  } catch (const Json::exception& error) {
    throw InputError("{} is not valid JSON: {}", source, parser_complaint(error.what()));
  }
}

}  // namespace fmha
