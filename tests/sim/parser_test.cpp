#include "sim/ptx/parser.hpp"

#include <gmock/gmock.h>

#include <bit>

#include "core/error.hpp"

namespace fmha::sim::ptx {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Module module_with(const std::string& body) { return parse(".version 8.8\n.entry k() {\n" + body + "\n}"); }
Statement statement(const std::string& text) { return module_with(text).functions.at("k").statements.at(0); }
Operand operand(const std::string& text) { return statement("op " + text + ";").operands.at(0); }

TEST(Parser, SplitsAMnemonicAtItsDots) {
  const Statement parsed = statement("@!p cp.async.bulk.tensor.2d.shared::cluster.L2::128B [a], [m, {x, y}];");
  EXPECT_EQ(parsed.opcode, "cp");
  EXPECT_THAT(parsed.modifiers, ElementsAre("async", "bulk", "tensor", "2d", "shared::cluster", "L2::128B"));
  EXPECT_TRUE(parsed.guard->negated);
  EXPECT_EQ(parsed.operands.at(1).items.at(1).items.at(1).name, "y");
  EXPECT_EQ(parsed.ptx_line, 3);
}

TEST(Parser, ReadsEveryKindOfNumber) {
  EXPECT_EQ(operand("0x1eU").value, 30);
  EXPECT_EQ(operand("0x1e+2").value, 32);
  EXPECT_EQ(operand("017").value, 15);
  EXPECT_EQ(operand("0b101").value, 5);
  EXPECT_EQ(operand("-1").value, ~uint64_t{0});
  EXPECT_EQ(operand("(1 << 4 | 3) + 2 * WARP_SZ").value, 83);
  EXPECT_EQ(operand("[%rd1+-16]").items.at(0).value, uint64_t{0} - 16);
  EXPECT_EQ(operand("-0f3F800000").literal_bits(kF32), std::bit_cast<uint32_t>(-1.0F));
  EXPECT_EQ(operand("2.5e-1").literal_bits(kF32), std::bit_cast<uint32_t>(0.25F));
  EXPECT_EQ(operand("0f40000000").literal_bits(kF64), std::bit_cast<uint64_t>(2.0));
}

TEST(Parser, ReadsDeclarations) {
  const Module module = parse(
      "\xef\xbb\xbf.version 8.8\r\n.target sm_90a, debug\r\n.extern .shared .align 16 .b8 dynamic[];\r\n"
      ".global .u32 table[2][2] = {{1, 2}, {3, 4}}; /* a\ncomment */\n"
      ".visible .entry k(.param .u64 .ptr .global .align 1 p, .param .align 64 .b8 map[128]) .reqntid 128, 2 {}");
  EXPECT_EQ(module.target, "sm_90a");
  EXPECT_EQ(module.variables.at("dynamic").elements, 0);
  EXPECT_EQ(module.variables.at("table").initializer.at(3).value, 4);
  const Function& kernel = module.functions.at("k");
  EXPECT_EQ(kernel.parameters.at(0).alignment, 8);
  EXPECT_EQ(kernel.parameters.at(1).alignment, 64);
  EXPECT_THAT(kernel.directives.at("reqntid"), ElementsAre(128, 2));
}

TEST(Parser, AnErrorNamesItsLine) {
  const auto fails = [](const std::string& body, const std::string& message) {
    EXPECT_THAT([&] { module_with(body); }, ThrowsMessage<InputError>(HasSubstr(message)));
  };
  fails("add a, b\nret;", "line 4: expected ',' or ';', found 'ret'");
  fails("/* open", "line 3: this comment never ends");
  fails("{", "the text ends");
  fails("op 99999999999999999999;", "line 3: expected an operand");
  fails("op " + std::string(100'000, '{'), "fewer nested brackets");
  fails(std::string(100'000, '{'), "fewer nested braces");
  fails(".shared .b8 s[65536][65536];", "an integer up to");
  EXPECT_THAT(
      [] {
        parse(
            "\x7f"
            "ELF");
      },
      ThrowsMessage<InputError>(HasSubstr("not PTX text")));
}

TEST(SourceMap, SkipsShortWrappersButNotAKernelsOwnFunctions) {
  SourceMap map;
  map.name_file(1, "kernel.cu");
  map.name_file(2, "wrappers.cuh");
  const SourceMap::Position call{1, 90, 1};
  map.add(call, std::nullopt);
  for (int line = 20; line <= 30; ++line) map.add({1, line, 1}, call);
  map.add({2, 8, 1}, SourceMap::Position{1, 30, 1});
  const SourceMap::Id innermost = map.add({2, 3, 1}, SourceMap::Position{2, 8, 1});

  EXPECT_EQ(map.stack(innermost).size(), 4);
  EXPECT_EQ(map.kernel_line(innermost)->file, "kernel.cu");
  EXPECT_EQ(map.kernel_line(innermost)->line, 30);
}

}  // namespace
}  // namespace fmha::sim::ptx
