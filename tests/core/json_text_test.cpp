#include "core/json_text.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "core/error.hpp"
#include "core/text.hpp"

namespace fmha {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(PlainJson, BlanksCommentsAndTrailingCommasInPlace) {
  EXPECT_EQ(plain_json("[1, // one\n 2, /* , */ ]", "f"), "[1,       \n 2          ]");
  EXPECT_EQ(plain_json(R"({"a": "// \",]",})", "f"), R"({"a": "// \",]" })");
  EXPECT_EQ(plain_json("[,]", "f"), "[,]");
}

TEST(PlainJson, DecodesByteOrderMarksAndUtf16) {
  EXPECT_EQ(plain_json("\xef\xbb\xbf{}", "f"), "{}");
  EXPECT_EQ(plain_json("\xff\xfe\"\0\xe9\0\x3d\xd8\x00\xde\"\0"s, "f"), "\"é😀\"");
  EXPECT_EQ(plain_json("\0{\0}"s, "f"), "{}");
}

TEST(PlainJson, DecodesUtf16InEitherOrderWithOrWithoutAMark) {
  for (const std::u16string mark : {u"", u"\ufeff"})
    for (const std::u16string start : {u"", u"\r\n", u"// 注\n", u"# 注\n"})
      for (const int high_byte : {0, 1}) {
        std::string bytes;
        for (const char16_t unit : mark + start + u"{\"注\": \"é😀\"}")
          for (const int byte : {0, 1}) bytes += static_cast<char>(byte == high_byte ? unit >> 8 : unit);
        EXPECT_EQ(trim(plain_json(bytes, "f")), R"({"注": "é😀"})");
      }
}

TEST(PlainJson, ACommentMayBeInAnyEncoding) { EXPECT_EQ(trim(plain_json("// caf\xe9\n[1]", "f")), "[1]"); }

TEST(PlainJson, RefusesAKeyTwiceInOneObjectOnly) {
  EXPECT_NO_THROW(plain_json(R"({"a": {"a": 1}, "b": [{"a": 1}, {"a": 2}]})", "f"));
  EXPECT_THAT([] { plain_json("{\"a\": {},\n\"a\": 2}", "f"); },
              ThrowsMessage<InputError>(HasSubstr("f: line 2: the key \"a\"")));
}

TEST(PlainJson, RefusesDeepNesting) {
  EXPECT_THAT([] { plain_json(std::string(1'000'000, '['), "f"); }, ThrowsMessage<InputError>(HasSubstr("32 levels")));
}

TEST(PlainJson, CleaningTwiceChangesNothing) {
  constexpr std::string_view kAlphabet = "{}[]\",:/*\\\n a1";
  std::mt19937 random(1);
  int accepted = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    std::string text(1 + random() % 12, ' ');
    for (char& letter : text) letter = kAlphabet[random() % kAlphabet.size()];
    if (std::ranges::count(text, ',') > 1) continue;
    try {
      const std::string once = plain_json(text, "f");
      ASSERT_EQ(once.size(), text.size()) << text;
      ASSERT_EQ(plain_json(once, "f"), once) << text;
      ++accepted;
    } catch (const InputError& error) {
      ASSERT_THAT(error.what(), testing::StartsWith("f")) << text;
    }
  }
  EXPECT_GT(accepted, 3000);
}

}  // namespace
}  // namespace fmha
