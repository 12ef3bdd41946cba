#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "config/hugging_face/stack.hpp"

namespace fmha::hugging_face {

/// Which keys a layer's queries see.
enum class Reach : uint8_t { kFull, kWindow, kChunk, kIndexed };

struct Layer {
  Reach reach;
  LayerKeys keys;
};

/// The stack's attention layers, those without a window first. A layer type that cannot be run as it is gets a note.
std::vector<Layer> layers_of(const LayerKeys& keys);

/// Null if it is switched off or infinite.
const JsonNode* window_of(const LayerKeys& keys);

}  // namespace fmha::hugging_face
