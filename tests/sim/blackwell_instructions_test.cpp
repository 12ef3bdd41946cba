// What sm_100 and sm_120 add outside tcgen05, with answers worked from the PTX ISA, and who may run what.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <bit>
#include <numeric>

#include "sim/bench.hpp"
#include "sim/numerics/float_format.hpp"

namespace fmha::blackwell_instructions {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

/// %r0 of each lane after `body`, which finds the lane in %r8, and a tile of the bytes 0, 1, ... 255, 0, ... in `s`.
std::vector<uint32_t> lanes_after(const std::string& body, int arch = 100) {
  std::vector<uint8_t> bytes(512);
  std::iota(bytes.begin(), bytes.end(), 0);
  SimBench bench({.arch = arch, .traces_non_finite = false}, std::as_bytes(std::span(bytes)));
  const Outcome outcome = bench.run_ptx(
      ".shared .align 16 .b8 s[512]; .reg .b8 %b; .reg .b32 %row; mov.u32 %r8, %laneid; mad.wide.u32 %rd0, %r8, 16, "
      "%in;"
      "ld.global.v2.b64 {%rd1, %rd2}, [%rd0]; mov.u32 %row, s; mad.lo.u32 %row, %r8, 16, %row;"
      "st.shared.v2.b64 [%row], {%rd1, %rd2}; bar.sync 0;" +
      body + "; mad.wide.u32 %rd0, %r8, 4, %out; st.global.u32 [%rd0], %r0;");
  EXPECT_THAT(outcome.findings, IsEmpty()) << body;
  return bench.output(32);
}

uint32_t word_after(const std::string& body) { return lanes_after(body)[0]; }
uint32_t half_after(const std::string& body) { return word_after(body + "; cvt.u32.u16 %r0, %h0"); }
uint32_t bits(float value) { return std::bit_cast<uint32_t>(value); }

std::string refusal(const std::string& text, int arch) { return SimBench({.arch = arch}).run_ptx(text).reason; }

TEST(NarrowFormats, EveryCodeComesBackAndMidpointsGoToTheEvenOne) {
  for (const sim::FloatFormat* format : {&sim::kE2m1, &sim::kE2m3, &sim::kE3m2}) {
    const uint32_t sign = 1U << (format->exponent_bits + format->mantissa_bits);
    for (uint32_t code = 0; code < 2 * sign; ++code) EXPECT_EQ(format->encode(format->decode(code)), code);
    for (uint32_t code = 0; code + 1 < sign; ++code)
      EXPECT_EQ(format->encode((format->decode(code) + format->decode(code + 1)) / 2), code + code % 2);
  }
  EXPECT_EQ(std::tuple(sim::kE2m1.decode(7), sim::kE2m3.decode(31), sim::kE3m2.decode(31)), std::tuple(6, 7.5, 28));
}

TEST(Convert, NarrowPairsSaturateAndPutTheFirstSourceHigh) {
  EXPECT_EQ(word_after("cvt.rn.satfinite.e2m1x2.f32 %b, -100.0, 2.5; cvt.u32.u8 %r0, %b"), 0xf4);
  EXPECT_EQ(word_after("cvt.rn.satfinite.relu.e2m1x2.f32 %b, 0fFFC00000, -1.0; cvt.u32.u8 %r0, %b"), 0x70);
  EXPECT_EQ(word_after("cvt.u8.u32 %b, 0xb5; cvt.rn.f16x2.e2m1x2 %r0, %b"), 0xbe00'4200);
  EXPECT_EQ(half_after("cvt.rn.satfinite.e2m3x2.f32 %h0, -0.125, 8.0"), 0x211f);
  EXPECT_EQ(half_after("mov.b32 %r1, 0x4b003c00; cvt.rn.satfinite.e3m2x2.f16x2 %h0, %r1"), 0x1b0c);
  EXPECT_EQ(word_after("mov.b16 %h1, 0x3f01; cvt.rn.f16x2.e3m2x2 %r0, %h1"), 0xcf00'2c00);
}

TEST(Convert, ScalesArePowersOfTwoWithoutASign) {
  EXPECT_EQ(half_after("cvt.rz.ue8m0x2.f32 %h0, 3.0, -0.5"), 0x807e);
  EXPECT_EQ(half_after("cvt.rp.ue8m0x2.f32 %h0, 3.0, 0.0"), 0x8100);
  EXPECT_EQ(half_after("cvt.rp.ue8m0x2.f32 %h0, 0f7F000001, 0f00400001"), 0xff01);
  EXPECT_EQ(half_after("mov.b32 %r1, 0x7f807fc0; cvt.rp.satfinite.ue8m0x2.bf16x2 %h0, %r1"), 0xfeff);
  EXPECT_EQ(word_after("mov.b16 %h1, 0x8000; cvt.rn.bf16x2.ue8m0x2 %r0, %h1"), 0x4000'0040);
  EXPECT_EQ(word_after("mov.b16 %h1, 0xff7f; cvt.rn.bf16x2.ue8m0x2 %r0, %h1"), 0x7fff'3f80);
}

TEST(Convert, StochasticRoundingGoesAwayFromZeroOnACarry) {
  // Each value is a quarter of the last place above 1.
  EXPECT_EQ(word_after("cvt.rs.bf16x2.f32 %r0, 0fBF804000, 0f3F804000, 0xc000bfff"), 0xbf81'3f80);
  EXPECT_EQ(word_after("cvt.rs.f16x2.f32 %r0, 0f3F800800, 0f3F800800, 0x17ff1800"), 0x3c00'3c01);
  EXPECT_EQ(word_after("cvt.rs.satfinite.e4m3x4.f32 %r0, {1.03125, 1.03125, 1.03125, 1.03125}, 0x0003c000"),
            0x3938'3839);
  EXPECT_EQ(half_after("cvt.rs.satfinite.e2m1x4.f32 %h0, {1.125, 1.125, 1.125, 7.0}, 0xc0000003"), 0x2337);
}

TEST(MixedPrecision, WidensAllButTheLastOperand) {
  const std::string start = "mov.b16 %h1, 0x4040; mov.b16 %h2, 0xc000;";  // 3 or 2.125, and -2
  EXPECT_EQ(word_after(start + "fma.rn.f32.bf16 %r0, %h1, %h2, 0.5"), bits(-5.5));
  EXPECT_EQ(word_after(start + "sub.f32.f16 %r0, %h1, 0.5"), bits(1.625));
  EXPECT_EQ(word_after(start + "add.sat.f32.bf16 %r0, %h1, 0.5"), bits(1));
  EXPECT_EQ(word_after(start + "add.rp.f32.bf16 %r0, %h1, 0f00000001"), bits(3) + 1);
}

TEST(Redux, OnFloatsKnowsNanMagnitudesAndZeros) {
  const std::string start =
      "cvt.rn.f32.u32 %r1, %r8; sub.f32 %r1, %r1, 20.0; setp.eq.u32 %p0, %r8, 31; @%p0 mov.b32 %r1, 0f7FC00000;";
  EXPECT_EQ(word_after(start + "redux.sync.max.f32 %r0, %r1, -1"), bits(10));
  EXPECT_EQ(word_after(start + "redux.sync.max.abs.f32 %r0, %r1, -1"), bits(20));
  EXPECT_EQ(word_after(start + "redux.sync.min.NaN.f32 %r0, %r1, -1"), 0x7fff'ffff);
  EXPECT_EQ(word_after(start + "shl.b32 %r2, 1, %r8; redux.sync.min.abs.f32 %r0, %r1, %r2"), bits(20));
  EXPECT_EQ(word_after("shl.b32 %r1, %r8, 31; redux.sync.min.f32 %r0, %r1, -1"), bits(-0.0F));
}

TEST(ByteMatrices, MoveAsCutlassLaysThemOut) {
  // Lane 6 has rows 8 to 11 of column 1, and of column 9.
  EXPECT_EQ(lanes_after("ldmatrix.sync.aligned.m16n16.x1.trans.shared.b8 {%r0, %r1}, [%row]")[6], 0xb1a1'9181);
  EXPECT_EQ(lanes_after("ldmatrix.sync.aligned.m16n16.x2.trans.shared.b8 {%r1, %r2, %r3, %r0}, [%row]")[6],
            0xb9a9'9989);
  // Here it has elements 8 to 11 of row 1, whose bytes are 0x10, 0x11, ...
  EXPECT_EQ(lanes_after("ldmatrix.sync.aligned.m8n16.x1.shared.b8x16.b4x16_p64 {%r0}, [%row]")[6], 0x0105'0104);
  EXPECT_EQ(lanes_after("ldmatrix.sync.aligned.m8n16.x1.shared.b8x16.b6x16_p32 {%r0}, [%row]")[6], 0x0601'1c16);
  // Lane l stores the bytes 4 l to 4 l + 3. Columns 8 to 11 of row 5 come from lanes 2, 6, 10 and 14.
  EXPECT_EQ(
      lanes_after(
          "mad.lo.u32 %r1, %r8, 0x04040404, 0x03020100; stmatrix.sync.aligned.m16n8.x1.trans.shared.b8 [%row], {%r1};"
          "bar.sync 0; ld.shared.u32 %r0, [%row+8]")[5],
      0x3b2b'1b0b);
}

TEST(BulkStores, FillWithZerosAndMaskBytes) {
  const std::vector<uint32_t> filled = lanes_after(
      "setp.eq.u32 %p0, %r8, 1; @%p0 st.bulk.weak.shared::cta [%row], 24, 0; bar.sync 0; ld.shared.u32 %r0, [%row+8]");
  EXPECT_THAT(std::span(filled).first(3), ElementsAre(0x0b0a'0908, 0, 0x2b2a'2928));
  EXPECT_THAT(refusal(".shared .align 8 .b8 s[16]; st.bulk.shared::cta [s], 24, 0;", 100), HasSubstr("out-of-bounds"));
  EXPECT_EQ(
      word_after("fence.proxy.async; bar.sync 0; setp.eq.u32 %p0, %r8, 0; mov.b16 %h0, 0x0050;"
                 "@%p0 cp.async.bulk.global.shared::cta.bulk_group.cp_mask [%out+256], [s], 32, %h0;"
                 "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; bar.sync 0; ld.global.u32 %r0, [%out+276]"),
      0x0016'0014);
}

/// Loads the box at `column` of a row of 256 narrow elements, whose bytes count up, and then runs `rest` on it in `s`.
std::pair<Outcome, std::vector<uint32_t>> after_packed_load(TensorMapShape::Element element, int bytes, int column,
                                                            const std::string& rest) {
  std::vector<uint8_t> row(256);
  std::iota(row.begin(), row.end(), 0);
  SimBench bench({.arch = 100}, std::as_bytes(std::span(row)));
  const TensorMapShape shape{.element = element, .sizes = {256}, .box = {128}};
  bench.device->upload(bench.out + 256, bench.device->encode(shape, bench.in).bytes);
  bench.device->upload(bench.out + 384, bench.device->encode(shape, bench.out).bytes);
  const Outcome outcome = bench.run_ptx(
      fmt::format(".shared .align 128 .b8 s[128]; .shared .u64 b; add.u64 %rd0, %out, 256; add.u64 %rd1, %out, 384;"
                  "mbarrier.init.shared.b64 [b], 1; mbarrier.arrive.expect_tx.shared.b64 _, [b], {};"
                  "cp.async.bulk.tensor.1d.shared::cta.global.mbarrier::complete_tx::bytes [s], [%rd0, {{{}}}], [b];"
                  "WAIT: mbarrier.try_wait.parity.shared.b64 %p0, [b], 0; @!%p0 bra WAIT; {}",
                  bytes, column, rest),
      {});
  return {outcome, bench.output(3)};
}

TEST(PackedTensorMaps, PadEachSixteenElementsAndCountOnlyTheirBytes) {
  using enum TensorMapShape::Element;
  const auto word_at = [](TensorMapShape::Element element, int bytes, int offset) {
    const auto [outcome, words] = after_packed_load(
        element, bytes, 128, fmt::format("ld.shared.u32 %r0, [s+{}]; st.global.u32 [%out], %r0;", offset));
    return outcome.findings.empty() ? fmt::format("{:#x}", words[0]) : outcome.findings[0].kind;
  };
  EXPECT_EQ(word_at(kU4, 64, 20), "0x57565554");
  EXPECT_EQ(word_at(kU4Padded, 64, 20), "0x4f4e4d4c");
  EXPECT_EQ(word_at(kU6Padded, 96, 24), "0x77767574");
  EXPECT_EQ(word_at(kU4Padded, 64, 24), "uninitialized");
  EXPECT_THAT(after_packed_load(kU4Padded, 64, 32, "").first.reason, HasSubstr("multiple of 128"));
}

TEST(PackedTensorMaps, StoreSixBitsOfEachByte) {
  using enum TensorMapShape::Element;
  const std::string store =
      "mov.u32 %r0, s; add.u32 %r1, %r0, 128; FILL: st.shared.u32 [%r0], 0xc4c3c2c1; add.u32 %r0, %r0, 4; setp.lt.u32 "
      "%p0, %r0, %r1;"
      "@%p0 bra FILL; fence.proxy.async; cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%rd1, {0}], [s];"
      "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;";
  EXPECT_THAT(after_packed_load(kU6Padded, 96, 0, store).second, ElementsAre(0x8110'3081, 0x3081'1030, 0x1030'8110));
  EXPECT_THAT(after_packed_load(kU4Padded, 64, 0, store).first.reason, HasSubstr("can only load"));
}

/// Row 9, column 3 of an sm_120 MMA whose A and B repeat one word. Each thread's scales are `scales` plus its lane.
float scaled_product(const std::string& form, uint32_t a, uint32_t b, uint32_t scales = 0,
                     const std::string& selectors = "") {
  return std::bit_cast<float>(lanes_after(
      fmt::format("mov.b32 %r4, {}; mov.b32 %r5, {}; mad.lo.u32 %r6, %r8, 0x01010101, {}; mma.sync.aligned.row.col.{} "
                  "{{%r1, %r2, %r3, %r0}}, {{%r4, %r4, %r4, %r4}}, {{%r5, %r5}}, {{0.0, 0.0, 0.0, 1.0}}{}",
                  a, b, scales, form, selectors),
      120)[5]);
}

TEST(Sm120Mma, TakesNarrowOperandsAndTheScalesOfSelectedThreads) {
  // The e2m1 1.5 in the middle of its byte, and the e3m2 14.
  EXPECT_EQ(scaled_product("m16n8k32.kind::f8f6f4.f32.e2m1.e3m2.f32", 0x0c0c'0c0c, 0x1b1b'1b1b), 32 * 21 + 1);
  // Lane 7 gives 2^(107 + 7 - 127) for A, and lane 14 gives 2^(127 + 14 - 127) for B.
  EXPECT_EQ(scaled_product("m16n8k32.kind::mxf8f6f4.block_scale.scale_vec::1X.f32.e4m3.e4m3.f32.ue8m0", 0x3838'3838,
                           0x4040'4040, 0x7f00'6b00, ", %r6, {1, 1}, %r6, {3, 2}"),
            32 * 2 * 2 + 1);
  // Lanes 5 and 12 make the scales of the two blocks 1 and 4 for A, and 1 and 2 for B.
  EXPECT_EQ(scaled_product("m16n8k64.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0", 0x2222'2222, 0x5555'5555,
                           0x7473'7c7a, ", %r6, {0, 0}, %r6, {2, 0}"),
            32 * 3 * (1 + 8) + 1);
  // As ue4m3, lane 5 has 1, 2, 4 and 8, and lane 13 twice those.
  EXPECT_EQ(scaled_product("m16n8k64.kind::mxf4nvf4.block_scale.scale_vec::4X.f32.e2m1.e2m1.f32.ue4m3", 0x2222'2222,
                           0x5555'5555, 0x4b43'3b33, ", %r6, {0, 0}, %r6, {0, 1}"),
            16 * 3 * (2 + 8 + 32 + 128) + 1);
}

TEST(Architectures, RefuseWhatTheyLack) {
  const std::vector<std::pair<std::string, std::vector<int>>> lacking{
      {"cvt.rn.bf16x2.ue8m0x2 %r0, %h0;", {90}},
      {"add.f32.bf16 %r0, %h0, %r0;", {90}},
      {"add.f32x2 %rd0, %rd0, %rd0;", {90}},
      {"max.f32 %r0, %r0, %r0, %r0;", {90}},
      {"cvt.rn.f16x2.e4m3x2 %r0, %h0;", {80}},
      {"st.bulk [%rd0], 0, 0;", {90}},
      {"ldmatrix.sync.aligned.m16n16.x1.trans.b8 {%r0, %r1}, [%rd0];", {90}},
      {"cvt.rs.bf16x2.f32 %r0, %r0, %r0, %r0;", {90, 120}},
      {"redux.sync.max.f32 %r0, %r0, -1;", {90, 120}},
      {"tcgen05.fence::before_thread_sync;", {90, 120}},
      {"wgmma.fence.sync.aligned;", {100, 103, 120}},
      {"mma.sync.aligned.m16n8k32.row.col.kind::f8f6f4.f16.e2m1.e2m1.f16 {%r0, %r1}, {%r0, %r0, %r0, %r0}, {%r0, %r0}, "
       "{%r0, %r1};",
       {90, 100, 103}}};
  for (const auto& [text, archs] : lacking)
    for (const int arch : archs)
      EXPECT_THAT(refusal(text, arch), HasSubstr(fmt::format("sm_{} does not have it", arch))) << text;
}

Outcome run_module(const std::string& target, const std::string& text, int arch, uint32_t threads = 32) {
  return SimBench({.arch = arch})
      .run({.entry = "k",
            .ptx =
                ".version 8.8 .target " + target + " .address_size 64 .entry k(.param .u64 a, .param .u64 b) " + text},
           {.block = {threads, 1, 1}});
}

TEST(Architectures, RunPtxOfTheirFamilyButNotOfAnOlderMember) {
  EXPECT_EQ(run_module("sm_100f", "{}", 103).reason, "");
  EXPECT_EQ(run_module("sm_100", "{}", 120).reason, "");
  EXPECT_THROW(run_module("sm_100a", "{}", 103), InputError);
  EXPECT_THROW(run_module("sm_100f", "{}", 120), InputError);
}

TEST(Refusal, ListsAllThatTheModuleHasWithItsLines) {
  EXPECT_THAT(
      run_module("sm_90", "{\nfrob;\nret;\nwobble.b32;\nfrob;\n}\n.entry other() {\nst.bulk [0], 0, 0;\n}", 90).reason,
      AllOf(HasSubstr("k.ptx:2: the simulator cannot execute frob"), HasSubstr("frob at k.ptx:5 (it is not modelled)"),
            HasSubstr("wobble.b32 at k.ptx:4"), HasSubstr("st.bulk at k.ptx:8 (sm_90 does not have it)")));
}

TEST(Refusal, NamesTheModeAndNotTheOperandsThatComeWithIt) {
  EXPECT_THAT(
      refusal("cp.async.bulk.tensor.3d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes.L2::cache_hint "
              "[%r0], [%rd0, {0, 0, 0}], [%r0], {%h0}, %rd1;",
              90),
      HasSubstr("its .im2col is not modelled"));
  EXPECT_THAT(refusal("wgmma.mma_async.sp.sync.aligned.m64n8k32.f32.f16.f16 {%r0, %r1, %r2, %r3}, %rd0, %rd1, %r4, 0, "
                      "1, 1, 1, 0, 0;",
                      90),
              HasSubstr("its .sp is not modelled"));
}

TEST(Setmaxnreg, MustGoInItsDirection) {
  const auto reason = [](const std::string& directives, const std::string& first, const std::string& second) {
    return run_module("sm_90a",
                      fmt::format("{} {{ setmaxnreg.sync.aligned.u32.{}; setmaxnreg.sync.aligned.u32.{}; }}",
                                  directives, first, second),
                      90, 128)
        .reason;
  };
  EXPECT_EQ(reason(".maxnreg 128", "dec 40", "inc 128"), "");
  EXPECT_THAT(reason(".maxnreg 128", "inc 40", "inc 128"),
              HasSubstr("to 40 registers in a warp that has 128: use .dec"));
  EXPECT_THAT(reason(".maxnreg 128", "dec 40", "dec 128"), HasSubstr("use .inc"));
  // ptxas launches with no more than the largest count, and drops the instruction where it cannot know the count.
  EXPECT_EQ(reason(".maxntid 128 .minnctapersm 1", "inc 232", "dec 40"), "");
  EXPECT_EQ(reason("", "inc 40", "inc 128"), "");
}

}  // namespace
}  // namespace fmha::blackwell_instructions
