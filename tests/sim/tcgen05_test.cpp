// The layouts that no compiled kernel of the tests reaches, against the tables of the PTX ISA.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <bit>
#include <functional>

#include "core/number_format.hpp"
#include "sim/descriptors.hpp"
#include "sim/tmem_bench.hpp"

namespace fmha {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Optional;

/// `value(block, row, k)` fills a tile of 256 rows of 16 halves.
Cells run(const std::string& body, const std::function<uint16_t(int, int, int)>& value, uint32_t cta_group = 1) {
  std::vector<uint16_t> tiles(8192);
  for (int i = 0; i < std::ssize(tiles); ++i)
    tiles[i] = value(i / 4096, i % 4096 / 128 * 8 + i / 8 % 8, i / 64 % 2 * 8 + i % 8);
  const auto [outcome, cells] = run_on_tiles(body, std::as_bytes(std::span(tiles)), cta_group, 100);
  EXPECT_THAT(outcome.findings, IsEmpty());
  return cells;
}

uint16_t coordinates(int /*block*/, int row, int k) { return static_cast<uint16_t>(row << 8 | k); }

TEST(TmemStore, EachShapePutsARegisterWhereTheManualSays) {
  const auto stored = [](const std::string& form, const std::string& more = "") {
    return run(
        "mad.lo.u32 %v0, %t, 16, 0; add.u32 %v1, %v0, 1; add.u32 %v2, %v0, 2; add.u32 %v3, %v0, 3;"
        "tcgen05.st.sync.aligned." +
            form + ".b32 [%r2], " + more + "{%v0, %v1, %v2, %v3};",
        coordinates);
  };
  constexpr uint32_t kRegister3OfThread39 = 39 * 16 + 3;  // thread 7 of the second warp
  EXPECT_EQ(stored("32x32b.x4").at(32 + 7, 3), kRegister3OfThread39);
  EXPECT_EQ(stored("16x64b.x4").at(32 + 9, 7), kRegister3OfThread39);
  EXPECT_EQ(stored("16x128b.x2").at(32 + 9, 7), kRegister3OfThread39);
  EXPECT_EQ(stored("16x256b.x1").at(32 + 9, 7), kRegister3OfThread39);
  EXPECT_EQ(stored("16x32bx2.x4", "20, ").at(32 + 7, 23), kRegister3OfThread39 + 16 * 16);
  EXPECT_EQ(stored("32x32b.x4.unpack::16b").at(32 + 7, 6), kRegister3OfThread39);
}

TEST(TmemCopy, RowsGoToLanesAndMayRepeat) {
  const auto copied = [](const std::string& form) {
    return run("@%p1 tcgen05.cp.cta_group::1." + form + " [%r2], %rd1;", coordinates);
  };
  EXPECT_EQ(copied("128x256b").at(100, 7), 100 << 24 | 15 << 16 | 100 << 8 | 14);
  EXPECT_EQ(copied("64x128b.warpx2::02_13").at(100, 0) >> 24, 36);
  EXPECT_EQ(copied("64x128b.warpx2::01_23").at(40, 0) >> 24, 8);
  EXPECT_EQ(copied("32x128b.warpx4").at(100, 0) >> 24, 4);
}

/// Rows 0 to 127 are A and the rest B, such that D[m][n] = 128 m + n, with blocks numbered on through both.
Cells product(const std::string& form, int m, int n, uint32_t cta_group, const std::string& rest = "0") {
  const int a_rows = m / static_cast<int>(cta_group);
  const int b_rows = n / static_cast<int>(cta_group);
  const auto value = [=](int block, int row, int k) {
    const int number = row < 128 ? (k == 0 ? block * a_rows + row : 1) : (k == 0 ? 128 : block * b_rows + row - 128);
    return static_cast<uint16_t>(encode(static_cast<float>(k < 2 ? number : 0), DType::kBf16));
  };
  const std::string mma =
      fmt::format("@%p1 tcgen05.mma.{}.kind::f16 [%r2], %rd1, %rd2, {}, ", form, 0x490 | n / 8 << 17 | m / 16 << 24);
  return run("add.u64 %rd2, %rd1, 256;" + mma + "0;" + mma + rest + ";", value, cta_group);
}

uint32_t expected_bits(float m, float n, float factor = 1) { return std::bit_cast<uint32_t>((128 * m + n) * factor); }

TEST(TmemMma, EachLayoutPutsAnElementWhereTheManualSays) {
  EXPECT_EQ(product("cta_group::1", 128, 64, 1).at(70, 9), expected_bits(70, 9));
  EXPECT_EQ(product("cta_group::1", 64, 64, 1).at(70, 9), expected_bits(38, 9));
  EXPECT_EQ(product("cta_group::2", 256, 64, 2).at(70, 41, 1), expected_bits(198, 41));
  EXPECT_EQ(product("cta_group::2", 128, 128, 2).at(70, 9, 1), expected_bits(70, 73));
  EXPECT_EQ(product("ws.cta_group::1", 64, 128, 1).at(70, 9), expected_bits(6, 73));
  EXPECT_EQ(product("ws.cta_group::1", 32, 128, 1).at(100, 9), expected_bits(4, 105));
}

TEST(TmemMma, ScalesWhatItAddsToAndSparesMaskedLanes) {
  const Cells cells = product("cta_group::1", 128, 64, 1, "{0, 0, 64, 0}, 1, 2");
  EXPECT_EQ(cells.at(70, 9), expected_bits(70, 9));
  EXPECT_EQ(cells.at(71, 9), expected_bits(71, 9, 1.25));
}

TEST(Descriptors, KnownOnesDecode) {
  const sim::MatrixDescriptor matrix{0x4000'4040'0400'0040};
  EXPECT_EQ(std::tuple(matrix.start(), matrix.leading_bytes(), matrix.stride_bytes(), matrix.swizzle_bytes()),
            std::tuple(0x400, 0x4000, 1024, 128));
  EXPECT_EQ(matrix.fault(), std::nullopt);

  const sim::InstructionDescriptor instruction{0x0821'0490};
  EXPECT_EQ(std::tuple(instruction.m(), instruction.n(), instruction.type_b()->name, instruction.b_is_mn_major()),
            std::tuple(128, 128, "bf16", true));
  EXPECT_EQ((sim::InstructionDescriptor{0x0820'0010, sim::MmaKind::kF8f6f4}.type_a()->name), "e4m3");
  EXPECT_THAT(sim::InstructionDescriptor{0x0820'0480}.fault(), Optional(HasSubstr("need an f32 D")));
  EXPECT_THAT(sim::InstructionDescriptor{0x0420'0490}.fault(2), Optional(HasSubstr("M = 64")));
}

TEST(TensorCopy, AGatherTakesFourRows) {
  std::vector<uint32_t> matrix(10 * 8);
  for (uint32_t i = 0; i < matrix.size(); ++i) matrix[i] = i;
  SimBench bench({.arch = 100}, std::as_bytes(std::span(matrix)));
  const TensorMapShape shape{
      .element = TensorMapShape::Element::kU32, .sizes = {8, 10}, .strides_bytes = {32}, .box = {4, 1}};
  bench.device->upload(bench.out + 128, bench.device->encode(shape, bench.in).bytes);
  const Outcome outcome = bench.run_ptx(R"(.shared .align 128 .b8 tile[64]; .shared .u64 b; add.u64 %rd0, %out, 128;
      mbarrier.init.shared.b64 [b], 1; mbarrier.arrive.expect_tx.shared.b64 _, [b], 64;
      cp.async.bulk.tensor.2d.shared::cta.global.tile::gather4.mbarrier::complete_tx::bytes [tile], [%rd0, {4, 7, -1, 2, 7}], [b];
      mbarrier.try_wait.parity.shared.b64 %p0, [b], 0; cp.async.bulk.global.shared::cta.bulk_group [%out], [tile], 64;
      cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;)",
                                        {});
  EXPECT_THAT(outcome.findings, IsEmpty());
  EXPECT_THAT(bench.output(16), ::testing::ElementsAre(60, 61, 62, 63, 0, 0, 0, 0, 20, 21, 22, 23, 60, 61, 62, 63));
}

TEST(LaunchControl, EveryBlockIsLaunchedOrCancelledOnce) {
  constexpr uint32_t kB200Sms = 148;
  SimBench bench({.arch = 100});
  bench.run_ptx(R"(.shared .align 16 .b8 answer[16]; .shared .u64 b; .reg .b128 %q;
      mbarrier.init.shared.b64 [b], 1; mov.u32 %r0, %ctaid.x; mov.u32 %r1, 0;
      WORK: mad.wide.u32 %rd0, %r0, 4, %out; add.u32 %r2, %r1, 1; red.global.add.u32 [%rd0], %r2;
      mbarrier.arrive.expect_tx.shared.b64 _, [b], 16;
      clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128 [answer], [b];
      mbarrier.try_wait.parity.shared.b64 %p0, [b], %r1; add.u32 %r1, %r1, 1; ld.shared.b128 %q, [answer];
      clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 %p0, %q;
      clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 %r0, %q; @%p0 bra WORK;)",
                {.grid = {3 * kB200Sms, 1, 1}, .shared_bytes = 120 << 10});
  // The CTAs that fit the card start, and take the others in turn.
  const std::vector<uint32_t> rounds = bench.output(3 * kB200Sms);
  for (uint32_t i = 0; i < rounds.size(); ++i) ASSERT_EQ(rounds[i], 1 + i / kB200Sms) << i;
}

}  // namespace
}  // namespace fmha
