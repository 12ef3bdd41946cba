#include "config/model.hpp"

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <set>
#include <utility>

#include "config/json_node.hpp"
#include "core/console.hpp"
#include "core/embedded.hpp"
#include "core/error.hpp"
#include "core/file.hpp"
#include "core/text.hpp"

namespace fmha {

const EmbeddedFiles& embedded_models();

namespace {

Settings settings_from(const std::string& origin, std::initializer_list<std::pair<const char*, std::string>> values) {
  Settings settings;
  for (const auto& [name, value] : values) settings.add(*find_key(name), {origin, {value}});
  return settings;
}

Settings config_keys_of(const JsonNode& object) {
  Settings settings;
  for (const JsonNode& member : object.members())
    if (member.key != "layers" && member.key != "decodes" && member.key != "decode" && member.key != "in_all")
      settings.add(*find_key(member.key), member.setting());
  return settings;
}

Model read_preset(const JsonNode& entry) {
  const Settings shared = settings_from(entry.origin, {{"mask", "causal"}}).overridden_by(config_keys_of(entry));
  const auto holds = [&](const char* key) { return entry.find(key) == nullptr || entry.at(key).setting().is_on(); };
  Model model{.name = entry.key, .decodes = holds("decodes"), .in_all = holds("in_all")};
  if (const JsonNode* decode = entry.find("decode")) model.decode = config_keys_of(*decode);
  if (const JsonNode* layers = entry.find("layers"))
    for (const JsonNode& layer : layers->items()) model.layers.push_back(shared.overridden_by(config_keys_of(layer)));
  else
    model.layers.push_back(shared);
  return model;
}

std::vector<Model> models_named(const std::string& word, const Setting& setting) {
  if (to_lower(word) == "all") {
    std::vector<Model> models = preset_models();
    std::erase_if(models, [](const Model& model) { return !model.in_all; });
    return models;
  }
  std::vector<std::string> names;
  for (const Model& model : preset_models()) {
    if (model.name == replace_all(to_lower(word), "_", "-")) return {model};
    names.push_back(model.name);
  }
  std::error_code ignored;
  if (!word.ends_with(".json") && !std::filesystem::exists(word, ignored))
    setting.fail(fmt::format("'{}' is neither a preset nor the path of a config.json; {}", word, suggest(word, names)));
  const std::string path = std::filesystem::is_directory(word, ignored) ? word + "/config.json" : word;
  return {parse_hugging_face_config(read_file(path, kMaxConfigBytes), path)};
}

/// With more GPUs than KV heads, each has a copy of one.
bool divide_among(int64_t gpus, int64_t heads, int64_t kv_heads) {
  return heads % gpus == 0 && (kv_heads % gpus == 0 || gpus % kv_heads == 0);
}

std::vector<int64_t> possible_gpu_counts(int64_t heads, int64_t kv_heads) {
  constexpr int64_t kMaxListed = 128;
  std::vector<int64_t> counts;
  for (int64_t gpus = 1; gpus <= kMaxListed; ++gpus)
    if (divide_among(gpus, heads, kv_heads)) counts.push_back(gpus);
  return counts;
}

/// One GPU's heads. A model that has a KV head for each head keeps that under any --heads.
Settings share_of(const Settings& layer, int64_t gpus, const Setting& tp, const std::string& model) {
  const int64_t heads = layer.find("heads")->integer(1);
  const int64_t kv_heads = layer.find("kv-heads") != nullptr ? layer.find("kv-heads")->integer(1) : heads;
  if (!divide_among(gpus, heads, kv_heads))
    tp.fail(fmt::format("the {} heads and {} KV heads of {} do not divide among {} GPUs; they do among {}", heads,
                        kv_heads, model, gpus, comma_list(possible_gpu_counts(heads, kv_heads))));
  const std::string kv_share = kv_heads == heads ? "heads" : std::to_string(std::max<int64_t>(kv_heads / gpus, 1));
  return layer.overridden_by(
      settings_from("the model " + model, {{"heads", std::to_string(heads / gpus)}, {"kv-heads", kv_share}}));
}

/// "seqlen" sets both sizes, but a decode step has its one query however long the sequence is.
Settings for_decode(const Settings& given) {
  const Setting* sq = given.find("sq");
  const Setting* sk = given.find("sk");
  const bool from_seqlen = sq != nullptr && sk != nullptr && sq->origin == sk->origin;
  return from_seqlen ? given.overridden_by(settings_from(sq->origin, {{"sq", "1"}})) : given;
}

/// One kind of layer in one phase.
struct Step {
  Settings layer;  ///< at its usual sizes
  bool is_decode;
};

/// Of each phase that was asked for and that the model has.
std::vector<Step> steps_of(const Model& model, const Setting& phase) {
  const std::string origin = "the model " + model.name;
  const Settings prefill = settings_from(origin, {{"sk", std::to_string(kPrefillTokens)}, {"sq", "sk"}});
  const Settings decode = settings_from(origin, {{"sk", "8192"}, {"sq", "1"}, {"batch", "16"}});
  std::vector<Step> steps;
  std::set<bool> seen;
  for (const std::string& word : phase.words()) {
    const bool is_decode = phase.parse_choice(word, {"prefill", "decode"}) == 1;
    if (!seen.insert(is_decode).second || (is_decode && !model.decodes)) continue;
    for (const Settings& layer : is_decode && !model.decode_layers.empty() ? model.decode_layers : model.layers)
      steps.push_back(
          {is_decode ? decode.overridden_by(layer).overridden_by(model.decode) : prefill.overridden_by(layer),
           is_decode});
  }
  return steps;
}

}  // namespace

JsonNode model_table(const std::string& name) {
  const std::string path = "models/" + name;
  return parse_json(embedded_models().at(path), path);
}

const std::vector<Model>& preset_models() {
  static const std::vector<Model> kModels = [] {
    const JsonNode root = model_table("presets.json");
    std::vector<Model> models(root.members().size());
    std::ranges::transform(root.members(), models.begin(), read_preset);
    return models;
  }();
  return kModels;
}

bool is_preset(const std::string& word) {
  const std::string name = replace_all(to_lower(word), "_", "-");
  return name == "all" || std::ranges::count(preset_models(), name, &Model::name) > 0;
}

std::optional<std::string> model_file(const std::string& word) {
  std::error_code ignored;
  const std::string path = std::filesystem::is_directory(word, ignored) ? word + "/config.json" : word;
  return !is_preset(word) && std::filesystem::exists(path, ignored) ? std::optional(path) : std::nullopt;
}

std::vector<Settings> apply_models(const Settings& settings) {
  const Setting* names = settings.find("model");
  const auto modifier = [&](const char* key, const char* fallback) {
    const Setting* given = settings.find(key);
    if (given != nullptr && names == nullptr) given->fail("needs --model; 'list models' shows them");
    return given != nullptr ? *given : Setting{fmt::format("--{}", key), {fallback}};
  };
  const Setting tp = modifier("tp", "1");
  const Setting phase = modifier("phase", "prefill,decode");
  if (names == nullptr) return {settings};

  // Counted first, since the settings of each combination take room.
  const std::vector<int64_t> gpu_counts = tp.integers();
  std::vector<std::pair<std::string, std::vector<Step>>> models;
  size_t combinations = 0;
  for (const std::string& word : names->words()) {
    const size_t before = combinations;
    for (const Model& model : models_named(word, *names)) {
      std::ranges::for_each(model.notes, note_once);
      if (settings.find("mask") == nullptr) note_once(model.mask_doubt);
      combinations += models.emplace_back(model.name, steps_of(model, phase)).second.size() * gpu_counts.size();
      if (combinations > size_t{kMaxResults})
        names->fail(
            fmt::format("with their layers, phases and values of --tp, these are more than {} cases: name fewer",
                        size_t{kMaxResults}));
    }
    if (combinations == before) phase.fail(fmt::format("this tool has only the prefill of {}", word));
  }

  std::vector<Settings> all;
  for (const auto& [name, steps] : models)
    for (const int64_t gpus : gpu_counts)
      for (const auto& [layer, is_decode] : steps)
        all.push_back(share_of(layer, gpus, tp, name).overridden_by(is_decode ? for_decode(settings) : settings));
  return all;
}

}  // namespace fmha
