#pragma once

#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "config/hugging_face/family.hpp"

namespace fmha::hugging_face {

/// The part of a config that describes one stack of layers. It remembers which keys were read, so that the rest can be
/// named.
class Stack {
 public:
  /// `type` is the model_type of the part, or else of the nearest part around it.
  Stack(const JsonNode& part, std::string type);

  const JsonNode& part() const { return *part_; }
  const std::string& type() const { return type_; }
  const Family& family() const { return *family_; }

  /// By its keys alone.
  bool looks_like_vision() const;

  /// The file's value, or else the family's default. A key that is there as null has no value.
  const JsonNode* find(const std::string& name);
  /// Counts the key as read if it only repeats this value.
  void accept_repeat(const std::string& name, const JsonNode& value);
  bool is_default(const JsonNode& member) const;
  void mark_read(const JsonNode& member) { read_.insert(&member); }

  void note(const std::string& text);
  /// Those above, and one that names the keys which seem to bear on attention and were not read.
  std::vector<std::string> notes() const;

 private:
  const JsonNode* part_;
  std::string type_;
  const Family* family_;
  std::map<std::string, const JsonNode*, std::less<>> members_;
  std::set<const JsonNode*> read_;
  std::vector<std::string> notes_;
};

using Names = std::initializer_list<const char*>;

/// A stack's keys as one layer sees them.
struct LayerKeys {
  Stack* stack;
  std::vector<std::string> prefixes;    ///< "swa_", "decoder_": a key that has one counts before the plain key
  std::optional<size_t> index;          ///< into lists such as "num_attention_heads_per_layer"
  const JsonNode* overrides = nullptr;  ///< its entry in "per_layer_config"

  /// The first of these spellings that has a value in the file, or else a default. The others count as read where they
  /// agree with it.
  const JsonNode* find(Names names) const;
  /// Throws InputError if there is none.
  const JsonNode& at(Names names) const;
  int64_t size(Names names) const { return at(names).integer(1); }
  bool is_on(const char* name) const;
  bool is_off(const char* name) const { return find({name}) != nullptr && !is_on(name); }
};

}  // namespace fmha::hugging_face
