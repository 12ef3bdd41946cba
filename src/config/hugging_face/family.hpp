#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "config/json_node.hpp"

namespace fmha::hugging_face {

enum class Role : uint8_t { kDecoder, kEncoder, kVision, kEncoderDecoder };

/// What a model_type's code fixes and its config does not say. configs/models/families.json explains the fields.
struct Family {
  std::optional<Role> role;
  std::vector<const JsonNode*> defaults;
  std::map<std::string, std::string, std::less<>> spellings;
  std::vector<std::string> ignored;
  std::vector<std::string> layer_types;
  std::vector<std::string> sinks;
  std::optional<double> scale_power;
  double scale_factor = 1;
  int64_t window_kv_factor = 1;
  std::optional<int64_t> window_sides;
  int64_t window_own_keys = 0;
  std::optional<int64_t> class_tokens;
  std::vector<std::string> notes;
  std::string refusal;
};

/// Null for a type that the table lacks. A multimodal type stands for its language model, or else for its vision tower.
const Family* find_family(const std::string& model_type, bool is_vision = false);

}  // namespace fmha::hugging_face
