#include "core/text.hpp"

#include <gmock/gmock.h>

namespace fmha {
namespace {

TEST(Text, SplitKeepsEmptyPartsAndJoinUndoesIt) {
  EXPECT_THAT(split("a,,b,", ','), testing::ElementsAre("a", "", "b", ""));
  EXPECT_EQ(join(split(",a,,b,", ','), ","), ",a,,b,");
}

TEST(Text, SuggestsOnlyANameThatIsClose) {
  const std::vector<std::string> names{"heads", "kv-heads", "hd"};
  EXPECT_EQ(suggest("haeds", names), "did you mean 'heads'?");
  EXPECT_EQ(suggest("KV_HEAD", names), "did you mean 'kv-heads'?");
  EXPECT_EQ(suggest("temperature", names), "expected one of: heads, kv-heads, hd");
}

TEST(Text, QuotesWhatAShellWouldRead) {
  EXPECT_EQ(shell_quote("sim:sm90"), "sim:sm90");
  EXPECT_EQ(shell_quote(""), "''");
  EXPECT_EQ(shell_quote("it's $HOME"), R"('it'\''s $HOME')");
}

TEST(Text, PrintableKeepsUnicodeAndDropsControlsAndBrokenBytes) {
  EXPECT_EQ(printable("Q·Kᵀ 😀"), "Q·Kᵀ 😀");
  EXPECT_EQ(printable("a\nb\x1b[0m"), "a b?[0m");
  EXPECT_EQ(printable("\xff\xc0\xaf\xed\xa0\x80\xe2\x82"), "????????");
}

TEST(Text, PrintableLinesKeepTheirShapeButGiveNoCommands) {
  EXPECT_EQ(printable_lines("a::b\tc\r\n\n  x ## y"), "a::b\tc\n\n  x ## y");
  EXPECT_EQ(printable_lines("::error::a\n \t::stop-commands::b\nc\r::d"), ": :error::a\n \t: :stop-commands::b\nc ::d");
  EXPECT_EQ(printable_lines("a ##[error]b ##vso[task.complete]\x1b]0;\a\xc2\x9b"),
            "a ## [error]b ## vso[task.complete]?]0;???");
}

TEST(Text, FormatsBytesInBinaryUnits) {
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(1.5 * (1 << 30)), "1.5 GiB");
}

}  // namespace
}  // namespace fmha
