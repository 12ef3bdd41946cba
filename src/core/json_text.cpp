#include "core/json_text.hpp"

#include <algorithm>
#include <set>
#include <vector>

#include "core/error.hpp"
#include "core/text.hpp"
#include "core/unicode.hpp"

namespace fmha {
namespace {

/// One pass that blanks what JSON forbids.
class Cleaner {
 public:
  Cleaner(std::string& text, std::string_view source) : text_(text), source_(source) {}

  void run() {
    while (at_ < text_.size()) {
      const std::string_view rest = std::string_view(text_).substr(at_);
      if (rest.starts_with("//") || rest.front() == '#') {
        blank_until(std::min(text_.find_first_of("\r\n", at_), text_.size()));
      } else if (rest.starts_with("/*")) {
        const size_t end = text_.find("*/", at_ + 2);
        if (end == std::string::npos) fail("this comment never ends");
        blank_until(end + 2);
      } else if (trim(rest.substr(0, 1)).empty()) {
        ++at_;
      } else {
        take_token();
      }
    }
  }

 private:
  void take_token() {
    const size_t start = at_++;
    const char letter = text_[start];
    if (letter == '"') skip_string();
    if (letter == '{' || letter == '[') open_scope();
    if (letter == '}' || letter == ']') close_scope();
    if (letter == ':') note_key();
    before_last_ = last_;
    last_ = std::string_view(text_).substr(start, at_ - start);
  }

  void skip_string() {
    while (at_ < text_.size() && text_[at_] != '"') at_ += text_[at_] == '\\' ? 2 : 1;
    at_ = std::min(at_ + 1, text_.size());
  }

  void open_scope() {
    if (keys_.size() == kMaxJsonDepth) fail(fmt::format("nested deeper than the limit of {} levels", kMaxJsonDepth));
    keys_.emplace_back();
  }

  void close_scope() {
    if (last_ == "," && before_last_ != "[" && before_last_ != "{") text_[last_.data() - text_.data()] = ' ';
    if (!keys_.empty()) keys_.pop_back();
  }

  void note_key() {
    if (!keys_.empty() && last_.starts_with('"') && !keys_.back().insert(last_).second)
      fail(fmt::format("the key {} appears twice in one object: keep one", last_));
  }

  void blank_until(size_t end) {
    for (; at_ < end; ++at_)
      if (text_[at_] != '\n') text_[at_] = ' ';
  }

  [[noreturn]] void fail(std::string_view why) const {
    throw InputError("{}: line {}: {}", source_, 1 + std::ranges::count(text_.substr(0, at_), '\n'), why);
  }

  std::string& text_;
  std::string_view source_;
  size_t at_ = 0;
  std::string_view last_;
  std::string_view before_last_;
  std::vector<std::set<std::string_view>> keys_;  ///< of each open object or array
};

}  // namespace

std::string plain_json(std::string_view bytes, std::string_view source) {
  std::string text = to_utf8(bytes);
  if (const size_t nul = text.find('\0'); nul < 4)
    throw InputError("{} is not text that can be read: save it as UTF-8, or as UTF-16 with a byte-order mark", source);
  Cleaner(text, source).run();
  if (trim(text).empty()) throw InputError("{} is empty", source);
  return text;
}

std::string parser_complaint(std::string_view what) {
  constexpr size_t kMaxLength = 300;  // the parser quotes the token, however long
  if (const size_t end = what.find("] "); end != std::string_view::npos) what.remove_prefix(end + 2);
  return printable(what.substr(0, kMaxLength));
}

}  // namespace fmha
