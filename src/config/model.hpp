#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/json_node.hpp"
#include "config/settings.hpp"

namespace fmha {

inline constexpr int64_t kPrefillTokens = 4096;

/// The attention of a model: the settings of each kind of layer that it has.
struct Model {
  std::string name;
  std::vector<Settings> layers;
  bool decodes = true;
  bool in_all = true;                   ///< a preset of one format refuses flags that suit the others
  Settings decode;                      ///< what takes the place of each layer's settings in that phase
  std::vector<Settings> decode_layers;  ///< that phase's own kinds of layer; if none, it has those above
  std::vector<std::string> notes;       ///< on how the model differs from these layers
  std::string mask_doubt;               ///< a note for a user who gives no mask
};

/// A file of configs/models, as the build embeds it.
JsonNode model_table(const std::string& name);

const std::vector<Model>& preset_models();

/// Whether this word of --model names a preset, or all of them.
bool is_preset(const std::string& word);

/// The file that any other word names, if it exists: the word itself, or the config.json in that folder.
std::optional<std::string> model_file(const std::string& word);

/// From the text of a Hugging Face config.json. Throws InputError.
Model parse_hugging_face_config(std::string_view bytes, const std::string& source);

/// Where the settings name models, one copy for each model, kind of layer, "tp" and "phase", with the model's values
/// wherever the settings have none. Throws InputError.
std::vector<Settings> apply_models(const Settings& settings);

}  // namespace fmha
