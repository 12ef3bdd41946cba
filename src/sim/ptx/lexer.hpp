#pragma once

#include <cstdint>
#include <string_view>

#include "core/error.hpp"

namespace fmha::sim::ptx {

struct Token {
  enum class Kind : uint8_t { kEnd, kWord, kDotWord, kNumber, kString, kPunctuation };

  Kind kind = Kind::kEnd;
  std::string_view text;  ///< a dot word keeps its dot, and a string loses its quotes
  int line = 1;
};

/// Splits PTX text into tokens, with one token of look-ahead. `ld.shared::cta.u32` is a word and two dot words.
class Lexer {
 public:
  explicit Lexer(std::string_view text);

  const Token& peek() const { return token_; }
  bool at(Token::Kind kind) const { return token_.kind == kind; }
  bool at(std::string_view text) const { return token_.kind != Token::Kind::kString && token_.text == text; }

  Token next();
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string_view expect(Token::Kind kind, std::string_view what);

  /// An error at the next token, which is not `expected`.
  InputError unexpected(std::string_view expected) const;

 private:
  void skip_space();
  Token scan();
  void scan_word();
  void scan_number();
  std::string_view scan_string();
  char char_at(size_t position) const { return position < text_.size() ? text_[position] : '\0'; }

  std::string_view text_;
  size_t position_ = 0;
  int line_ = 1;
  bool in_inline_asm_ = false;
  Token token_;
};

}  // namespace fmha::sim::ptx
