#include "sim/ptx/lexer.hpp"

#include <algorithm>
#include <utility>

namespace fmha::sim::ptx {
namespace {

constexpr size_t kLongestQuote = 40;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$'; }
bool is_word_char(char c) { return is_letter(c) || is_digit(c); }

}  // namespace

Lexer::Lexer(std::string_view text) : text_(text) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text_.starts_with(kByteOrderMark)) text_.remove_prefix(kByteOrderMark.size());
  while (text_.ends_with('\0')) text_.remove_suffix(1);
  token_ = scan();
}

Token Lexer::next() { return std::exchange(token_, scan()); }

bool Lexer::accept(std::string_view text) {
  if (!at(text)) return false;
  next();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!accept(text)) throw unexpected(fmt::format("'{}'", text));
}

std::string_view Lexer::expect(Token::Kind kind, std::string_view what) {
  if (!at(kind)) throw unexpected(what);
  return next().text;
}

InputError Lexer::unexpected(std::string_view expected) const {
  if (at(Token::Kind::kEnd)) return InputError("PTX line {}: expected {}, but the text ends", token_.line, expected);
  return InputError("PTX line {}: expected {}, found '{}'", token_.line, expected,
                    token_.text.substr(0, kLongestQuote));
}

void Lexer::skip_space() {
  while (position_ < text_.size()) {
    const std::string_view rest = text_.substr(position_);
    size_t length = 1;
    // The CuTe DSL numbers the lines of an inline asm as if they were lines of the Python file.
    if (rest.starts_with("//") || (in_inline_asm_ && (rest.starts_with(".loc\t") || rest.starts_with(".loc ")))) {
      length = std::min(rest.find('\n'), rest.size());
      if (rest.starts_with("// begin inline asm")) in_inline_asm_ = true;
      if (rest.starts_with("// end inline asm")) in_inline_asm_ = false;
    } else if (rest.starts_with("/*")) {
      const size_t end = rest.find("*/", 2);
      if (end == std::string_view::npos) throw InputError("PTX line {}: this comment never ends", line_);
      length = end + 2;
    } else if (std::string_view(" \t\r\n\f\v").find(rest.front()) == std::string_view::npos) {
      return;
    }
    line_ += static_cast<int>(std::ranges::count(rest.substr(0, length), '\n'));
    position_ += length;
  }
}

void Lexer::scan_word() {
  for (++position_;; ++position_) {
    if (text_.substr(position_).starts_with("::"))
      ++position_;
    else if (!is_word_char(char_at(position_)))
      return;
  }
}

void Lexer::scan_number() {
  const bool decimal = !is_letter(char_at(position_ + 1)) || char_at(position_ + 1) == 'e';
  for (++position_;; ++position_) {
    const char c = char_at(position_);
    const char previous = text_[position_ - 1];
    const bool exponent_sign = decimal && (c == '+' || c == '-') && (previous == 'e' || previous == 'E');
    if (!is_word_char(c) && c != '.' && !exponent_sign) return;
  }
}

std::string_view Lexer::scan_string() {
  const size_t start = ++position_;
  while (char_at(position_) != '"') {
    if (position_ >= text_.size() || text_[position_] == '\n')
      throw InputError("PTX line {}: this string never ends", line_);
    position_ += text_[position_] == '\\' ? 2 : 1;
  }
  return text_.substr(start, position_++ - start);
}

Token Lexer::scan() {
  skip_space();
  if (position_ >= text_.size()) return {.line = line_};

  const size_t start = position_;
  const char first = text_[start];
  if (first == '"') return {Token::Kind::kString, scan_string(), line_};

  Token::Kind kind = Token::Kind::kPunctuation;
  if (is_letter(first) || ((first == '%' || first == '.') && is_word_char(char_at(start + 1)))) {
    kind = first == '.' ? Token::Kind::kDotWord : Token::Kind::kWord;
    scan_word();
  } else if (is_digit(first)) {
    kind = Token::Kind::kNumber;
    scan_number();
  } else if (first > ' ' && first <= '~') {
    const bool shift = (first == '<' || first == '>') && char_at(start + 1) == first;
    position_ += shift ? 2 : 1;
  } else {
    throw InputError("PTX line {}: the byte {:#04x} is not PTX text", line_, static_cast<unsigned char>(first));
  }
  return {kind, text_.substr(start, position_ - start), line_};
}

}  // namespace fmha::sim::ptx
