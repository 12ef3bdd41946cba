// The narrow, scaled, integer and sparse forms of tcgen05, on operands so small that the answers can be worked by hand.
#include <gmock/gmock.h>

#include <bit>
#include <cmath>

#include "sim/descriptors.hpp"
#include "sim/tmem_bench.hpp"

namespace fmha::tcgen05_kinds {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;

// The tile's first 128 rows are A, at %rd1. B is at %rd2, and rows for scales or metadata at %rd3 and %rd4.
constexpr int kB = 128;
constexpr int kFirstSide = 192;
constexpr int kSecondSide = 224;
constexpr uint32_t kOne = 127;  // as a ue8m0

/// 256 rows of 32 bytes for each of two blocks. A row that is deeper goes on in the row 8 below.
class Tile {
 public:
  /// Sets the `bits` bits that start at `first_bit` of a row.
  Tile& set(int row, int first_bit, int bits, uint32_t value) {
    for (int i = 0; i < bits; ++i) {
      const int byte = (first_bit + i) / 8;
      bytes_[row / 8 * 256 + byte / 16 * 128 + row % 8 * 16 + byte % 16] |=
          static_cast<std::byte>((value >> i & 1) << (first_bit + i) % 8);
    }
    return *this;
  }
  /// Scales as `tcgen05.cp` takes them: the four bytes of row r are in row r % 32, at word r / 32.
  Tile& scales(int side, int row, uint32_t bytes) { return set(side + row % 32, row / 32 * 32, 32, bytes); }

  /// Before `body`, the two sides are copied to columns 32 and 48, and %v0 to %v2 hold those and column 40.
  std::pair<Outcome, Cells> try_run(const std::string& body, int arch = 100, uint32_t cta_group = 1) const {
    const std::string copies = fmt::format(
        "add.u64 %rd2, %rd1, 256; add.u64 %rd3, %rd1, 384; add.u64 %rd4, %rd1, 448;"
        "add.u32 %v0, %r2, 32; add.u32 %v1, %r2, 48; add.u32 %v2, %r2, 40;"
        "@%p1 tcgen05.cp.cta_group::{0}.32x128b.warpx4 [%v0], %rd3; @%p1 tcgen05.cp.cta_group::{0}.32x128b.warpx4 "
        "[%v1], %rd4;",
        cta_group);
    return run_on_tiles(copies + body, bytes_, cta_group, arch);
  }
  Cells run(const std::string& body, int arch = 100, uint32_t cta_group = 1) const {
    const auto [outcome, cells] = try_run(body, arch, cta_group);
    EXPECT_THAT(outcome.findings, IsEmpty());
    return cells;
  }

 private:
  std::vector<std::byte> bytes_{16384};
};

float real(uint32_t cell) { return std::bit_cast<float>(cell); }

constexpr uint32_t shape(uint32_t m, uint32_t n, uint32_t type_a, uint32_t type_b) {
  return type_a << 7 | type_b << 10 | n / 8 << 17 | m / 16 << 24;
}
constexpr uint32_t kF32Sums = 1 << 4;
constexpr uint32_t kS32Sums = 2 << 4;
constexpr uint32_t kSparse = 1 << 2;
constexpr uint32_t kUe8m0Scales = 1 << 23;
constexpr uint32_t scale_ids(uint32_t a, uint32_t b) { return a << 29 | b << 4; }

std::string mma(const std::string& form, uint32_t descriptor, const std::string& a = "%rd1",
                const std::string& rest = "0") {
  const bool is_sparse = (descriptor & kSparse) != 0;
  const bool is_scaled = form.find("block_scale") != std::string::npos;
  return fmt::format("@%p1 tcgen05.mma.{}{}{} [%r2], {}, %rd2, {}{}, {}{};", is_sparse ? "sp." : "", form,
                     form.find("cta_group") == std::string::npos ? ".cta_group::1" : "", a, is_sparse ? "[%v0], " : "",
                     descriptor, is_scaled ? (is_sparse ? "[%v1], [%v1], " : "[%v0], [%v1], ") : "", rest);
}

TEST(NarrowMma, FourAndSixBitsLieAtTheStartOfSixteenBytes) {
  // At k = 21, A has the e2m1 -3, and B has 0b011011, which is 5.5 as e2m3 and 14 as e3m2.
  const Tile tile = Tile().set(70, 128 + 5 * 4, 4, 0b1101).set(kB + 3, 128 + 5 * 6, 6, 0b011011);
  EXPECT_EQ(real(tile.run(mma("kind::f8f6f4", shape(128, 8, 5, 3) | kF32Sums)).at(70, 3)), -16.5);
  EXPECT_EQ(real(tile.run(mma("kind::f8f6f4", shape(128, 8, 5, 4) | kF32Sums)).at(70, 3)), -42);

  const Cells cells = tile.run("@%p1 tcgen05.cp.cta_group::1.128x256b.b8x16.b4x16_p64 [%v2], %rd1;" +
                               mma("kind::f8f6f4", shape(128, 8, 5, 3) | kF32Sums, "[%v2]"));
  EXPECT_EQ(cells.at(70, 45), 0b00'1101'00 << 8);
  EXPECT_EQ(real(cells.at(70, 3)), -16.5);
  EXPECT_EQ(Tile()
                .set(kB + 3, 5 * 6, 6, 0b011011)
                .run("@%p1 tcgen05.cp.cta_group::1.32x128b.warpx4.b8x16.b6x16_p32 [%v2], %rd2;")
                .at(35, 41),
            0b011011 << 8);
}

TEST(ScaledMma, AnIdSelectsTheByteOfEachRow) {
  Tile tile = Tile().set(70, 8 * 31, 8, 0x3c).set(kB + 3, 8 * 31, 8, 0x40);  // 1.5 and 2 as e4m3
  tile.scales(kFirstSide, 70, (kOne + 1) << 8 | (kOne + 4) << 24).scales(kSecondSide, 3, (kOne - 3) << 16 | 0xff);
  const auto product = [&](uint32_t ids) {
    return real(
        tile.run(mma("kind::mxf8f6f4.block_scale.scale_vec::1X", shape(128, 8, 0, 0) | kUe8m0Scales | ids)).at(70, 3));
  };
  EXPECT_EQ(product(scale_ids(1, 2)), 0.75);
  EXPECT_EQ(product(scale_ids(3, 2)), 6);
  EXPECT_TRUE(std::isnan(product(scale_ids(1, 0))));
}

/// The e2m1 values 1, 2, 3, 4, 6 and 0.5, at k = 1, 17, 33, ..., against ones.
Tile packed_tile(int count) {
  Tile tile;
  for (int i = 0; i < count; ++i)
    tile.set(70, 4 * (16 * i + 1), 4, std::array{2, 4, 5, 6, 7, 1}[i]).set(kB + 3, 4 * (16 * i + 1), 4, 2);
  return tile;
}

TEST(ScaledMma, PackedKindsScaleBlocksOf32Or16) {
  Tile mx = packed_tile(4);
  mx.scales(kFirstSide, 70, (kOne + 3) << 24 | kOne << 16).scales(kSecondSide, 3, (kOne + 1) << 8 | kOne);
  const uint32_t descriptor = shape(128, 8, 1, 1) | kUe8m0Scales | scale_ids(2, 0);
  EXPECT_EQ(real(mx.run(mma("kind::mxf4.block_scale", descriptor)).at(70, 3)), (1 + 2) + (3 + 4) * 16);
  constexpr uint32_t kSparsityVersion = 1U << 12;  // the CuTe DSL's default
  EXPECT_EQ(real(mx.run(mma("kind::mxf4.block_scale", descriptor | kSparsityVersion)).at(70, 3)), 115);
  EXPECT_EQ(real(mx.run("@%p1 tcgen05.cp.cta_group::1.128x256b [%v2], %rd1;" +
                        mma("kind::mxf4nvf4.block_scale.block32", descriptor, "[%v2]"))
                     .at(70, 3)),
            115);

  // The ue4m3 scales of A are 1, 1.5, 2 and 448, and those of B are all 0.5.
  Tile nv = packed_tile(4);
  nv.scales(kFirstSide, 70, 0x7e40'3c38).scales(kSecondSide, 3, 0x3030'3030);
  EXPECT_EQ(real(nv.run(mma("kind::mxf4nvf4.block_scale.scale_vec::4X", shape(128, 8, 1, 1))).at(70, 3)),
            (1 + 3 + 6 + 4 * 448) / 2);
}

TEST(ScaledMma, TheScalesOfK96GoOnFourColumnsLater) {
  Tile tile = packed_tile(6);
  tile.scales(kFirstSide, 70, (kOne + 2) << 24 | (kOne + 1) << 16 | kOne << 8 | (kOne + 5))
      .scales(kSecondSide, 3, kOne * 0x01'0101);
  const std::string body =
      "add.u32 %v3, %v0, 4; @%p1 tcgen05.cp.cta_group::1.32x128b.warpx4 [%v3], %rd3;" +
      mma("kind::mxf4nvf4.block_scale.block32", shape(128, 8, 1, 1) | kUe8m0Scales | scale_ids(2, 0) | 1U << 31);
  EXPECT_EQ(real(tile.run(body, 103).at(70, 3)), 3 * 2 + 7 * 4 + 6.5 * 32);
  EXPECT_THAT(tile.try_run(body).first.reason, HasSubstr("K = 96 needs sm_103"));
}

TEST(ScaledMma, APairKeepsAllScalesOfBInEachBlock) {
  constexpr int kPeer = 256;
  Tile tile = Tile().set(kPeer + 70, 0, 8, 0x38).set(kB + 3, 0, 8, 0x38).set(kPeer + kB + 3, 0, 8, 0x40);
  tile.scales(kPeer + kFirstSide, 70, kOne + 1)
      .scales(kPeer + kSecondSide, 3, kOne + 2)
      .scales(kPeer + kSecondSide, 11, kOne + 4);
  const Cells cells =
      tile.run(mma("cta_group::2.kind::mxf8f6f4.block_scale", shape(256, 16, 0, 0) | kUe8m0Scales), 100, 2);
  EXPECT_EQ(real(cells.at(70, 3, 1)), 8);
  EXPECT_EQ(real(cells.at(70, 11, 1)), 64);
}

TEST(ScaledMma, DescriptorsThatDoNotFitAreNamed) {
  const auto reason = [](const std::string& form, uint32_t descriptor) {
    return Tile().try_run(mma(form, descriptor)).first.reason;
  };
  EXPECT_THAT(reason("kind::mxf4.block_scale", shape(128, 8, 1, 1)), HasSubstr("set bit 23"));
  EXPECT_THAT(reason("kind::mxf4nvf4.block_scale.block32", shape(128, 8, 1, 1)), HasSubstr("need .block16"));
  EXPECT_THAT(reason("kind::mxf4.block_scale", shape(128, 8, 1, 1) | kUe8m0Scales | scale_ids(1, 0)),
              HasSubstr("multiples of 2"));
  EXPECT_THAT(reason("kind::mxf4.block_scale", shape(128, 8, 5, 5) | kUe8m0Scales), HasSubstr("invalid for this kind"));
  EXPECT_THAT(reason("kind::mxf8f6f4.block_scale", shape(64, 8, 0, 0) | kUe8m0Scales), HasSubstr("M = 64"));
}

TEST(IntegerMma, WrapsOrSaturates) {
  const Tile tile = Tile().set(0, 8, 8, 0xfe).set(kB, 8, 8, 0xfd);
  const auto sum = [&](uint32_t descriptor, int32_t start) {
    const std::string store =
        fmt::format("mov.u32 %v4, {}; tcgen05.st.sync.aligned.32x32b.x1.b32 [%r2], {{%v4}}; bar.sync 0;", start);
    return static_cast<int32_t>(tile.run(store + mma("kind::i8", descriptor | kS32Sums, "%rd1", "1")).at(0, 0));
  };
  EXPECT_EQ(sum(shape(128, 8, 1, 0), 100'000'001), 100'000'001 - 2 * 253);
  EXPECT_EQ(sum(shape(128, 8, 1, 1), INT32_MAX), INT32_MIN + 5);
  EXPECT_EQ(sum(shape(128, 8, 1, 1) | 1 << 3, INT32_MAX), INT32_MAX);
  EXPECT_THAT(tile.try_run(mma("kind::i8", shape(128, 8, 1, 1) | kS32Sums), 103).first.reason,
              HasSubstr("sm_103 does not have it"));
}

TEST(SparseMma, MetadataPlacesTheStoredElements) {
  // Row 11 stores 2 and 3 for k = 20 to 23, and they belong at 21 and 23. Its group 5 is in lane 11, at bit 20.
  Tile half = Tile().set(11, 16 * 10, 32, 0x4200'4000).set(kFirstSide + 11, 32 + 20, 4, 0b1101);
  half.set(kB + 3, 16 * 20, 32, 0x4900'3c00).set(kB + 3, 16 * 22, 32, 0x63d0'5640);  // 1, 10, 100, 1000
  EXPECT_EQ(real(half.run(mma("kind::f16", shape(128, 8, 0, 0) | kF32Sums | kSparse | 1)).at(11, 3)), 3020);

  // Row 3 stores 2 for k = 10 and 11. Its group 5 is in lane 11 too, at bit 4.
  Tile single = Tile().set(3, 32 * 5, 32, 0x4000'0000).set(kFirstSide + 11, 4, 4, 0b1110);
  single.set(kB + 3, 32 * 10, 32, 0x3f80'0000).set(kB + 3, 32 * 11, 32, 0x4120'0000);
  EXPECT_EQ(real(single.run(mma("kind::tf32", shape(128, 8, 2, 2) | kF32Sums | kSparse)).at(3, 3)), 20);

  // Bytes have their groups in order. Group 13 is k = 52 to 55.
  const Tile bytes =
      Tile().set(11, 8 * 26, 16, 0x0302).set(kFirstSide + 11, 4 * 13, 4, 0b1000).set(kB + 3, 8 * 52, 32, 0x6432'0a01);
  EXPECT_EQ(bytes.run(mma("kind::i8", shape(128, 8, 0, 0) | kS32Sums | kSparse)).at(11, 3), 2 * 1 + 3 * 50);

  // With 4 bits a group places two pairs. Group 13 is k = 104 to 111, where B has 0, 0.5, 1, 1.5, 2, 3, 4 and 6.
  Tile pairs =
      Tile().set(11, 4 * 52, 16, 0x6542).set(kFirstSide + 11, 4 * 13, 4, 0b1101).set(kB + 3, 4 * 104, 32, 0x7654'3210);
  pairs.scales(kSecondSide, 11, (kOne + 1) << 8).scales(kSecondSide, 3, kOne << 8);
  EXPECT_EQ(real(pairs.run(mma("kind::mxf4.block_scale", shape(128, 8, 1, 1) | kUe8m0Scales | kSparse)).at(11, 3)),
            2 * (1 * 1 + 2 * 1.5 + 3 * 4 + 4 * 6));
}

TEST(ColumnMask, GivesTheManualsExamples) {
  const auto first_ten = [](uint64_t bits, int m, int part) {
    std::string text;
    for (int i = 9; i >= 0; --i) text += sim::ColumnMask{bits}.zeroes(part * m + i, m, 128) ? '1' : '0';
    return text;
  };
  constexpr uint64_t kSpans = 0x0003'0200'0000'0000;
  constexpr uint64_t kMasks = uint64_t{1} << 39;
  EXPECT_EQ(first_ten(kSpans, 128, 0), "0000000000");
  EXPECT_EQ(first_ten(kSpans | kMasks, 128, 0), "0001110000");
  constexpr uint64_t kFourth = kSpans | kMasks | 0x3'0102'0100;
  EXPECT_EQ(first_ten(kFourth, 32, 0), "1110000111");
  EXPECT_EQ(first_ten(kFourth, 32, 1), "0111000011");
  EXPECT_EQ(first_ten(kFourth, 32, 2), "1000011100");
  EXPECT_EQ(first_ten(kFourth, 32, 3), "0000111000");
}

TEST(ColumnMask, ZeroesAndShiftsTheColumnsOfB) {
  Tile tile = Tile().set(0, 0, 8, 1);
  for (int n = 0; n < 66; ++n) tile.set(kB + n, 0, 8, 100 + n);
  const auto columns = [&](uint64_t mask) {
    const Cells cells =
        tile.run(mma("ws.kind::i8", shape(128, 64, 0, 0) | kS32Sums | 1U << 30, "%rd1", fmt::format("0, {}", mask)));
    return std::array{cells.at(0, 3), cells.at(0, 4), cells.at(0, 63)};
  };
  EXPECT_EQ(columns(0), (std::array{103U, 104U, 163U}));
  EXPECT_EQ(columns(0x0203'0280'0000'0000), (std::array{105U, 0U, 165U}));
}

TEST(TmemShift, EachLaneOfAQuarterTakesTheNextButTheLast) {
  Tile tile = Tile().set(kB, 8 * 31, 8, 1);
  for (int row = 0; row < 128; ++row) tile.set(row, 8 * 31, 8, row);
  const std::string copy = "@%p1 tcgen05.cp.cta_group::1.128x256b [%v2], %rd1;";
  const Cells shifted = tile.run(copy + "@%p1 tcgen05.shift.cta_group::1.down [%v2];");
  const Cells multiplied = tile.run(copy + mma("kind::i8.ashift", shape(128, 8, 0, 0) | kS32Sums, "[%v2]"));
  for (const Cells& cells : {shifted, multiplied})
    EXPECT_EQ((std::array{cells.at(32, 47) >> 24, cells.at(62, 47) >> 24, cells.at(63, 47) >> 24}),
              (std::array{33U, 63U, 63U}));
  EXPECT_EQ(multiplied.at(32, 0), 32);
}

TEST(TransposedTf32, TakesTheSwizzleOf32ByteUnits) {
  // B(n = 3, k = 6) is in line 2 of the second atom of four lines, whose first unit the swizzle moves to byte 64.
  constexpr int kByte = 512 + 2 * 128 + 64 + 3 * 4;
  const Tile tile = Tile()
                        .set(70, 32 * 6, 32, 0x4000'0000)
                        .set(kB + kByte / 256 * 8 + kByte % 128 / 16, kByte % 16 * 8, 32, 0x4120'0000);
  const std::string product = mma("kind::tf32", shape(128, 8, 2, 2) | kF32Sums | 1 << 16);
  EXPECT_EQ(real(tile.run("add.u64 %rd2, %rd2, 0x2000001000000000;" + product).at(70, 3)), 20);
  EXPECT_THAT(tile.try_run(product).first.reason, HasSubstr("units of 32 bytes"));
}

TEST(TmemLoad, ReducesWhatEachThreadLoads) {
  const auto reduced = [](const std::string& form, int arch = 103) {
    return Tile().try_run(
        "mov.b32 %v4, 0f40000000; mov.b32 %v5, 0fC0400000; mov.b32 %v6, 0f7FC00000; mov.b32 %v7, 0f3F800000;"
        "tcgen05.st.sync.aligned.32x32b.x4.b32 [%r2], {%v4, %v5, %v6, %v7};"
        "tcgen05.ld.red.sync.aligned.32x32b.x4." +
            form +
            " {%v7, %v6, %v5, %v4}, %v3, [%r2];"
            "tcgen05.st.sync.aligned.32x32b.x2.b32 [%r2], {%v3, %v6};",
        arch);
  };
  EXPECT_EQ(real(reduced("max.f32").second.at(70, 0)), 2);
  EXPECT_EQ(real(reduced("max.f32").second.at(70, 1)), -3);
  EXPECT_EQ(real(reduced("f32.max.abs").second.at(70, 0)), 3);
  EXPECT_EQ(reduced("min.NaN.f32").second.at(70, 0), 0x7fff'ffff);
  EXPECT_EQ(reduced("min.s32").second.at(70, 0), 0xc040'0000);
  EXPECT_EQ(reduced("min.u32").second.at(70, 0), 0x3f80'0000);
  EXPECT_THAT(reduced("max.f32", 100).first.reason, HasSubstr("sm_100 does not have it"));
}

}  // namespace
}  // namespace fmha::tcgen05_kinds
