#include "gpu/region_table.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include "core/dtype.hpp"
#include "core/math.hpp"
#include "device/buffer.hpp"

namespace fmha {
namespace {

// Stirs `index` into `mixed`.
#define FMHA_MIX                                                                               \
  "cvt.u32.u64 part, index; mad.lo.u32 mixed, part, 0x9e3779b1, mixed; "                       \
  "shr.u32 part, mixed, 16; xor.b32 mixed, mixed, part; mul.lo.u32 mixed, mixed, 0x85ebca6b; " \
  "shr.u32 part, mixed, 13; xor.b32 mixed, mixed, part; mul.lo.u32 mixed, mixed, 0xc2b2ae35;"

// Plain PTX that the driver assembles for any card. Row y of the grid strides over region y.
constexpr const char* kRegionsPtx = R"(
.version 7.0
.target sm_75
.address_size 64

.entry fill(.param .u64 table, .param .u64 source, .param .u32 source_words, .param .u32 seed) {
  .reg .u32 region, block, blocks, thread, key, choices, pick, word, mixed, part;
  .reg .u64 row, base, words, index, stride, from, address;
  .reg .pred done;
  ld.param.u64 row, [table];
  ld.param.u64 from, [source];
  ld.param.u32 choices, [source_words];
  ld.param.u32 key, [seed];
  mov.u32 region, %ctaid.y;
  mad.wide.u32 row, region, 16, row;
  ld.global.v2.u64 {base, words}, [row];
  cvt.u64.u32 index, region;
  mov.u32 mixed, key;
  )" FMHA_MIX R"(
  mov.u32 key, mixed;
  mov.u32 block, %ctaid.x;
  mov.u32 blocks, %nctaid.x;
  mov.u32 thread, %tid.x;
  mad.lo.u32 thread, block, 256, thread;
  cvt.u64.u32 index, thread;
  mul.wide.u32 stride, blocks, 256;
next:
  setp.ge.u64 done, index, words;
  @done ret;
  mov.u32 mixed, key;
  )" FMHA_MIX R"(
  mul.hi.u32 pick, mixed, choices;
  mad.wide.u32 address, pick, 4, from;
  ld.global.nc.u32 word, [address];
  mad.lo.u64 address, index, 4, base;
  st.global.u32 [address], word;
  add.u64 index, index, stride;
  bra next;
}

.entry digest(.param .u64 table, .param .u64 digests) {
  .reg .u32 region, block, blocks, thread, word, term, hash, poisoned, distance, mixed, part;
  .reg .u64 row, base, words, index, stride, address;
  .reg .pred is;
  ld.param.u64 row, [table];
  mov.u32 region, %ctaid.y;
  mad.wide.u32 row, region, 16, row;
  ld.global.v2.u64 {base, words}, [row];
  mov.u32 block, %ctaid.x;
  mov.u32 blocks, %nctaid.x;
  mov.u32 thread, %tid.x;
  mad.lo.u32 thread, block, 256, thread;
  cvt.u64.u32 index, thread;
  mul.wide.u32 stride, blocks, 256;
  mov.u32 hash, 0;
  mov.u32 poisoned, 0;
next:
  setp.ge.u64 is, index, words;
  @is bra summed;
  mad.lo.u64 address, index, 4, base;
  ld.global.u32 word, [address];
  setp.eq.u32 is, word, 0xffffffff;
  @is add.u32 poisoned, poisoned, 1;
  mov.u32 mixed, word;
  )" FMHA_MIX R"(
  add.u32 hash, hash, mixed;
  add.u64 index, index, stride;
  bra next;
summed:
  mov.u32 distance, 16;
halve:
  shfl.sync.bfly.b32 term, hash, distance, 31, -1;
  add.u32 hash, hash, term;
  shfl.sync.bfly.b32 term, poisoned, distance, 31, -1;
  add.u32 poisoned, poisoned, term;
  shr.u32 distance, distance, 1;
  setp.ne.u32 is, distance, 0;
  @is bra halve;
  and.b32 thread, thread, 31;
  setp.ne.u32 is, thread, 0;
  @is ret;
  ld.param.u64 address, [digests];
  mad.wide.u32 address, region, 8, address;
  red.global.add.u32 [address], hash;
  red.global.add.u32 [address + 4], poisoned;
  ret;
}
)";
#undef FMHA_MIX
static_assert(kPoison == std::byte{0xff});
constexpr uint32_t kRegionThreads = 256;
constexpr int64_t kWordBytes = 4;

class LaunchedRegionTable final : public RegionTable {
 public:
  LaunchedRegionTable(Device& device, std::span<const Region> regions)
      : device_(device),
        count_(regions.size()),
        rows_(device, "a table of regions", static_cast<int64_t>(count_ * sizeof(Row))),
        digests_(device, "the digests of regions", static_cast<int64_t>(count_ * sizeof(RegionDigest))),
        fill_(device.load({.entry = "fill", .ptx = kRegionsPtx})),
        digest_(device.load({.entry = "digest", .ptx = kRegionsPtx})) {
    constexpr int64_t kWordsPerThread = 8, kMaxBlocks = 2048;
    std::vector<Row> rows;
    int64_t longest = 1;
    // Backwards, so that what was written last is read first.
    for (const Region& region : std::views::reverse(regions)) {
      const auto start = static_cast<int64_t>(region.address);
      const int64_t first = round_up(start, kWordBytes);
      rows.push_back({first, std::max<int64_t>(start + region.bytes - first, 0) / kWordBytes});
      longest = std::max(longest, rows.back().words);
    }
    rows_.upload(std::as_bytes(std::span(rows)));
    digests_.fill({});
    const int64_t blocks = std::min(ceil_div(longest, kWordsPerThread * kRegionThreads), kMaxBlocks);
    shape_ = {.grid = {static_cast<uint32_t>(blocks), static_cast<uint32_t>(count_), 1},
              .block = {kRegionThreads, 1, 1}};
  }

  void fill_from(Region source, uint32_t seed) override {
    launch(fill_, source.address, static_cast<uint32_t>(source.bytes / kWordBytes), seed);
  }

  void enqueue_digests() override { launch(digest_, digests_.address()); }

  std::vector<RegionDigest> digests() override {
    std::vector<RegionDigest> all(count_);
    digests_.download(std::as_writable_bytes(std::span(all)));
    digests_.fill({});
    std::ranges::reverse(all);
    return all;
  }

 private:
  struct Row {
    int64_t address;
    int64_t words;
  };

  template <class... Values>
  void launch(KernelHandle kernel, Values... values) {
    device_.enqueue(kernel, shape_, std::array{Argument::of(rows_.address()).bytes, Argument::of(values).bytes...});
  }

  Device& device_;
  size_t count_;
  DeviceBuffer rows_;
  DeviceBuffer digests_;
  KernelHandle fill_;
  KernelHandle digest_;
  LaunchShape shape_;
};

}  // namespace

std::unique_ptr<RegionTable> make_region_table(Device& device, std::span<const Region> regions) {
  return std::make_unique<LaunchedRegionTable>(device, regions);
}

}  // namespace fmha
