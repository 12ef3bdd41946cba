#include "results/json_layout.hpp"

#include <nlohmann/json.hpp>

namespace fmha {
namespace {

using Json = nlohmann::ordered_json;

using StaysOnOneLine = bool (*)(const Json&);

bool is_plain_list(const Json& json) { return json.is_array() && !json.front().is_structured(); }

void indent(std::string& out, const Json& json, size_t depth, StaysOnOneLine stays) {
  if (!json.is_structured() || json.empty() || stays(json)) {
    out += compact_json(json);
    return;
  }
  out += json.is_object() ? '{' : '[';
  for (auto item = json.begin(); item != json.end(); ++item) {
    out.append(item == json.begin() ? "\n" : ",\n").append(2 * (depth + 1), ' ');
    if (json.is_object()) out.append(compact_json(item.key())).append(": ");
    indent(out, *item, depth + 1, stays);
  }
  out.append("\n").append(2 * depth, ' ') += json.is_object() ? '}' : ']';
}

}  // namespace

std::string compact_json(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

std::string indented_json(const Json& json) {
  std::string text;
  indent(text, json, 0, is_plain_list);
  return text += '\n';
}

std::string editable_json(const Json& json) {
  constexpr size_t kMaxLineBytes = 100;
  std::string text;
  indent(text, json, 0, [](const Json& part) {
    return (is_plain_list(part) && part.front().is_number()) || compact_json(part).size() <= kMaxLineBytes;
  });
  return text += '\n';
}

}  // namespace fmha
