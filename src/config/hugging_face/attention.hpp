#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "config/hugging_face/layers.hpp"

namespace fmha::hugging_face {

/// One attention problem, as the values of this tool's own keys.
using Shape = std::map<std::string, std::string>;

/// One kind of layer in each phase.
struct Attention {
  Shape prefill;
  std::optional<Shape> decode;
};

/// Null if the stack names no heads.
const JsonNode* heads_of(const LayerKeys& keys);

/// The attention of each of a stack's layers to its own tokens.
std::vector<Attention> self_attention(const LayerKeys& keys, bool is_causal);

/// A decoder's attention to the encoder's tokens.
Shape cross_attention(LayerKeys keys);

/// Nothing where the input decides it.
std::optional<int64_t> image_tokens(const LayerKeys& keys);

}  // namespace fmha::hugging_face
