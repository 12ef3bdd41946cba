#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>

#include "config/hugging_face/attention.hpp"
#include "config/model.hpp"
#include "core/console.hpp"
#include "core/json_text.hpp"
#include "core/text.hpp"

namespace fmha {
namespace hugging_face {
namespace {

constexpr size_t kMaxQuotedBytes = 200;

/// Python writes three numbers that JSON lacks. They become strings, which are refused only under a key that is read.
std::string without_non_finite(std::string_view json) {
  std::string text;
  for (bool in_string = false; !json.empty();) {
    size_t taken = in_string && json.front() == '\\' ? 2 : 1;
    for (const std::string_view word : {"-Infinity", "Infinity", "NaN"})
      if (!in_string && json.starts_with(word)) taken = word.size();
    const std::string_view token = json.substr(0, taken);
    json.remove_prefix(token.size());
    in_string ^= token == "\"";
    if (in_string || token.size() == 1)
      text += token;
    else
      text += fmt::format("\"{}\"", token);
  }
  return text;
}

const JsonNode* find_part(const JsonNode& config, Names names) {
  for (const char* name : names)
    if (const JsonNode* part = config.find(name); part != nullptr && part->kind == JsonNode::Kind::kObject) return part;
  return nullptr;
}

/// The nested configs that describe attention of their own.
std::string other_parts(const JsonNode& config, const JsonNode* except) {
  std::vector<std::string> names;
  for (const JsonNode& member : config.members())
    if (&member != except && member.kind == JsonNode::Kind::kObject && member.key != "attn_config" &&
        (member.key == "vision_config" || std::ranges::any_of(member.children, [](const JsonNode& key) {
           return key.key.ends_with("heads") || key.key == "text_config";
         })))
      names.push_back(member.key);
  return abbreviated(join(names, ", "), kMaxQuotedBytes);
}

class Reader {
 public:
  explicit Reader(const std::string& name) : model_{.name = name} {}

  Model read(const JsonNode& root) {
    const JsonNode* encoder = find_part(root, {"encoder", "encoder_config"});
    const JsonNode* decoder = find_part(root, {"decoder", "decoder_config"});
    const JsonNode* joined = root.find("is_encoder_decoder");
    if (encoder != nullptr && decoder != nullptr && joined != nullptr && joined->setting().is_on()) {
      read_part_keys(root, "");
      Stack first = open(*encoder, ""), second = open(*decoder, "");
      add_encoder_decoder({.stack = &first}, {.stack = &second});
      close(first);
      close(second);
    } else {
      Stack stack = open(root, "");
      add_stack(stack);
      close(stack);
    }
    model_.decodes = !model_.decode_layers.empty();
    return model_;
  }

 private:
  /// Returns the part's model_type. An inner part's dtype counts before that of the part around it.
  std::string read_part_keys(const JsonNode& part, const std::string& outer_type) {
    for (const char* name : {"torch_dtype", "dtype"})
      if (const JsonNode* dtype = part.find(name)) is_fp16_ = dtype->text == "float16";
    if (const JsonNode* classes = part.find("architectures"); classes != nullptr && !classes->children.empty())
      architecture_ = classes->children.front().text;
    const JsonNode* given = part.find("model_type");
    const std::string type = given != nullptr && !given->scalar().empty() ? given->scalar() : outer_type;
    is_prefix_model_ |= type == "paligemma";
    if (const Family* family = find_family(type); family != nullptr && !family->refusal.empty())
      part.fail(fmt::format("'{}' is not read: {}", type, family->refusal));
    return type;
  }

  /// Goes down to the language model, where the part holds one.
  Stack open(const JsonNode& part, const std::string& outer_type) {
    const std::string type = read_part_keys(part, outer_type);
    const JsonNode* text =
        find_part(part, {"thinker_config", "text_config", "llm_config", "language_config", "vlm_config"});
    Stack stack(part, type);
    const std::string others = other_parts(part, text);
    const auto names_heads = [&] {
      return heads_of({.stack = &stack, .prefixes = {"encoder_", "decoder_"}}) != nullptr;
    };
    if (text == nullptr && !names_heads())
      part.fail(others.empty() ? "the key 'num_attention_heads' is missing, so it describes no attention"
                               : fmt::format("it has no heads of its own: save one of its parts ({}) as a file, and "
                                             "pass that",
                                             others));
    if (!others.empty())
      model_.notes.push_back(
          fmt::format("{}: these parts are left out: {}; to run one, save it as a file", part.origin, others));
    return text != nullptr ? open(*text, type) : Stack(part, type);
  }

  void close(Stack& stack) {
    if (!stack.family().role && !stack.type().empty())
      stack.note(fmt::format("the model_type '{}' is not known, so only what its keys say is modelled",
                             abbreviated(stack.type(), kMaxQuotedBytes)));
    for (const std::string& text : stack.notes()) model_.notes.push_back(text);
  }

  static bool looks_like_vision(const LayerKeys& keys) {
    const std::optional<Role> role = keys.stack->family().role;
    return role ? role == Role::kVision : keys.stack->looks_like_vision();
  }

  /// What the keys say counts first, then the family, then the name of the model's class.
  bool is_causal(const LayerKeys& keys) {
    if (const JsonNode* both_ways = keys.find({"use_bidirectional_attention"})) {
      if (both_ways->text == "vision" || is_prefix_model_)
        keys.stack->note(
            "use_bidirectional_attention lets some of the prompt's tokens see later ones, which is not modelled");
      else if (both_ways->text == "all" || both_ways->setting().is_on())
        return false;
    }
    if (const JsonNode* causal = keys.find({"is_causal", "causal"})) return causal->setting().is_on();
    if (keys.is_on("is_decoder")) return true;
    if (const std::optional<Role> role = keys.stack->family().role) return role == Role::kDecoder;
    if (architecture_.ends_with("ForMaskedLM") || looks_like_vision(keys)) return false;
    if (architecture_.ends_with("ForCausalLM") || architecture_.ends_with("LMHeadModel")) return true;
    const bool causal = keys.stack->type().find("bert") == std::string::npos;
    model_.mask_doubt =
        fmt::format("{}: nothing in it tells the mask, so this runs with --mask {}; give --mask {} if {}",
                    keys.stack->part().origin, causal ? "causal" : "none", causal ? "none" : "causal",
                    causal ? "it is an encoder" : "it is a decoder");
    return causal;
  }

  void add_stack(Stack& stack) {
    const LayerKeys keys{.stack = &stack};
    const std::optional<Role> role = stack.family().role;
    if (role ? role == Role::kEncoderDecoder : keys.is_on("is_encoder_decoder")) {
      add_encoder_decoder({.stack = &stack, .prefixes = {"encoder_"}}, {.stack = &stack, .prefixes = {"decoder_"}});
      return;
    }
    const LayerKeys own{.stack = &stack, .prefixes = {role == Role::kDecoder ? "decoder_" : "encoder_"}};
    const LayerKeys& chosen = heads_of(keys) != nullptr ? keys : own;
    add_layers(chosen, is_causal(keys), looks_like_vision(keys) ? image_tokens(keys) : std::nullopt);
  }

  void add_encoder_decoder(const LayerKeys& encoder, const LayerKeys& decoder) {
    // Whisper pads every input to one length, and bounds its output.
    const auto length = [](const LayerKeys& keys, const char* name) {
      return keys.stack->type() == "whisper" ? std::optional(keys.size({name})) : std::nullopt;
    };
    const std::optional<int64_t> sources =
        looks_like_vision(encoder) ? image_tokens(encoder) : length(encoder, "max_source_positions");
    const std::optional<int64_t> targets = length(decoder, "max_target_positions");
    add_layers(encoder, false, sources);
    if (architecture_.ends_with("EncoderModel")) {  // T5 as a text encoder
      heads_of(decoder);                            // so that no note names them
      return;
    }
    add_layers(decoder, true, targets);

    decoder.find({"add_cross_attention"});
    Shape cross = cross_attention(decoder);
    if (sources) cross["sk"] = std::to_string(*sources);
    const Shape decode = cross;
    if (sources) cross["sq"] = std::to_string(targets.value_or(kPrefillTokens));
    add({cross, decode});
  }

  void add_layers(const LayerKeys& keys, bool causal, std::optional<int64_t> tokens) {
    for (Attention& attention : self_attention(keys, causal)) {
      if (tokens) attention.prefill["sk"] = std::to_string(*tokens);
      if (tokens && attention.decode) (*attention.decode)["sk"] = std::to_string(*tokens);
      add(attention);
    }
  }

  void add(const Attention& attention) {
    if (prefills_.insert(attention.prefill).second) model_.layers.push_back(settings_of(attention.prefill));
    if (attention.decode && decodes_.insert(*attention.decode).second)
      model_.decode_layers.push_back(settings_of(*attention.decode));
  }

  Settings settings_of(Shape shape) const {
    if (is_fp16_) shape["dtype"] = "fp16";
    Settings settings;
    for (const auto& [key, value] : shape) settings.add(*find_key(key), {model_.name, {value}});
    return settings;
  }

  Model model_;
  std::set<Shape> prefills_, decodes_;
  std::string architecture_;
  bool is_fp16_ = false;
  bool is_prefix_model_ = false;  ///< it has no mask on its prompt, and a causal one on its answer
};

}  // namespace
}  // namespace hugging_face

Model parse_hugging_face_config(std::string_view bytes, const std::string& source) {
  const JsonNode root = parse_json(hugging_face::without_non_finite(plain_json(bytes, source)), source);
  return hugging_face::Reader(source).read(root);
}

}  // namespace fmha
