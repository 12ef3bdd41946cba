#include "core/unicode.hpp"

#include <rapidjson/encodedstream.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/stringbuffer.h>

namespace fmha {

std::string to_utf8(std::string_view bytes) {
  rapidjson::MemoryStream memory(bytes.data(), bytes.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> input(memory);
  if (input.GetType() == rapidjson::kUTF8) return std::string(bytes.substr(input.HasBOM() ? 3 : 0));
  rapidjson::StringBuffer text;
  while (input.Peek() != 0)
    if (!rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>::Transcode(input, text))
      rapidjson::UTF8<>::Encode(text, U'\ufffd');
  return {text.GetString(), text.GetSize()};
}

std::optional<Character> first_character(std::string_view text) {
  rapidjson::MemoryStream input(text.data(), text.size());
  unsigned code = 0;
  if (!rapidjson::UTF8<>::Decode(input, &code)) return std::nullopt;
  return Character{code, input.Tell()};
}

}  // namespace fmha
