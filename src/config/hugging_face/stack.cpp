#include "config/hugging_face/stack.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/console.hpp"
#include "core/text.hpp"

namespace fmha::hugging_face {
namespace {

bool has_word(const std::string& key, Names words) {
  return std::ranges::any_of(split(key, '_'),
                             [&](const std::string& word) { return std::ranges::count(words, word) > 0; });
}

/// Judged by the words of its name, since new models bring new keys.
bool bears_on_attention(const JsonNode& member) {
  const std::string key = to_lower(member.key);
  if (key.starts_with("position_embedding") && key.ends_with("_type"))
    return member.text.starts_with("relative") || member.text == "alibi";
  if (has_word(key, {"alibi", "sink", "sinks", "relative", "rel"})) return true;
  // These belong to other kinds of layer, or to the steps before and after the attention kernel.
  if (has_word(key, {"dropout", "pdrop",  "drop",           "bias",     "norm",   "layernorm", "output",
                     "out",     "linear", "mamba",          "lm",       "final",  "mlp",       "ffn",
                     "moe",     "expert", "experts",        "rope",     "rotary", "gate",      "gating",
                     "conv",    "fp32",   "implementation", "impl",     "flash",  "mtp",       "loss",
                     "lora",    "token",  "clip",           "parallel", "pruned", "ngram",     "init"}))
    return false;
  return has_word(key,
                  {"attn", "attention", "heads", "kv", "qk", "softmax", "window", "windows", "sliding", "swa", "local",
                   "softcap", "softcapping", "causal", "bidirectional", "blocksparse", "indexer", "mup"}) ||
         key.starts_with("index_") || key.starts_with("sparse_attention") || key.ends_with("head_dim") ||
         key.ends_with("head_size") || key == "sparse_config";
}

bool is_set(const JsonNode& member) {
  if (member.kind != JsonNode::Kind::kScalar) return !member.children.empty();
  return member.text != "false" && member.text != "0" && member.text != "0.0" && member.text != "-1";
}

const JsonNode* find_for_layer(const LayerKeys& keys, const std::string& name) {
  const JsonNode* shared = keys.stack->find(name);
  if (keys.overrides != nullptr) {
    const auto own = std::ranges::find(keys.overrides->members(), name, &JsonNode::key);
    if (own != keys.overrides->members().end()) {
      keys.stack->mark_read(*own);
      return own->kind == JsonNode::Kind::kNull ? nullptr : &*own;
    }
  }
  const JsonNode* list = keys.index ? keys.stack->find(name + "_per_layer") : nullptr;
  if (list == nullptr) return shared;
  if (*keys.index >= list->items().size()) list->fail("has fewer entries than the model has layers");
  return &list->items()[*keys.index];
}

}  // namespace

Stack::Stack(const JsonNode& part, std::string type) : part_(&part), type_(std::move(type)) {
  static const Family kUnknown;
  const Family* known = find_family(type_, looks_like_vision());
  family_ = known != nullptr ? known : &kUnknown;
  for (const JsonNode* member : family_->defaults) members_[member->key] = member;
  for (const JsonNode& member : part.members()) members_[member.key] = &member;
  if (const JsonNode* nested = find("attn_config"))  // DBRX and MPT
    for (const JsonNode& member : nested->members())
      if (member.key != "model_type") members_[member.key] = &member;
  for (const std::string& name : family_->ignored) members_.erase(name);
}

bool Stack::looks_like_vision() const {
  return part_->find("patch_size") != nullptr && part_->find("vocab_size") == nullptr;
}

void Stack::accept_repeat(const std::string& name, const JsonNode& value) {
  const auto found = members_.find(name);
  if (found != members_.end() && found->second->text == value.text) mark_read(*found->second);
}

bool Stack::is_default(const JsonNode& member) const { return std::ranges::count(family_->defaults, &member) > 0; }

const JsonNode* Stack::find(const std::string& name) {
  auto found = members_.end();
  if (const auto own = family_->spellings.find(name); own != family_->spellings.end())
    found = members_.find(own->second);
  if (found == members_.end()) found = members_.find(name);
  if (found == members_.end()) return nullptr;
  mark_read(*found->second);
  return found->second->kind == JsonNode::Kind::kNull ? nullptr : found->second;
}

void Stack::note(const std::string& text) {
  constexpr size_t kMaxNotes = 20;
  if (notes_.size() < kMaxNotes && std::ranges::count(notes_, text) == 0) notes_.push_back(text);
}

std::vector<std::string> Stack::notes() const {
  constexpr size_t kMaxListBytes = 1000;
  std::set<std::string> unread;
  const auto consider = [&](const JsonNode& member) {
    if (!read_.contains(&member) && is_set(member) && bears_on_attention(member) && !member.key.starts_with('_') &&
        !is_default(member))
      unread.insert(member.key);
  };
  for (const auto& [name, member] : members_) consider(*member);
  if (const JsonNode* layers = part_->find("per_layer_config"))
    for (const JsonNode& layer : layers->members())
      for (const JsonNode& member : layer.members()) consider(member);
  // Some configs describe each layer in a list of their own, under a key that says nothing of attention.
  for (const auto& [name, list] : members_)
    for (const JsonNode& item : list->children)
      if (list->kind == JsonNode::Kind::kList && !read_.contains(list) &&
          std::ranges::any_of(item.children, bears_on_attention))
        unread.insert(list->key);

  std::vector<std::string> notes = family_->notes;
  notes.insert(notes.end(), notes_.begin(), notes_.end());
  if (!unread.empty())
    notes.push_back(fmt::format("these keys may bear on attention, and are not modelled: {}",
                                abbreviated(join({unread.begin(), unread.end()}, ", "), kMaxListBytes)));
  for (std::string& text : notes) text = fmt::format("{}: {}", part_->origin, text);
  return notes;
}

const JsonNode* LayerKeys::find(Names names) const {
  const auto first_with = [&](const std::string& prefix) {
    const JsonNode* first = nullptr;
    for (const char* name : names) {
      if (first == nullptr || stack->is_default(*first)) {
        const JsonNode* value = find_for_layer(*this, prefix + name);
        if (value != nullptr && (first == nullptr || !stack->is_default(*value))) first = value;
      } else {
        stack->accept_repeat(prefix + name, *first);
      }
    }
    return first;
  };
  const JsonNode* plain = first_with("");
  for (const std::string& prefix : prefixes)
    if (const JsonNode* value = first_with(prefix)) return value;
  return plain;
}

const JsonNode& LayerKeys::at(Names names) const {
  const JsonNode* value = find(names);
  if (value == nullptr) stack->part().fail(fmt::format("the key '{}' is missing", *names.begin()));
  return *value;
}

bool LayerKeys::is_on(const char* name) const {
  const JsonNode* value = find({name});
  return value != nullptr && value->setting().is_on();
}

}  // namespace fmha::hugging_face
